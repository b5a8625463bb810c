"""Several ranks of one large array: one sample, and one reading of the array for all brackets."""

from collections.abc import Callable

import numpy as np

from yielory.kernels.arrays import Array
from yielory.kernels.native import sampling
from yielory.kernels.native.machine import limits
from yielory.kernels.native.passes import DONE, SAW_NAN, SPARSE, TIES, WATCH
from yielory.kernels.native.vectors import LARGEST_BATCH
from yielory.kernels.plan import Plan
from yielory.kernels.runtime import library

Select = Callable[[Array, Array, Array, Plan, bool], None]


def share_one_pass(
    array: Array, ranks: Array, out: Array, plan: Plan, watch: bool, select: Select
) -> None:
    """Fill `out`. A rank that its bracket misses is selected from the whole array instead."""
    size, floats = array.size, array.dtype.kind == "f"
    drawn = sampling.bracket_sample_size(size)
    sample = np.empty(drawn, array.dtype)
    library(array.dtype).sample_of(array, sample)
    sample.sort()
    least, most = limits(array.dtype)
    sample = np.concatenate([np.array([least], array.dtype), sample, np.array([most], array.dtype)])

    spans: list[list[int]] = []  # in the sample; those that overlap are merged
    band_of = {}
    for rank in sorted(ranks.tolist()):
        low, high = sampling.pivot_ranks(size, rank, drawn, sampling.BRACKET_MARGIN)
        if not spans or low + 1 > spans[-1][1]:
            spans.append([max(low + 1, 0), 0])
        spans[-1][1] = max(spans[-1][1], min(high + 1, drawn + 1))
        band_of[rank] = len(spans) - 1

    bounds = sample[np.array(spans)]
    inside = sample.searchsorted(bounds[:, 1]) - sample.searchsorted(bounds[:, 0], "right")
    tied = sample.searchsorted(bounds, "right") - sample.searchsorted(bounds) > 1
    modes = TIES * tied.any(axis=1) + SPARSE * (inside * 4 * LARGEST_BATCH < drawn)
    # Every band watches, since any of them may give up on the way.
    modes = modes.astype(np.int64) | (WATCH if watch and floats else 0)
    rooms = np.array([sampling.bracket_room(size, drawn, high - low) for low, high in spans])
    bands = np.empty((len(spans), rooms.max() + LARGEST_BATCH), array.dtype)
    counts = np.zeros((len(spans), 5), np.int64)
    if library(array.dtype).sift_many(array, bounds, modes, rooms, bands, counts) == SAW_NAN:
        out[:] = np.nan
        return

    def settle(source: Array, columns: Array, offset: int) -> None:
        if columns.any():
            found = np.empty((columns.sum(), 1), array.dtype)
            select(source.reshape(1, -1, 1), ranks[None, columns] - offset, found, plan, watch)
            out[columns] = found[:, 0]

    owners = np.array([band_of[rank] for rank in ranks.tolist()])
    missed = np.ones(len(ranks), bool)
    for band, (status, under, start, kept, beyond) in enumerate(counts.tolist()):
        if status != DONE:
            continue
        within = (owners == band) & (ranks >= start) & (ranks < start + kept)
        settle(bands[band, :kept], within, start)
        missed &= ~within
        ties = ((under, start), (start + kept, beyond)) if modes[band] & TIES else ()
        for bound, (begin, end) in zip(bounds[band], ties, strict=False):
            if not (floats and bound == most):  # which may stand for NaN
                equal = (ranks >= begin) & (ranks < end)
                out[equal] = bound
                missed &= ~equal
    settle(array, missed, 0)
