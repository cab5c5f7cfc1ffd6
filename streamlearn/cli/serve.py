"""`streamlearn serve`."""

import gc
import importlib
import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamlearn.cli import options as shared
from streamlearn.cli.field_options import record_id
from streamlearn.cli.help_sections import Sectioned
from streamlearn.cli.options import FILE, Options, option
from streamlearn.cli.process import Job, command
from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.run.options import RunOptions

if TYPE_CHECKING:
    from streamlearn.serve.sources import Origin

log = logging.getLogger(__name__)


@click.command(cls=Sectioned, first=["port", "host", "token-file", "threshold", "explain"])
@click.argument("path", metavar="[CHECKPOINT]", type=FILE, required=False)
@option("--group", "NAME", "Serve this group's mixed model, in place of a checkpoint.")
@option("--port", "PORT", "0 takes a free one.", type=click.IntRange(0, 65535), default=8000)
@option("--host", "HOST", "Any address but loopback needs a token.", default="127.0.0.1")
@option("--token-file", "PATH", "Holds the bearer token; or set STREAMLEARN_TOKEN.", type=FILE)
@record_id
@shared.answering
@shared.connecting(required=False)
@command
def serve(job: Job, path: Path | None, **options: Any) -> None:
    """Answer POST /predict with the latest model of a checkpoint or a group, until stopped.

    The body is one JSON record, or an array of them. There are also /health and /metrics.

    \b
    Example:
      streamlearn serve churn.ckpt --port 8000
      streamlearn serve --group churn --bootstrap-server localhost:9092
    """
    try:
        for name in ("httptools", "starlette", "uvicorn"):
            importlib.import_module(name)
    except ImportError:
        raise StreamlearnError("Serving needs: pip install 'streamlearn[serve]'") from None

    from streamlearn.broker.cluster import Interrupted

    with suppress(Interrupted):
        _serve(job, path, options)


def _serve(job: Job, path: Path | None, options: Options) -> None:
    from streamlearn.monitor.watch import warm_up
    from streamlearn.persistence.files import Pickled
    from streamlearn.serve import app
    from streamlearn.serve.access import Access
    from streamlearn.serve.following import Follower
    from streamlearn.serve.loader import Loader
    from streamlearn.serve.predictor import Predictor

    access = Access(options["host"], shared.secret("token", options))
    origin = _origin(path, options)
    run_options = shared.settings(RunOptions, options, learning=False)
    listener = job.own(access.listen(options["port"]))
    loader = job.own(Loader(origin, bool(run_options.explain), job.stopping))
    follower = job.own(Follower(loader, lambda saved: Predictor(saved, run_options, options["id"])))
    job.callback(job.stop)  # first, so that the follower gives up waiting
    loader.open()
    importlib.import_module("polars")  # cuts words that are not ASCII
    follower.look()
    if isinstance(follower.error, Pickled):
        raise follower.error
    if follower.predictor is None:
        warm_up()
    host, port = listener.getsockname()[:2]
    log.info("Serving %s at http://%s:%d", origin, f"[{host}]" if ":" in host else host, port)
    # An answer takes the interpreter back from a reload several times, each after this long.
    job.callback(sys.setswitchinterval, sys.getswitchinterval())
    sys.setswitchinterval(0.0002)
    gc.freeze()
    follower.start()
    if not job.stopping():
        app.run(app.Api(follower, access).app, listener)


def _origin(path: Path | None, options: Options) -> "Origin":
    from streamlearn.group.state_topic import state_topic_of
    from streamlearn.serve.sources import Group

    source = click.get_current_context().get_parameter_source("group")
    if path and source is click.core.ParameterSource.COMMANDLINE:
        raise WrongCall("Give a checkpoint or --group, not both.")
    if path:
        return path
    if options["group"] is None or not options["bootstrap_server"]:
        raise WrongCall("Give a checkpoint, or --group with --bootstrap-server.")
    state_topic_of(options["group"])  # which checks the name
    return Group(options["group"], shared.connection(options))
