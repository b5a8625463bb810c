"""The functions inside a user's compiled code."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from yielory.kernels import median, nanpercentile, quantile, select
from yielory.protocol.errors import InputError

rng = np.random.default_rng(0)


@numba.njit
def summary(a, k, q):
    return select(a, k), median(a), quantile(a, q), nanpercentile(a, (5, 50))


def test_results_are_those_outside_it():
    for shape in ((2, 1), (3, 5), (40, 50), (300, 700)):
        for missing in (0, 0.1, 1):
            a = np.where(rng.random(shape) < missing, np.nan, rng.standard_normal(shape))[::-1, ::2]
            inputs = a, int(rng.integers(-a.size, a.size)), 0.3
            for pair in zip(summary(*inputs), summary.py_func(*inputs), strict=True):
                assert_array_equal(*pair)


@pytest.mark.parametrize(("k", "q", "cause"), [(9, 0.5, "k is out"), (0, np.nan, r"\[0, 1\]")])
def test_bad_values_raise(k, q, cause):
    with pytest.raises(InputError, match=cause):
        summary(np.ones((3, 6))[:, ::2], k, q)


def test_bad_types_are_named():
    with pytest.raises(numba.TypingError, match="median takes an array of integers or floats"):
        numba.njit(lambda a: median(a))(np.ones(3, complex))


PROGRAM = """
import numba
import numpy as np
from yielory import kernels

@numba.njit(cache=True)
def middle(a):
    return kernels.median(a + a)

print(middle(np.random.default_rng(0).permutation(100_001)), len(middle.stats.cache_hits))
"""


def test_the_caller_can_be_cached(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-W", "error::UserWarning", tmp_path / "program.py"]
    printed = [subprocess.check_output(command, text=True) for _ in range(2)]
    assert printed == ["100000.0 0\n", "100000.0 1\n"]
