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


def test_the_experiments_page_is_the_scripts_output():
    page = experiments.page()
    assert page + "\n" == (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    assert "| 11.16 | 0.749 | 221 | 5 | 2, 2, 1, 0 | 1.3, 4.1, -5.2, -2.2 | 1 |" in page
