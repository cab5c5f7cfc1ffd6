import re
import subprocess
import sys
from pathlib import Path

from scripts import experiments

ROOT = Path(__file__).parents[2]


def test_stream_replay_reads_text_cells_with_no_converters(tmp_path):
    path = tmp_path / "xor.csv"
    path.write_text("a,b,y\n" + "0,0,no\n0,1,yes\n1,0,yes\n1,1,no\n" * 10 + ",1,no\n")
    command = [sys.executable, ROOT / "scripts/stream_replay.py", path, "y"]
    first, last = subprocess.check_output(command, text=True).splitlines()
    assert "No line separates" in first
    assert last.startswith("41 records") and last.endswith("cycling")


def test_the_experiments_give_the_classic_figures():
    page = experiments.page()
    ours = re.findall(r"10 passes \| ([\d.]+)%", page)
    assert len(ours) == 2 and min(map(float, ours)) >= 94.4
    assert int(re.search(r"each of 50 passes makes (\d+) to", page)[1]) > 0
    assert "| 11.16 | 0.749 | 221 | 5 | 2, 2, 1, 0 | 1.3, 4.1, -5.2, -2.2 | 1 |" in page
