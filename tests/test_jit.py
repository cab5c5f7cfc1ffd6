"""The cache of compiled kernels is never stale, and mends itself."""

import os
import subprocess
import sys

import numba
import pytest

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

CALLER = """
from callee import value
from streamlearn.jit import compiled

def kernel(x: int) -> int:
    return x + value()

print(compiled(kernel)(1))
"""
CALLEE = "from streamlearn.jit import inner\nN = {}\n@inner\ndef value():\n    return N\n"


def test_an_edit_to_a_callee_or_a_damaged_cache_compiles_again(tmp_path):
    def run():
        variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, tmp_path / "caller.py"]
        return int(subprocess.check_output(command, env=os.environ | variables))

    (tmp_path / "caller.py").write_text(CALLER)
    for number in 1, 20:
        (tmp_path / "callee.py").write_text(CALLEE.format(number))
        assert run() == number + 1
    for pattern in "*.nbc", "*.nbi":
        cached = list((tmp_path / "cache").rglob(pattern))
        for path in cached:
            path.write_bytes(b"")
        assert cached and run() == 21
