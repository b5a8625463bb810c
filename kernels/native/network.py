"""Many short rows at once: each row takes one lane, and all go through one sorting network."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yielory.kernels.native import simd
from yielory.kernels.native.compiler import Pointer, jitable
from yielory.kernels.native.passes import STOP_AT_NAN
from yielory.kernels.native.scalars import (
    address_of,
    data_of,
    lesser,
    pointer_to,
    shift,
    type_max,
    width,
)


@functools.lru_cache(maxsize=256)
def comparators(size: int, lowest: int, highest: int) -> NDArray[np.int64]:
    """Batcher's merge exchange (Knuth, 5.2.2 M), pruned to what affects a range of ranks."""
    pairs = []
    half = step = 1 << (size - 1).bit_length() >> 1
    while step:
        reach, phase, gap = half, 0, step
        while gap:
            pairs += [(i, i + gap) for i in range(size - gap) if i & step == phase]
            reach, phase, gap = reach >> 1, step, reach - step
        step >>= 1
    needed, kept = set(range(lowest, highest + 1)), []
    for pair in reversed(pairs):
        if not needed.isdisjoint(pair):
            needed.update(pair)
            kept.append(pair)
    return np.array(kept[::-1], np.int64).reshape(-1, 2)


@jitable
def _fill_columns(
    address: int, row_step: int, step: int, lanes: int, size: int, columns: Pointer
) -> None:
    """Copy `lanes` rows so that each of their `size` places makes one batch. Steps are in bytes."""
    batch, tile = simd.batch_size(columns), simd.register_size(columns)
    if lanes == batch and row_step == width(columns):
        for place in range(size):
            simd.store(
                columns, place * batch, simd.load(pointer_to(address + place * step, columns), 0)
            )
    elif lanes == batch and step == width(columns) and size >= tile:
        for lane in range(0, batch, tile):
            for corner in range(0, size, tile):
                place = lesser(corner, size - tile)  # the last tile overlaps its neighbour
                source = pointer_to(address + lane * row_step + place * step, columns)
                simd.transpose(source, row_step, shift(columns, place * batch + lane))
    else:
        for place in range(size):
            column, first = shift(columns, place * batch), address + place * step
            for lane in range(lanes):
                column[lane] = pointer_to(first + lane * row_step, columns)[0]


def short_row_values(
    rows: Any, ranks: Any, found: Any, flags: int, pairs: Any, scratch: Any
) -> None:
    """As `row_values`, for any strides. `scratch` holds a batch more than a batch of rows."""
    size, count = rows.shape[1], ranks.shape[1]
    columns = pointer_to(address_of(data_of(scratch)) + 63 & -64, data_of(scratch))
    batch, highest = simd.batch_size(columns), simd.splat(type_max(columns))
    for start in range(0, rows.shape[0], batch):
        lanes = lesser(rows.shape[0] - start, batch)
        address = address_of(data_of(rows)) + start * rows.strides[0]
        _fill_columns(address, rows.strides[0], rows.strides[1], lanes, size, columns)
        saw_nan = False
        for place in range(size):
            values = simd.load(columns, place * batch)
            if simd.any_nan(values):
                saw_nan = True
                simd.store(
                    columns, place * batch, simd.pick(simd.below(values, highest), values, highest)
                )
        for step in range(pairs.shape[0]):
            left, right = pairs[step, 0] * batch, pairs[step, 1] * batch
            x, y = simd.load(columns, left), simd.load(columns, right)
            simd.store(columns, left, simd.pick(simd.below(x, y), x, y))
            simd.store(columns, right, simd.pick(simd.below(y, x), x, y))
        for lane in range(lanes):
            row = start + lane
            wanted = shift(data_of(ranks), row * count if ranks.shape[0] > 1 else 0)
            present = size
            if saw_nan:
                for place in range(size):
                    present -= rows[row, place] != rows[row, place]
                if present < size and flags & STOP_AT_NAN:
                    present = 0
            for at in range(count):
                found[row, at] = columns[wanted[at] * batch + lane]
                if wanted[at] >= present:
                    found[row, at] = np.nan
