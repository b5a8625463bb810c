"""The values at given ranks in each row, by whichever route suits the rows and the ranks."""

import numpy as np

from yielory.kernels.inputs import Array
from yielory.kernels.native.actions import BRACKET_MARGIN, bracket_room, pivot_ranks
from yielory.kernels.native.library import KERNELS, Kernel
from yielory.kernels.native.network import comparators
from yielory.kernels.native.passes import SAW_NAN, STOP_AT_NAN
from yielory.kernels.native.simd import LARGEST_BATCH

_SHORT_ROW = {8: 160, 4: 256, 2: 256, 1: 256}  # by item size; at most this goes through a network
_MANY_ROWS = 16
_LONG_ROW = 1 << 19
_MOST_BRACKETED = 4096  # ranks


def values_at(keys: Array, ranks: Array, plan: int, *, spread_nan: bool = False) -> Array:
    """Each row's values at its own row of `ranks`, or at the only one. Ranks must be in range.

    With `spread_nan`, a row that holds a NaN gives nothing else.
    """
    count, size = keys.shape
    found = np.empty((count, ranks.shape[1]), keys.dtype)
    if found.size == 0:
        return found
    ranks = np.ascontiguousarray(ranks, np.int64)
    kernel = KERNELS.get(keys.dtype)
    flags = STOP_AT_NAN if spread_nan else 0
    if kernel and size <= _SHORT_ROW[keys.itemsize] and count >= _MANY_ROWS:
        pairs = comparators(size, int(ranks.min()), int(ranks.max()))
        scratch = np.zeros((size + 1) * LARGEST_BATCH, keys.dtype)
        kernel.short_row_values(keys, ranks, found, flags, pairs, scratch)
    elif kernel and size >= _LONG_ROW and 2 < ranks.shape[1] <= _MOST_BRACKETED:
        for row, wanted in enumerate(np.broadcast_to(ranks, found.shape)):
            found[row] = _in_one_pass(kernel, np.ascontiguousarray(keys[row]), wanted, plan, flags)
    else:
        _one_by_one(kernel, keys, ranks, found, plan, flags)
    return found


def _max_passes(size: int) -> int:
    """How many passes over a row cost about as much as sorting it."""
    return max(2, size.bit_length() - 6)


def _one_by_one(
    kernel: Kernel | None, keys: Array, ranks: Array, found: Array, plan: int, flags: int
) -> None:
    """Select each rank in turn, unless sorting is quicker."""
    selections, max_passes = ranks.shape[1], _max_passes(keys.shape[1])
    if max_passes < selections <= 2 * max_passes:
        # A rank that follows its predecessor, or repeats it, is found in the same selection.
        selections = 1 + int(np.count_nonzero((ranks[0, 1:] - ranks[0, :-1]) >> 1))
    if kernel and selections <= max_passes:
        kernel.row_values(np.ascontiguousarray(keys), ranks, found, flags, kernel.engine, plan)
        return
    ordered = keys.copy()
    ordered.sort()
    shared = len(ranks) == 1
    found[:] = ordered.take(ranks[0], 1) if shared else np.take_along_axis(ordered, ranks, 1)
    if flags & STOP_AT_NAN and keys.dtype.kind == "f":
        found[np.isnan(ordered[:, -1])] = np.nan


def _in_one_pass(kernel: Kernel, row: Array, ranks: Array, plan: int, flags: int) -> Array:
    """Bracket all the ranks from one sample, read the row once, and select within the brackets."""
    sample = np.empty(int(row.size ** (2 / 3)) // 2, row.dtype)
    kernel.sample(row, sample)
    sample.sort()
    spans: list[list[int]] = []
    for rank in sorted(set(ranks.tolist())):
        low, high = pivot_ranks(row.size, rank, sample.size, BRACKET_MARGIN + 0.5)
        if spans and low <= spans[-1][1]:
            spans[-1][1] = max(high, spans[-1][1])
        else:
            spans.append([low, high])
    rooms = [bracket_room(row.size, sample.size, high - low) + LARGEST_BATCH for low, high in spans]

    found, missed = np.empty(ranks.size, row.dtype), np.ones(ranks.size, bool)
    if len(spans) <= _max_passes(row.size) and sum(rooms) <= 0.6 * row.size:
        pivots = np.empty((len(spans), 2), row.dtype)
        counts = np.zeros((len(spans), 4), np.int64)
        starts, kept = np.cumsum([0, *rooms]), np.empty(sum(rooms), row.dtype)
        status = kernel.filter_ranges(
            row, sample, np.array(spans), starts, flags, pivots, counts, kept
        )
        if status == SAW_NAN:
            return np.full_like(found, np.nan)
        for start, (low, high), (under, first, size, beyond) in zip(
            starts.tolist(), pivots, counts.tolist(), strict=False
        ):
            if size < 0:
                continue
            covered = (under <= ranks) & (ranks < beyond)
            found[covered] = np.where(ranks[covered] < first, low, high)
            inside = (first <= ranks) & (ranks < first + size)
            between = kept[None, start : start + size]
            found[inside] = values_at(between, ranks[None, inside] - first, plan)[0]
            missed &= ~covered
        missed |= found == np.inf  # a pivot at infinity may stand for NaN
    if missed.any():
        rest = np.empty((1, missed.sum()), row.dtype)
        _one_by_one(kernel, row[None], ranks[None, missed], rest, plan, flags)
        found[missed] = rest[0]
    return found
