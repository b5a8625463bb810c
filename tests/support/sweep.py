"""Every size, action and entry point against a sort, between pages that fault when touched.

Run as a script, so that a test can choose the vector width and survive a crash.
"""

import ctypes
import mmap
import sys

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yielory.kernels import argselect, median, rolling_median, select, topk
from yielory.kernels.native.compiler import VECTOR_BITS
from yielory.kernels.plan import ACTIONS, STATES, Plan

ROOM = 1 << 20


def fenced_memory():
    memory = np.frombuffer(mmap.mmap(-1, ROOM + 2 * mmap.PAGESIZE), np.uint8)
    for page in (memory, memory[-mmap.PAGESIZE :]):
        start = ctypes.c_void_p(page.ctypes.data)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


def samples(rng, size, dtype):
    """Spread values, then heavy ties with the extremes of the type, then one orderly pattern."""
    if dtype.kind == "f":
        spread, extremes = rng.standard_normal(size), [-np.inf, np.inf, np.nan, -0.0]
    else:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max]
        spread = rng.integers(*extremes, size, dtype, endpoint=True)
    spread = spread.astype(dtype)
    yield spread
    yield rng.choice(rng.choice(np.array([*extremes, 0, 1, 2], dtype), 1 + size % 5), size)
    rising = np.sort(spread)
    organ_pipe = np.concatenate([rising[::2], rising[1::2][::-1]])
    yield (rising, rising[::-1], np.roll(rising, 1), organ_pipe)[rng.integers(4)]


def same(found, expected, *context):
    assert np.array_equal(found, expected, equal_nan=True), (found, expected, *context)


def check(a, rng, algorithms):
    order = np.argsort(a, kind="stable")
    ordered = a[order]
    ranks = [0, a.size - 1, a.size // 2, *rng.integers(0, a.size, 2).tolist()]
    pair = [max(ranks[-1] - 1, 0), ranks[-1]]
    for algorithm in algorithms:
        context = (a.dtype, a.size, ranks, algorithm)
        same([select(a, k, algorithm=algorithm) for k in ranks], ordered[ranks], *context)
        same(select(a, pair, algorithm=algorithm), ordered[pair], *context)
    same(argselect(a, pair), order[pair], a.dtype, a.size)
    same(topk(a, pair[1] + 1, largest=False)[1], order[: pair[1] + 1], a.dtype, a.size)
    falling = np.argsort(-a if a.dtype.kind == "f" else ~a, kind="stable")
    same(topk(a, pair[1] + 1)[1], falling[: pair[1] + 1], a.dtype, a.size)


def sweep(dtype):
    rng, memory = np.random.default_rng(0), fenced_memory()
    assert topk(memory[:0].view(dtype), 0)[0].size == 0
    for size in [*range(1, 1101), 2047, 2048, 2049, 4096, 4097, 5001, 20_000, 100_003]:
        scrambled = Plan(rng.integers(0, 7, STATES))
        for turn, values in enumerate(samples(rng, size, dtype)):
            against_fence = (
                memory[-values.nbytes :] if (size + turn) % 3 else memory[: values.nbytes]
            )
            a = against_fence.view(dtype)
            a[:] = values
            check(a, rng, ("learned", scrambled, *ACTIONS[:4]))
            if size > 16:
                length = 1 + rng.integers(min(size // 16, 130))
                rows = a[size % length :].reshape(-1, length)
                k = rng.integers(length)
                same(select(rows, k, axis=1), np.sort(rows)[:, k], dtype, rows.shape)
                columns = a[size % length :].reshape(length, -1)
                same(select(columns, k, axis=0), np.sort(columns, 0)[k], dtype, columns.shape)
            if dtype == np.float64 and size % 7 == 0:
                window = 1 + 2 * rng.integers(min(size // 2, 8 if size % 2 else 200))
                windows = np.sort(sliding_window_view(a, window))
                middle = np.where(np.isnan(windows[:, -1]), np.nan, windows[:, window // 2])
                same(rolling_median(a, window)[window - 1 :], middle, size, window)
            if size % 2:
                middle = np.nan if (a != a).any() else np.sort(a)[size // 2]
                same(median(a[None], axis=1)[0], np.float64(middle), dtype, size)
            same(a, values, "the input changed")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        sweep(np.dtype(name))
    print(VECTOR_BITS)
