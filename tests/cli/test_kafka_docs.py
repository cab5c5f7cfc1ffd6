import os
import re
import subprocess
import sys
from pathlib import Path

from tests.cli_support import strict_json
from tests.kafka_support import PATIENCE_SECONDS

PAGE = Path(__file__).parents[2] / "docs" / "kafka.md"


def test_the_walk_through_runs_as_written(broker):
    """But on the tests' broker, which the first command's script has started on a free port."""
    text = PAGE.read_text()
    broker_command, *steps = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    assert broker_command == "python -m scripts.kafka_broker --port 9092\n"
    script = "".join(steps).replace("127.0.0.1:9092", broker.address)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    shown = re.search(r"```json\n(.*?)```", text, re.DOTALL)[1]
    assert strict_json(done.stdout.splitlines()[-1]) == strict_json(shown)
