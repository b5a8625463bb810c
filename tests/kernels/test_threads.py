"""Large calls on several threads: the same results, within the limits, and after a fork."""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from yielory.kernels import (
    argselect,
    median,
    nanquantile,
    quantile,
    rolling_median,
    select,
    threads,
    topk,
)
from yielory.kernels.learner import Learner
from yielory.protocol.system.cores import usable_cores

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def large():
    return rng.standard_normal(8_442_000)


def on_threads(count, function, *arguments, **keywords):
    """The result, and how many threads the call started."""
    spy = mock.patch.object(_thread, "start_new_thread", wraps=_thread.start_new_thread)
    with threadpool_limits(count), spy as start:
        return function(*arguments, **keywords), start.call_count


@pytest.mark.parametrize(
    "call",
    [
        lambda a: median(a.reshape(-1, 9), axis=1),
        lambda a: median(a.reshape(1000, -1), axis=0),
        lambda a: select(a.reshape(7, -1), [5, -9], axis=1),
        lambda a: argselect(a.reshape(-1, 3000), 17, axis=1),
        lambda a: topk(a.reshape(-1, 3000), 4, axis=1),
        lambda a: rolling_median(a[:400_000], 300),
    ],
)
def test_rows_give_the_same_on_any_number_of_threads(large, call):
    (alone, none), (shared, some) = (on_threads(count, call, large[:3_150_000]) for count in (1, 3))
    assert (none, some) == (0, 2)
    assert_array_equal(shared, alone)


@pytest.mark.parametrize("kind", ["random", "sorted", "ties", "nan"])
def test_threads_share_several_ranks_of_one_long_row(large, kind):
    a = large.round() if kind == "ties" else large.copy()
    if kind == "nan":
        a[-1] = np.nan
    ordered = np.sort(a)
    a = ordered if kind == "sorted" else a
    for k in ([0, 12_345, a.size // 2, -1], [9, 10, a.size // 3]):
        found, started = on_threads(3, select, a, k)
        assert started == 1
        assert_array_equal(found, ordered[k])
    middle = np.nan if kind == "nan" else ordered[a.size // 2 - 1 :][:2].mean()
    assert_array_equal(on_threads(3, quantile, a, [0.5, 0.1], method="midpoint")[0][0], middle)
    assert on_threads(3, nanquantile, a, [0, 0.5, 1])[0][2] == np.nanmax(a)
    assert on_threads(3, median, a)[1] == 0


def test_a_plan_that_times_its_levels_stays_on_one_thread(large):
    explorer = Learner().explorer()
    for a in (large[None], large.reshape(7, -1)):
        assert on_threads(3, select, a, [0, 9, 99], axis=1, algorithm=explorer)[1] == 0


def test_an_error_on_any_thread_reaches_the_caller():
    both, caller = threading.Barrier(2, timeout=60), threading.get_ident()

    def task(piece):
        both.wait()
        if threading.get_ident() != caller:
            raise MemoryError(piece)

    with pytest.raises(MemoryError):
        threads.share(task, [1, 2], 2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # other tests' threads
def test_a_child_forked_after_a_threaded_call_uses_threads_too(large):
    def check():
        found, started = on_threads(2, median, rows, axis=1)
        sys.exit(started != 1 or not np.array_equal(found, expected))

    rows = large[:3_150_000].reshape(-1, 9)
    expected = on_threads(2, median, rows, axis=1)[0]
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(usable_cores() < 2, reason="one thread is the default here")
@pytest.mark.parametrize(
    ("settings", "setup", "expected"),
    [
        ({}, "", usable_cores()),
        ({"NUMBA_NUM_THREADS": "1"}, "", 1),
        ({"OMP_NUM_THREADS": "1"}, "", 1),
        ({"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}, "", 2),
        ({}, "import numba; numba.set_num_threads(1)", 1),
        ({}, "import threadpoolctl; threadpoolctl.threadpool_limits(1)", 1),
    ],
)
def test_the_usual_settings_limit_the_threads(settings, setup, expected):
    code = f"from yielory import kernels\n{setup}\nprint(kernels.threads.thread_limit())"
    environment = {name: x for name, x in os.environ.items() if not name.endswith("_NUM_THREADS")}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment | settings)
    assert int(printed) == expected
