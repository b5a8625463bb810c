"""The values at given ranks of every row, by whichever way is cheapest for that shape."""

import functools

import numpy as np

from yielory.kernels.arrays import Array, Rows
from yielory.kernels.plan import Plan
from yielory.kernels.runtime import COMPILED_TYPES, check, library, plan_for

# Up to this many bytes in a row, sorting many rows side by side beats selecting in each.
_SHORT_ROW_BYTES = 512
_LONGEST_SHORT_ROW = 128
_FEWEST_SHORT_ROWS = 16
_LANES = 64  # as many as any batch has
_SHARED_PASS_BYTES = 4 << 20  # a smaller array is read again from cache at no loss
_TILE_ROWS = 16


def count_present(rows: Rows) -> Array:
    """For each row, how many values are neither NaN nor NaT."""
    block = rows.block
    if block.dtype not in COMPILED_TYPES:
        return np.ravel((block == block).sum(axis=1, dtype=np.int64))
    counts = np.zeros(rows.count, np.int64)
    library(block.dtype).count_rows(block, counts)
    return counts


def past_nat(rows: Rows, ranks: Array) -> Array:
    """NaT sorts last but is stored as the least integer, so ranks among times rotate."""
    if rows.dtype.kind not in "mM":
        return ranks
    return np.asarray((ranks - count_present(rows)[:, None]) % rows.length)


def sorting_is_cheaper(rows: Rows, selections: int) -> bool:
    most = max(2, rows.length.bit_length() * 2 // 3)
    return selections > most or rows.block.dtype not in COMPILED_TYPES


def values_at(
    rows: Rows, ranks: Array, algorithm: str | Plan, *, paired: bool = False, watch: bool = False
) -> Array:
    """A line for each column of `ranks`, which has a line for each row or one for all.

    `paired` says that every second rank equals or follows the one before, so comes free. With
    `watch`, a row that holds NaN gives NaN throughout.
    """
    block, plan = rows.block, plan_for(algorithm)
    selections = ranks.shape[1] // 2 if paired else ranks.shape[1]
    out = np.empty((ranks.shape[1], rows.count), block.dtype)
    if out.size == 0:
        return out
    short = rows.length <= min(_LONGEST_SHORT_ROW, _SHORT_ROW_BYTES // block.itemsize)
    if short and rows.count >= _FEWEST_SHORT_ROWS and block.dtype in COMPILED_TYPES:
        tile = _aligned_tile(rows.length, _LANES, block)
        library(block.dtype).short_rows(block, ranks, out, tile, _network(rows.length), watch)
    elif sorting_is_cheaper(rows, selections):
        _by_sorting(rows, ranks, out, watch)
    elif rows.count == 1 and selections > 1 and block.nbytes >= _SHARED_PASS_BYTES:
        from yielory.kernels.many_ranks import share_one_pass

        share_one_pass(block.ravel(), ranks[0], out[:, 0], plan, watch, _by_selecting)
    else:
        _by_selecting(block, ranks, out, plan, watch)
    return out


def _by_selecting(block: Array, ranks: Array, out: Array, plan: Plan, watch: bool) -> None:
    compiled = library(block.dtype)
    _, length, inner = block.shape
    tile = out  # unused unless rows are strided
    if inner > 1:
        # An odd number of cache lines to a row, so that the rows do not evict each other.
        line = 64 // block.itemsize
        tile = _aligned_tile(min(inner, _TILE_ROWS), (length // line + 1 | 1) * line, block)
    check(compiled.long_rows(block, ranks, out, tile, watch, compiled.engine, plan.address))


def _by_sorting(rows: Rows, ranks: Array, out: Array, watch: bool) -> None:
    ordered = rows.block.transpose(0, 2, 1).copy().reshape(rows.count, rows.length)
    ordered.sort(kind="stable" if ordered.itemsize == 1 else None)  # a radix sort, for bytes
    if len(ranks) == 1:
        out[:] = ordered.take(ranks[0], axis=1).T
    else:
        out[:] = np.take_along_axis(ordered, ranks, axis=1).T
    if watch and ordered.dtype.kind == "f":
        out[:, np.isnan(ordered[:, -1])] = np.nan


def _aligned_tile(lines: int, length: int, like: Array) -> Array:
    room = np.zeros(lines * length + 64, like.dtype)
    start = -room.ctypes.data % 64 // like.itemsize
    return room[start : start + lines * length].reshape(lines, length)


@functools.cache
def _network(length: int) -> Array:
    """The comparators of Batcher's merge exchange sort."""
    pairs = []
    half = 1 << (length - 1).bit_length() >> 1
    bit = half
    while bit:
        upper, wanted, distance = half, 0, bit
        while distance:
            pairs += [(i, i + distance) for i in range(length - distance) if i & bit == wanted]
            upper, wanted, distance = upper >> 1, bit, upper - bit
        bit >>= 1
    return np.array(pairs, np.int64).reshape(-1, 2)
