"""Running streamlearn as a user does, in this process or in its own, and reading what it says."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec import to_builtins

from streamlearn.checkpoint import encoding, file
from streamlearn.cli import main
from tests.kafka_support import PATIENCE_SECONDS, unique, wait_until

COMMAND = [sys.executable, "-m", "streamlearn"]
OWN_MODELS = """
from river import compose, linear_model, naive_bayes, preprocessing

logistic = preprocessing.StandardScaler() | linear_model.LogisticRegression()
bayes = naive_bayes.GaussianNB
unsaveable = compose.FuncTransformer(lambda x: x) | linear_model.LogisticRegression()
regressor = linear_model.LinearRegression()
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, but for `own_models.py`, and with no options preset."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_models.py").write_text(OWN_MODELS)
    for name in list(os.environ):
        if name.startswith("STREAMLEARN_") and not name.startswith("STREAMLEARN_TESTS_"):
            monkeypatch.delenv(name)


@pytest.fixture
def start():
    """`start(*arguments)` gives a `Process`, which is killed if it outlives the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *words, **popen: stack.enter_context(Process(*words, **popen))


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def lines_of(path):
    return [strict_json(line) for line in Path(path).read_text().splitlines()]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [strict_json(line) for line in self.out.splitlines()]

    def events(self, kind):
        return [event for event in self.lines if event["event"] == kind]

    @property
    def summary(self):
        last = self.lines[-1]
        assert last["event"] == "summary"
        return last


def _words(arguments):
    """A string is split at its spaces; give a list for a word that holds one."""
    for argument in arguments:
        yield from argument if isinstance(argument, list) else str(argument).split()


def run(*arguments, status=0, env=None):
    result = CliRunner().invoke(main, list(_words(arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return Outcome(status, result.stdout, result.stderr)


def refused(*arguments, status=1):
    """The error that the command ends with."""
    error = run(*arguments, status=status).err.splitlines()[-1]
    assert error.startswith("Error: ")
    return error


class Process(subprocess.Popen):
    """Its output goes to files, so that it never waits for a reader."""

    def __init__(self, *arguments, **popen):
        name = Path(unique("process")).resolve()
        self._out, self._err = name.with_suffix(".out"), name.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            super().__init__([*COMMAND, *_words(arguments)], **streams | popen)

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)

    def so_far(self):
        whole_lines = self._out.read_text().rpartition("\n")[0]
        return Outcome(self.returncode, whole_lines, self._err.read_text())

    def until(self, condition):
        """Wait, while the process lives, for `condition(outcome so far)`."""

        def check():
            assert self.poll() is None, self.so_far().err
            return condition(self.so_far())

        return wait_until(check)

    def until_it_says(self, text):
        self.until(lambda outcome: text in outcome.err)

    def finish(self, status=0):
        self.wait(PATIENCE_SECONDS)
        outcome = self.so_far()
        assert outcome.status == status, outcome.err
        assert "Traceback" not in outcome.err and "Exception" not in outcome.err, outcome.err
        return outcome

    def stop(self, how=signal.SIGTERM, status=0):
        self.send_signal(how)
        return self.finish(status)


def noisy_records(count, seed=0):
    """Two numbers and a category, which decide the label but for some noise."""
    rng = random.Random(seed)
    records = []
    for _ in range(count):
        a, b, town = round(rng.gauss(0, 1), 3), round(rng.gauss(5, 3), 3), rng.choice("xyz")
        score = a + (b - 5) / 3 + (town == "x") + rng.gauss(0, 0.5)
        records.append({"a": a, "b": b, "town": town, "label": "yes" if score > 0 else "no"})
    return records


def encoded(records):
    """Bytes stay as they are, for bad records."""
    return [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]


def write_lines(path, records):
    Path(path).write_bytes(b"".join(line + b"\n" for line in encoded(records)))
    return path


def learned(path):
    """All that a checkpoint holds of the model and its monitor, as bytes."""
    saved = file.read(Path(path))
    saved.position, saved.outputs, saved.before_unfinished = None, {}, None
    return encoding.encode(saved)


def saved_report(path):
    """Zero records until there is a checkpoint."""
    return to_builtins(file.read(Path(path)).report) if Path(path).exists() else {"records": 0}


def without(event, *fields):
    return {field: value for field, value in event.items() if field not in fields}


def on(broker, topic, client="kafka-python"):
    return f"--topic {topic} --bootstrap-server {broker.address} --client {client}"
