"""Compiled code on disk."""

import os
import subprocess
import sys

import pytest

# Both kinds of compiled function, small so that they compile quickly.
PROGRAM = """
import ctypes
from numba import int64
from yielory.kernels.native import compiler

def triple(x):
    return 3 * x

entry = compiler.compile_entry(triple, (int64,), "entry")
address = compiler.compile_callee(triple, int64(int64), "callee").address
print(entry(5), ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(7))
"""


def zero_the_machine_code(content):
    """The file still unpickles."""
    start = content.index(b"\x7fELF" if sys.platform == "linux" else b"\xcf\xfa\xed\xfe") + 64
    return content[:start] + bytes(256) + content[start + 256 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda content: b""),
        ("nbi", lambda content: content[: len(content) // 2]),
        ("nbc", lambda content: content[: len(content) // 2]),
        ("nbc", zero_the_machine_code),
    ],
    ids=["empty index", "half an index", "half the data", "zeroed code"],
)
def test_a_damaged_file_is_compiled_again_in_silence(tmp_path, suffix, damage):
    (tmp_path / "program.py").write_text(PROGRAM)
    cache = tmp_path / "cache"

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        ended = subprocess.run(
            [sys.executable, tmp_path / "program.py"], env=environment, capture_output=True
        )
        assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"15 21\n", b"")
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}

    files = [path for path in run() if path.suffix == f".{suffix}"]
    assert len(files) == 2
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
        os.utime(path, ns=(0, 0))
    repaired = run()
    assert all(repaired[path] for path in files)
    assert run() == repaired  # loaded, and not written once more
