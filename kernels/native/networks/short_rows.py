"""Many short rows at once: each row takes one lane, and all go through one sorting network.

The network is Batcher's bitonic sort. Storing a column takes longer than comparing two, so each
step loads sixteen or more columns, and takes them through several layers before it stores them.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yielory.kernels.native.compiler import Pointer, jitable
from yielory.kernels.native.networks import registers
from yielory.kernels.native.networks.registers import REGISTER_BYTES
from yielory.kernels.native.passes import STOP_AT_NAN
from yielory.kernels.native.scalars import (
    address_of,
    data_of,
    lesser,
    pointer_to,
    prefetch,
    shift,
    type_max,
    width,
)

WIRES = 16
# Columns of `type_max` after a row's own. They stand in for all that pads it to a power of two.
# There are several, so that a step need not wait for the one before it to store them.
PADDING = 2 * WIRES
# A step sorts 8, 16 or 32 columns in any order; or 16 that are two sorted halves; or 16 that are
# bitonic blocks of 4, 8 or 16, in order among themselves.
_ANY_8, _ANY_16, _ANY_32, _HALVES, _BITONIC_4, _BITONIC_8, _BITONIC_16 = range(7)
_KIND = 2 * WIRES  # where a step's row in a schedule has its kind
_READS = 4
Step = tuple[int, list[int]]


def _merge_exchange(size: int) -> Iterator[tuple[int, int]]:
    """Batcher's other network (Knuth, 5.2.2 M), which has fewer comparators."""
    half = step = size // 2
    while step:
        reach, phase, gap = half, 0, step
        while gap:
            yield from ((i, i + gap) for i in range(size - gap) if i & step == phase)
            reach, phase, gap = reach >> 1, step, reach - step
        step >>= 1


_NEIGHBOURS = [(i, gap) for gap in (8, 4, 2, 1) for i in range(WIRES - gap)]
_sort_8, _sort_16, _sort_32 = (registers.exchanger(list(_merge_exchange(n))) for n in (8, 16, 32))
# Batcher's odd-even merge, with 25 comparators to the bitonic merge's 32.
_sort_halves = registers.exchanger([(i, i + gap) for i, gap in _NEIGHBOURS if gap == 8 or i & gap])
_sort_bitonic_4, _sort_bitonic_8, _sort_bitonic_16 = (
    registers.exchanger([(i, i + gap) for i, gap in _NEIGHBOURS if gap < block and not i & gap])
    for block in (4, 8, 16)
)


def _sort(start: int, span: int, size: int) -> Iterator[Step]:
    """The steps that sort `span` places, of which those from `size` on are padding."""
    if min(span, size - start) <= 2 * WIRES:
        kind = _ANY_8 + (size - start > 8) + (size - start > 16)
        yield kind, list(range(start, start + (8 << kind)))
        return
    middle, stride = start + span // 2, span // WIRES
    yield from _sort(start, span // 2, size)
    if middle < size:
        yield from _sort(middle, span // 2, size)
        for offset in range(stride):
            lower = range(start + offset, middle, stride)
            yield _HALVES, [*lower, *(2 * middle - 1 - place for place in reversed(lower))]
        yield from _finish(start, span, stride)


def _finish(start: int, span: int, block: int) -> Iterator[Step]:
    """The steps that sort `span` places, whose blocks are bitonic and in order among themselves."""
    if block > 1:
        kind = _BITONIC_4 + (block > 4) + (block > 8)
        block = max(block, WIRES)
        stride = block // WIRES
        for first in range(start, start + span, block):
            for offset in range(stride):
                yield kind, list(range(first + offset, first + block, stride))
            yield from _finish(first, block, stride)


@functools.lru_cache(maxsize=256)
def schedule(size: int, lowest: int, highest: int) -> NDArray[np.uint16]:
    """The steps that affect a range of ranks. Each is its columns' offsets, and then its kind."""
    needed, kept = set(range(lowest, highest + 1)), []
    for kind, places in reversed(list(_sort(0, 1 << (size - 1).bit_length(), size))):
        real = [place for place in places if place < size]
        if len(real) > 1 and not needed.isdisjoint(real):
            needed.update(real)
            kept.append((kind, real, places[len(real) :]))
    # Steps that do not depend on each other go together, so that the processor can overlap them.
    depths, rows = [0] * size, []
    for kind, real, padding in reversed(kept):
        depth = 1 + max(depths[place] for place in real)
        for place in real:
            depths[place] = depth
        columns = real + [size + place % PADDING for place in padding]
        offsets = [column * REGISTER_BYTES // 8 for column in columns]
        rows.append((depth, [*offsets, *[0] * (_KIND - len(offsets)), kind]))
    rows.sort(key=lambda row: row[0])
    return np.array([row for _, row in rows], np.uint16).reshape(-1, _KIND + 1)


@jitable
def _copy(
    address: int, row_step: int, step: int, count: int, size: int, target: Pointer, pitch: int
) -> None:
    """Copy `count` rows of `size` to contiguous ones, `pitch` apart. Steps are in bytes."""
    side = registers.square_side(target)
    if row_step == width(target) and count >= side and size >= side:
        left = 0
        while left < size:
            place, top = lesser(left, size - side), 0  # the last square overlaps its neighbour
            while top < count:
                row = lesser(top, count - side)
                source = pointer_to(address + row * row_step + place * step, target)
                corner = shift(target, row * pitch + place)
                registers.transpose(source, step, corner, pitch * width(target))
                top += side
            left += side
        return
    row = 0
    while row < count:
        first, out = address + row * row_step, shift(target, row * pitch)
        if step == width(target) and size == registers.lane_count(target):
            registers.copy_column(pointer_to(first, target), out)
        else:
            place = 0
            while place < size:
                out[place] = pointer_to(first + place * step, target)[0]
                place += 1
        row += 1


def copy_rows(rows: Any, target: Any) -> None:
    """`target[:] = rows`, several times faster than NumPy where `rows` is a transpose."""
    count, size = rows.shape
    row_step, step = rows.strides
    _copy(address_of(data_of(rows)), row_step, step, count, size, data_of(target), size)


def short_row_values(
    rows: Any, ranks: Any, found: Any, flags: int, steps: Any, scratch: Any
) -> None:
    """As `row_values`, for any strides. `scratch` has a column more than a padded row."""
    size, count, step_count = rows.shape[1], ranks.shape[1], steps.shape[0]
    row_step, step = rows.strides
    columns = pointer_to(
        address_of(data_of(scratch)) + REGISTER_BYTES - 1 & -REGISTER_BYTES, data_of(scratch)
    )
    lanes = registers.lane_count(columns)
    at = size * lanes
    while at < (size + PADDING) * lanes:
        columns[at] = type_max(columns)
        at += 1
    # The next rows are read during the sort, a few registers' worth at each step.
    read_step = step if row_step == width(columns) else REGISTER_BYTES
    start = 0
    while start < rows.shape[0]:
        used = lesser(rows.shape[0] - start, lanes)
        address = address_of(data_of(rows)) + start * row_step
        _copy(address, step, row_step, size, used, columns, lanes)
        saw_nan, place = False, 0
        while place < size:
            saw_nan |= registers.replace_nans(columns, place)
            place += 1
        at, ahead = 0, address + lanes * row_step
        while at < step_count:
            if at * _READS < size:
                for _ in range(_READS):
                    prefetch(pointer_to(ahead, columns))
                    ahead += read_step
            places = shift(data_of(steps), at * (_KIND + 1))
            if places[_KIND] == _HALVES:
                _sort_halves(columns, places)
            elif places[_KIND] == _BITONIC_16:
                _sort_bitonic_16(columns, places)
            elif places[_KIND] == _BITONIC_8:
                _sort_bitonic_8(columns, places)
            elif places[_KIND] == _BITONIC_4:
                _sort_bitonic_4(columns, places)
            elif places[_KIND] == _ANY_32:
                _sort_32(columns, places)
            elif places[_KIND] == _ANY_16:
                _sort_16(columns, places)
            else:
                _sort_8(columns, places)
            at += 1
        lane = 0
        while lane < used:
            row = start + lane
            wanted = shift(data_of(ranks), row * count if ranks.shape[0] > 1 else 0)
            out, present = shift(data_of(found), row * count), size
            if saw_nan:
                for place in range(size):
                    value = pointer_to(address + lane * row_step + place * step, columns)[0]
                    present -= value != value
                if present < size and flags & STOP_AT_NAN:
                    present = 0
            at = 0
            while at < count:
                out[at] = columns[wanted[at] * lanes + lane]
                if saw_nan and wanted[at] >= present:
                    out[at] = np.nan
                at += 1
            lane += 1
        start += lanes
