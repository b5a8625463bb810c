"""The raw-pointer code, at every small size and every vector width that this processor has."""

import os
import platform
import subprocess
import sys

import pytest
import sweep

from yielory.kernels.native.compiler import VECTOR_BITS

NARROWER = {
    256: {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+avx,+fma,+bmi,+popcnt"},
    128: {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+ssse3,+sse4.2,+popcnt"},
}


def run_sweep(dtypes, settings):
    command = [sys.executable, "-P", sweep.__file__, *dtypes]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return int(done.stdout)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int16", "uint8"])
def test_every_size_at_the_native_width(dtype):
    assert run_sweep([dtype], {}) == VECTOR_BITS


@pytest.mark.parametrize(
    ("bits", "dtype"),
    [(256, "float64"), (256, "uint8"), (128, "float32"), (128, "uint64"), (128, "int16")],
)
def test_every_size_at_a_narrower_width(bits, dtype):
    if platform.machine() != "x86_64" or bits >= VECTOR_BITS:
        pytest.skip(f"{bits} bits is not narrower than this processor's vectors")
    assert run_sweep([dtype], NARROWER[bits]) == bits
