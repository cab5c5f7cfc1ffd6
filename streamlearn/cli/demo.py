"""`streamlearn demo`."""

import logging
import sys
import time

import click

from streamlearn.cli.process import Job, command
from streamlearn.run.options import RunOptions

log = logging.getLogger(__name__)

_WATCHABLE_PAUSE = 0.03


@click.command()
@command
def demo(job: Job) -> None:
    """Watch a line converge, curves cure one that cycles, and a model follow a drift.

    \b
    Example:
      streamlearn demo
    """
    from streamlearn.cli import wiring
    from streamlearn.run.demo import STORIES, StorySource

    pause = _WATCHABLE_PAUSE if sys.stdout.isatty() else 0
    for story in STORIES:
        if job.stopping():
            return
        if not pause:
            log.info("%s", story.title)
        run = wiring.Run(job, {"fresh": False}, RunOptions())
        source = StorySource(story, lambda: time.sleep(pause))
        run.sinks.append(wiring.screen(job, story.title, run.weights, source.look_up))
        run.runner.run(source)
