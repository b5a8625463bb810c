"""The values at given ranks in each row, by whichever route suits the rows and the ranks."""

from collections.abc import Iterator

import numpy as np

from yielory.kernels.inputs import Array
from yielory.kernels.native.actions import BRACKET_MARGIN, bracket_room, pivot_ranks
from yielory.kernels.native.library import KERNELS, Kernel
from yielory.kernels.native.networks.registers import REGISTER_BYTES
from yielory.kernels.native.networks.short_rows import PADDING, schedule
from yielory.kernels.native.passes import SAW_NAN, STOP_AT_NAN
from yielory.kernels.native.simd import LARGEST_BATCH
from yielory.kernels.rows import plan_threads
from yielory.kernels.threads import share, slices

# By item size, the longest row that goes through a network.
_SHORT_ROW = {8: 320, 4: 512, 2: 1024, 1: 1024}
_MANY_ROWS = 16
_LONG_ROW = 1 << 19
_THREAD_BYTES = 32 << 20  # of one row
_MOST_BRACKETED = 4096  # ranks
_COPIED_BYTES = 1 << 19  # rows that are not contiguous are copied so many at a time, within cache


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
        steps = schedule(size, *extremes(ranks))
        scratch = np.zeros((size + PADDING + 1) * REGISTER_BYTES // keys.itemsize, keys.dtype)
        kernel.short_row_values(keys, ranks, found, flags, steps, scratch)
    elif kernel and size >= _LONG_ROW and 2 < ranks.shape[1] <= _MOST_BRACKETED:
        # Not for fewer ranks: one thread finds those as fast as memory can be read.
        threads = plan_threads(plan, size * keys.itemsize, _THREAD_BYTES)
        for row, wanted in enumerate(np.broadcast_to(ranks, found.shape)):
            values = np.ascontiguousarray(keys[row])
            found[row] = _in_one_pass(kernel, values, wanted, plan, flags, threads)
    else:
        _one_by_one(kernel, keys, ranks, found, plan, flags)
    return found


def extremes(ranks: Array) -> tuple[int, int]:
    """The least and the greatest. For a few, Python is much quicker than NumPy."""
    if ranks.size < 32:
        listed = ranks.ravel().tolist()
        return min(listed), max(listed)
    return int(ranks.min()), int(ranks.max())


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
        for block, rows in _contiguous_blocks(kernel, keys):
            wanted = ranks if len(ranks) == 1 else ranks[block]
            kernel.row_values(rows, wanted, found[block], flags, kernel.engine, plan)
        return
    ordered = keys.copy()
    ordered.sort()
    shared = len(ranks) == 1
    found[:] = ordered.take(ranks[0], 1) if shared else np.take_along_axis(ordered, ranks, 1)
    if flags & STOP_AT_NAN and keys.dtype.kind == "f":
        found[np.isnan(ordered[:, -1])] = np.nan


def _contiguous_blocks(kernel: Kernel, keys: Array) -> Iterator[tuple[slice, Array]]:
    """Slices that cover the rows, each with its rows. A copy is good until the next is made."""
    count, size = keys.shape
    if keys.flags.c_contiguous or count < _MANY_ROWS:
        yield slice(count), np.ascontiguousarray(keys)
        return
    # Of a transposed array, fewer rows than fill a cache line would take as long to read.
    at_once = max(_COPIED_BYTES // (size * keys.itemsize), 64 // keys.itemsize)
    blocks = slices(count, max(count // at_once, 1))
    copy = np.empty((count // len(blocks) + 1, size), keys.dtype)
    for block in blocks:
        rows = copy[: block.stop - block.start]
        kernel.copy_rows(keys[block], rows)
        yield block, rows


def _in_one_pass(
    kernel: Kernel, row: Array, ranks: Array, plan: int, flags: int, threads: int
) -> Array:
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
    rooms = [bracket_room(row.size, sample.size, high - low) for low, high in spans]

    found, missed = np.empty(ranks.size, row.dtype), np.ones(ranks.size, bool)
    if len(spans) <= _max_passes(row.size) and sum(rooms) <= 0.6 * row.size:
        parts = _filter(kernel, row, sample, spans, rooms, flags, threads)
        if any(part.saw_nan for part in parts):
            return np.full_like(found, np.nan)
        for bracket, (low, high) in enumerate(parts[0].pivots):
            counts = np.array([part.counts[bracket] for part in parts])
            if counts.min() < 0:
                continue
            under, first, size, beyond = counts.sum(axis=0).tolist()
            covered = (under <= ranks) & (ranks < beyond)
            found[covered] = np.where(ranks[covered] < first, low, high)
            inside = (first <= ranks) & (ranks < first + size)
            pieces = [part.kept(bracket) for part in parts]
            between = (np.concatenate(pieces) if threads > 1 else pieces[0])[None]
            found[inside] = values_at(between, ranks[None, inside] - first, plan)[0]
            missed &= ~covered
        missed |= found == np.inf  # a pivot at infinity may stand for NaN
    if missed.any():
        rest = np.empty((1, missed.sum()), row.dtype)
        _one_by_one(kernel, row[None], ranks[None, missed], rest, plan, flags)
        found[missed] = rest[0]
    return found


class _Part:
    """What lies in each bracket, of one thread's part of a row."""

    def __init__(self, values: Array, starts: Array, buffer: Array) -> None:
        self.values, self.starts, self.buffer, self.saw_nan = values, starts, buffer, False
        brackets = len(starts) - 1
        # With spare rows, so that two threads do not write to one cache line.
        self.pivots = np.empty((brackets + 32, 2), values.dtype)[:brackets]
        self.counts = np.zeros((brackets + 2, 4), np.int64)[:brackets]

    def kept(self, bracket: int) -> Array:
        return self.buffer[self.starts[bracket] :][: self.counts[bracket, 2]]


def _filter(
    kernel: Kernel,
    row: Array,
    sample: Array,
    spans: list[list[int]],
    rooms: list[int],
    flags: int,
    threads: int,
) -> list[_Part]:
    # Each part may hold twice its share. One with more gives up, as on a trend with many threads.
    starts = np.cumsum([0, *(min(room, 2 * room // threads) + LARGEST_BATCH for room in rooms)])
    buffers = np.empty((threads, starts[-1]), row.dtype)
    parts = [
        _Part(row[part], starts, buffers[i]) for i, part in enumerate(slices(row.size, threads))
    ]
    filter_ranges, limits = kernel.filter_ranges, np.array(spans)

    def read(part: _Part) -> None:
        results = part.pivots, part.counts, part.buffer
        status = filter_ranges(part.values, sample, limits, part.starts, flags, *results)
        part.saw_nan = status == SAW_NAN

    share(read, parts, threads)
    return parts
