"""The order-statistic functions beside their peers. Each command prints a Markdown table.

python benchmarks/kernels.py select [--avx2] [--other]
python benchmarks/kernels.py functions | rows | odd-rows | rolling | threads | njit
python benchmarks/kernels.py actions | footprint

All but `threads` use one thread.
"""

import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import geometric_mean

os.environ["POLARS_MAX_THREADS"] = "1"

import bottleneck
import click
import numba
import numpy as np
import polars
from scipy import ndimage
from threadpoolctl import threadpool_limits

from yielory.kernels import argselect, median, nanmedian, quantile, rolling_median, select, topk
from yielory.kernels.learner import Learner
from yielory.kernels.native.compiler import MACHINE
from yielory.kernels.plan import ACTIONS
from yielory.kernels.table import PLANS
from yielory.kernels.threads import share as share_work
from yielory.kernels.threads import thread_limit

SIZES = (10**3, 10**4, 10**5, 10**6, 10**7)
DTYPES = ("float64", "float32", "int64", "int32")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+avx,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
rng = np.random.default_rng(0)


def arrays(shape, dtype="float64", kind="random"):
    """So many different arrays that no branch predictor can learn them."""

    def draw():
        if kind == "few distinct":
            return rng.integers(0, 10, shape).astype(dtype)
        values = rng.standard_normal(shape) if "float" in dtype else rng.integers(0, 2**31, shape)
        values = values.astype(dtype)
        if kind in ("sorted", "descending", "nearly sorted"):
            values.sort()
        if kind == "nearly sorted":
            values[rng.integers(0, shape, shape // 100)] = rng.choice(values, shape // 100)
        return values[::-1].copy() if kind == "descending" else values

    return [draw() for _ in range(int(np.clip(10**6 // np.prod(shape), 2, 100)))]


def race(contenders, pool):
    """Seconds per call: the best of several rounds, taken in turn."""
    best = dict.fromkeys(contenders, np.inf)
    next(iter(contenders.values()))(pool[0])  # compiles
    enough = time.process_time() + 0.15
    for turn in range(30):
        if turn >= 4 and time.process_time() > enough:
            break
        peers = sorted(best.values())[1]
        # Shuffled, since whoever follows a slow contender finds the caches cold.
        for name, function in random.sample(list(contenders.items()), len(contenders)):
            if turn and best[name] > max(2 * peers, 0.01):
                continue  # too slow to be the fastest peer, and slow to time
            began = time.perf_counter()
            for a in pool:
                function(a)
            best[name] = min(best[name], (time.perf_counter() - began) / len(pool))
    return best


def speedup(ours, peers, pool):
    np.testing.assert_allclose(ours(pool[0]), peers[0](pool[0]), rtol=1e-5, atol=1e-6)
    seconds = race({"ours": ours, **dict(enumerate(peers))}, pool)
    return min(seconds[peer] for peer in range(len(peers))) / seconds["ours"]


def show(header, rows):
    print(f"{MACHINE}\n")
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)


def summarise(ratios):
    print(f"\nGeometric mean of {len(ratios)} cases: {geometric_mean(ratios):.2f}.")
    print(f"Worst case: {min(ratios):.2f}.")


def select_speedup(pool, share):
    size = pool[0].size
    k, scratch = int(share * size), np.empty_like(pool[0])

    def on_scratch(a):
        scratch[:] = a
        scratch.partition(k)
        return scratch[k]

    peers = [
        lambda a: np.partition(a, k)[k],
        on_scratch,
        lambda a: bottleneck.partition(a, k)[k],
        lambda a: polars.Series(a).quantile(k / (size - 1), "nearest"),
    ]
    return speedup(lambda a: select(a, k), peers, pool)


@click.group(help=__doc__)
def main():
    threadpool_limits(1)


@main.command("select")
@click.option("--avx2", is_flag=True, help="Hold the kernel and NumPy to AVX2.")
@click.option("--other", is_flag=True, help="Other sizes, dtypes, ranks and orders.")
def select_command(avx2, other):
    if avx2:
        arguments = [argument for argument in sys.argv if argument != "--avx2"]
        os.execve(sys.executable, [sys.executable, "-P", *arguments], os.environ | AVX2)
    sizes, dtypes, shares = SIZES, DTYPES, (0.001, 0.01, 0.5)
    kinds = ("random", "sorted", "few distinct")
    if other:
        sizes = (300, 1_000, 3_000, 10_000, 40_000, 200_000, 400_000, 3_000_000)
        dtypes = ("float64", "int64", "uint32", "int16")
        shares, kinds = (0.02, 0.25, 0.6, 0.9, 0.9999), ("random", "descending", "nearly sorted")
    cases = {}
    for kind, dtype, size in itertools.product(kinds, dtypes, sizes):
        pool = arrays(size, dtype, kind)
        cases[kind, dtype, size] = {share: select_speedup(pool, share) for share in shares}
    show(
        ["Times the fastest peer (worst rank)", *(f"{size:,}" for size in sizes)],
        [
            [f"{kind} {dtype}"]
            + [
                f"{geometric_mean(ratios):.1f} ({min(ratios):.1f})"
                for ratios in (cases[kind, dtype, size].values() for size in sizes)
            ]
            for kind, dtype in itertools.product(kinds, dtypes)
        ],
    )
    summarise([ratio for case in cases.values() for ratio in case.values()])


def numpy_topk(a, k):
    indices = np.argpartition(a, -k)[-k:]
    indices = indices[np.argsort(a[indices])[::-1]]
    return a[indices], indices


@main.command()
@click.option("--dtype", default="float64")
def functions(dtype):
    five, percentiles = [0.05, 0.25, 0.5, 0.75, 0.95], np.linspace(0.01, 0.99, 99)
    pairs = {
        "median": (median, np.median),
        "median, odd length": (lambda a: median(a[1:]), lambda a: np.median(a[1:])),
        "nanmedian": (nanmedian, np.nanmedian),
        "one quantile": (lambda a: quantile(a, 0.9), lambda a: np.quantile(a, 0.9)),
        "five quantiles": (lambda a: quantile(a, five), lambda a: np.quantile(a, five)),
        "99 quantiles": (lambda a: quantile(a, percentiles), lambda a: np.quantile(a, percentiles)),
        "topk, k = 10": (lambda a: topk(a, 10)[0], lambda a: numpy_topk(a, 10)[0]),
        "topk, k = 100": (lambda a: topk(a, 100)[0], lambda a: numpy_topk(a, 100)[0]),
        "topk, k = 1,000": (lambda a: topk(a, 1000)[0], lambda a: numpy_topk(a, 1000)[0]),
        "argselect": (
            lambda a: a[argselect(a, a.size // 2)],
            lambda a: a[np.argpartition(a, a.size // 2)[a.size // 2]],
        ),
    }
    pools = [arrays(size, dtype) for size in SIZES]
    show(
        [f"Times NumPy, {dtype}", *(f"{size:,}" for size in SIZES)],
        (
            [name, *(speedup(ours, [peer], pool) for pool in pools)]
            for name, (ours, peer) in pairs.items()
        ),
    )


def rows_speedup(length, dtype, axis):
    shape = (500_000 // length, length)
    pool = arrays(shape if axis else shape[::-1], dtype)
    return speedup(partial(median, axis=axis), [partial(np.median, axis=axis)], pool)


@main.command()
def rows():
    lengths = (3, 4, 9, 25, 100, 101, 151, 255, 301, 501, 701, 1000, 1001, 2001, 10_001)
    show(
        ["Median, times NumPy, at length", *(f"{length:,}" for length in lengths)],
        (
            [f"{dtype}, axis={axis}", *(rows_speedup(length, dtype, axis) for length in lengths)]
            for dtype, axis in itertools.product((*DTYPES, "uint8"), (1, 0))
        ),
    )


@main.command()
def odd_rows():
    """Medians of integer rows of odd length, where NumPy is at its fastest."""
    near_powers = (2**bits + side for bits in range(7, 17) for side in (-1, 1))
    lengths = sorted({*range(101, 601, 10), *range(601, 2001, 100), *near_powers})
    table = [[rows_speedup(length, dtype, 1) for dtype in DTYPES[2:]] for length in lengths]
    show(
        ["Median, times NumPy, at length", *DTYPES[2:]],
        ([f"{length:,}", *ratios] for length, ratios in zip(lengths, table, strict=True)),
    )
    summarise([ratio for ratios in table for ratio in ratios])


def rolling_speedup(a, window):
    def scipy(a):
        return ndimage.median_filter(a, window, origin=window // 2)

    peers = [
        partial(bottleneck.move_median, window=window),
        lambda a: polars.Series(a).rolling_median(window),
        scipy,
    ]
    ours = partial(rolling_median, window=window)
    np.testing.assert_array_equal(ours(a), peers[0](a))
    seconds = race({"ours": ours, **dict(enumerate(peers))}, [a])
    return seconds["ours"], min(seconds[peer] for peer in range(len(peers))) / seconds["ours"]


@main.command()
def rolling():
    """Rolling medians of a million values, beside bottleneck, polars and SciPy."""
    windows, noise = (5, 21, 101, 301, 1001, 10_001), rng.standard_normal(10**6)
    series = {
        "random": noise,
        "random walk": noise.cumsum(),
        "trend with noise": noise + np.arange(noise.size) / 100,
        "always rising": np.abs(noise).cumsum(),
    }
    cases = {name: [rolling_speedup(a, window) for window in windows] for name, a in series.items()}
    show(
        ["Times the fastest peer (our ms), at window", *(f"{window:,}" for window in windows)],
        (
            [name, *(f"{ratio:.1f} ({1e3 * seconds:.1f})" for seconds, ratio in row)]
            for name, row in cases.items()
        ),
    )
    summarise([ratio for row in cases.values() for _, ratio in row])


@main.command()
def threads():
    """Two threads beside one, on 10 million values."""
    a = rng.standard_normal(10**7)

    def gain(function):
        best = {1: np.inf, 2: np.inf}
        for count in (1, 2) * 12:
            with threadpool_limits(count, "yielory"):
                began = time.perf_counter()
                function()
                best[count] = min(best[count], time.perf_counter() - began)
        return [1e3 * best[1], 1e3 * best[2], best[1] / best[2]]

    jobs = {
        f"median, rows of {length:,}": partial(median, a.reshape(-1, length), axis=1)
        for length in (5, 100, 1000, 100_000)
    }
    jobs["median, columns of 1,000"] = partial(median, a.reshape(1000, -1), axis=0)
    jobs["median of all"] = partial(median, a)
    jobs["merely reading them: NumPy's max of each half"] = lambda: share_work(
        np.max, np.split(a, 2), thread_limit()
    )
    jobs["five quantiles of all"] = partial(quantile, a, [0.05, 0.25, 0.5, 0.75, 0.95])
    jobs["rolling_median, window of 501"] = partial(rolling_median, a, 501)
    show(["Work", "One thread, ms", "Two, ms", "Gain"], ([n, *gain(f)] for n, f in jobs.items()))


@main.command()
def njit():
    """Inside a compiled function, beside numba's own versions of NumPy's functions."""
    sizes = (100, *SIZES[:-1])
    pairs = {
        "median": (lambda a: median(a), lambda a: np.median(a)),
        "quantile": (lambda a: quantile(a, 0.9), lambda a: np.quantile(a, 0.9)),
        "select": (lambda a: select(a, 50), lambda a: np.partition(a, 50)[50]),
    }
    pools = [arrays(size) for size in sizes]
    show(
        ["Times numba's, float64", *(f"{size:,}" for size in sizes)],
        (
            [name, *(speedup(ours, [peer], pool) for pool in pools)]
            for name, pair in pairs.items()
            for ours, peer in [map(numba.njit, pair)]
        ),
    )


@main.command()
def actions():
    """Each action's time, and an untrained table's, as a multiple of the learned table's."""
    untrained = Learner().plan
    PLANS["untrained"] = untrained.address  # by name like the others, since that is quicker
    rivals = [*ACTIONS[:4], "untrained"]
    table = []
    for size in (100, *SIZES):
        pools = [arrays(size, dtype) for dtype in DTYPES[:2]]
        for k in sorted({2, size // 100 + 1, size // 2}):
            calls = {name: partial(select, k=k, algorithm=name) for name in ("learned", *rivals)}
            times = [race(calls, pool) for pool in pools]
            ratios = [geometric_mean(t[name] / t["learned"] for t in times) for name in rivals]
            table.append([f"{size:,}", f"{k:,}", *ratios])
    means = [geometric_mean(column) for column in list(zip(*table, strict=True))[2:]]
    show(["Size", "Rank", *rivals], [*table, ["Geometric mean", "", *means]])


FIRST_CALL = "from yielory.kernels import median; median([1.0, 2.0, 3.0]); "
PEAK = """
import numpy as np, pathlib, re
from yielory.kernels import select
status = pathlib.Path("/proc/self/status")
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1])
a = np.random.default_rng(0).random(10_000_000)
select(a[:100], 0)
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = peak()
select(a, a.size // 2)
print(f"{(peak() - before) * 1024 / a.nbytes:.1%}")
"""


@main.command()
def footprint():
    """Start-up time, and extra memory (Linux only)."""
    with tempfile.TemporaryDirectory() as cache:
        bytecode = {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}  # as pip installs

        def run(code):
            began = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, **bytecode}
            printed = subprocess.check_output([sys.executable, "-P", "-c", code], env=environment)
            return time.perf_counter() - began, printed.decode().strip()

        run("import yielory.kernels.quantiles")
        table = [
            ["Start, import and first call, cold cache, seconds", run(FIRST_CALL)[0]],
            ["The same, warm cache, seconds", min(run(FIRST_CALL)[0] for _ in range(3))],
            # Twice, since the first run's peak includes the compiler.
            ["Extra memory, median of 10,000,000", [run(PEAK) for _ in range(2)][-1][1]],
        ]
    show(["Measure", "Value"], table)


if __name__ == "__main__":
    main()
