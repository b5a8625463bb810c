"""A quantile of every window of several stretches of values, in two ways.

`slide_narrow` keeps each window sorted, with one stretch in each vector lane. A step takes time in
proportion to the window, but has no branches.

`slide_wide` starts from each stretch's sorted order. As Suomela showed ("Median filtering is
equivalent to sorting", 2014), little is then left to do. A window is a set of ranks, with one bit
for each. A cursor stays at the word that holds the wanted rank, and counts the bits before it. The
bits are the leaves of a tree in one array: bit p is set if word p is not zero. With that, the
cursor crosses any gap in logarithmic time.
"""

from typing import Any

import numpy as np
from numba import types

from yielory.kernels.native import simd
from yielory.kernels.native.compiler import Pointer, jitable
from yielory.kernels.native.entry_points import interpolate, locate
from yielory.kernels.native.scalars import (
    bit_count,
    data_of,
    highest_bit,
    lesser,
    lowest_bit,
    nth_bit,
    on_stack,
    pointer_to,
    shift,
)
from yielory.kernels.native.simd import LARGEST_BATCH

NARROW_STRETCHES = simd.VectorBatch(types.float64).size
NARROW_UP_TO = 128
_NARROW_ROOM = (NARROW_UP_TO + 1) * NARROW_STRETCHES


def slide_narrow(
    values: Any, window: int, min_count: int, q: float, mean: bool, found: Any
) -> None:
    """Fill NARROW_STRETCHES rows of `found` from the whole windows of `values`, in order."""
    source, out, step = data_of(values), data_of(found), found.shape[1]
    # A place that is empty or holds NaN is kept as infinity. One more such place ends each window.
    ordered = on_stack(source, _NARROW_ROOM)
    entering, leaving = on_stack(source, LARGEST_BATCH), on_stack(source, LARGEST_BATCH)
    present = on_stack(pointer_to(0, np.int64), LARGEST_BATCH)
    simd.store(present, 0, simd.splat(0))
    for place in range(window + 1):
        simd.store(ordered, place * NARROW_STRETCHES, simd.splat(np.inf))
    simd.store(leaving, 0, simd.splat(np.nan))
    highest, counted, first, weight = simd.splat(np.inf), 0, 0, 0.0
    for at in range(step + window - 1):
        lane = 0
        while lane < NARROW_STRETCHES:
            entering[lane] = source[lane * step + at]
            if at >= window:
                leaving[lane] = source[lane * step + at - window]
            lane += 1
        for lane in range(NARROW_STRETCHES):
            present[lane] += (entering[lane] == entering[lane]) - (leaving[lane] == leaving[lane])
        new, old = simd.load(entering, 0), simd.load(leaving, 0)
        new = simd.pick(simd.below(new, highest), new, highest)
        old = simd.pick(simd.below(old, highest), old, highest)
        before, here = simd.splat(-np.inf), simd.load(ordered, 0)
        for place in range(lesser(window, at + 1)):
            after = simd.load(ordered, (place + 1) * NARROW_STRETCHES)
            kept = simd.pick(simd.below(here, old), here, after)
            lower = simd.pick(simd.below(new, kept), new, kept)
            merged = simd.pick(simd.below(lower, before), before, lower)
            simd.store(ordered, place * NARROW_STRETCHES, merged)
            before, here = kept, after
        lane = 0
        while lane < NARROW_STRETCHES and at >= window - 1:
            result = np.nan
            if present[lane] >= min_count:
                if present[lane] != counted:
                    counted = present[lane]
                    first, weight = locate(counted, q)
                result = ordered[first * NARROW_STRETCHES + lane]
                if weight > 0:
                    high = ordered[(first + 1) * NARROW_STRETCHES + lane]
                    result = interpolate(result, high, weight, mean)
            out[lane * step + at - window + 1] = result
            lane += 1


@jitable
def _first_leaf(size: int) -> int:
    return 2 << highest_bit(size | 63)  # type: ignore[no-any-return]


def scratch_size(size: int) -> int:
    """Room for a stretch's ranks, and for the tree, which has at most four bits for each."""
    return size + size // 16 + 2


@jitable
def _toggle(words: Pointer, bit: int) -> None:
    while bit > 0:
        before = words[bit >> 6]
        after = words[bit >> 6] = before ^ 1 << (bit & 63)
        if before != 0 and after != 0:
            break
        bit >>= 6


@jitable
def _neighbour(words: Pointer, word: int, upward: bool) -> int:
    """The nearest word of leaves on one side that is not zero. There must be one."""
    levels = 0
    while True:
        side = words[word >> 6] & (-2 << (word & 63) if upward else ~(-1 << (word & 63)))
        word >>= 6
        if side != 0:
            break
        levels += 1
    while True:
        word = word << 6 | (lowest_bit(side) if upward else highest_bit(side))
        if levels == 0:
            break
        side, levels = words[word], levels - 1
    return int(word)


def slide_wide(
    ordered: Any,
    order: Any,
    scratch: Any,
    window: int,
    min_count: int,
    q: float,
    mean: bool,
    found: Any,
) -> None:
    """Fill each row of `found` from the whole windows of one stretch. `min_count` is at least 1."""
    size = order.shape[1]
    origin = _first_leaf(size)
    leaves, words = data_of(scratch), shift(data_of(scratch), size)
    for row in range(order.shape[0]):
        indices = shift(data_of(order), row * size)
        values = shift(data_of(ordered), row * size - origin)  # by leaf
        out = shift(data_of(found), row * found.shape[1] - window + 1)  # by a window's last place
        first_nan = origin + size
        while first_nan > origin and values[first_nan - 1] != values[first_nan - 1]:
            first_nan -= 1
        at = 0
        while at < size:
            leaves[indices[at]] = origin + at
            at += 1
        for at in range(origin >> 5):
            words[at] = 0

        cursor = origin >> 6
        under = present = counted = first = at = 0
        weight = 0.0
        while at < size:
            leaf = leaves[at]
            _toggle(words, leaf)
            under += leaf >> 6 < cursor
            present += leaf < first_nan
            if at >= window - 1:
                result = np.nan
                if present >= min_count:
                    if present != counted:
                        counted = present
                        first, weight = locate(present, q)
                    while first < under:
                        cursor = _neighbour(words, cursor, False)
                        under -= bit_count(words[cursor])
                    while first >= under + bit_count(words[cursor]):
                        under += bit_count(words[cursor])
                        cursor = _neighbour(words, cursor, True)
                    place = nth_bit(words[cursor], first - under)
                    result = values[(cursor << 6) + place]
                    if weight > 0:
                        word, rest = cursor, words[cursor] & -2 << place
                        if rest == 0:
                            word = _neighbour(words, cursor, True)
                            rest = words[word]
                        high = values[(word << 6) + lowest_bit(rest)]
                        result = interpolate(result, high, weight, mean)
                out[at] = result
                leaf = leaves[at - window + 1]
                _toggle(words, leaf)
                under -= leaf >> 6 < cursor
                present -= leaf < first_nan
            at += 1
