"""Single read-only passes over an array."""

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import address_of, lesser, top, width
from yielory.kernels.native.vectors import (
    all_of,
    any_nan,
    any_of,
    append,
    at_most,
    batch_size,
    below,
    but_not,
    count,
    load,
    load_part,
    reversed_if,
    splat,
)

# Flags, shared by `sift` and the engine.
WATCH = 1  # stop at the first NaN
NESTED = 2  # a small subproblem: follow the greedy plan, and treat NaN as infinity
TIES = 4  # also count the elements that equal each bound
SPARSE = 8  # most batches will keep nothing, so test before writing

# How a pass or a whole selection ended.
DONE, SAW_NAN, GAVE_UP, NO_MEMORY, OVERRUN = range(5)


@inner
def sift(
    source: Pointer, size: int, low: Element, high: Element, target: Pointer, room: int, flags: int
) -> tuple[int, int, int, int, int]:
    """Copy the elements strictly between `low` and `high` to `target`.

    Returns how the pass ended, and the counts of elements < low, <= low, kept, and <= high. The
    first and last count need TIES. It gives up once more than `room` are kept, by when it may
    have written a batch beyond that.
    """
    batch = batch_size(source)
    lows, highs = splat(low), splat(high)
    under = start = kept = beyond = at = 0
    # A short first step aligns the rest with cache lines.
    step = lesser(size, batch - (address_of(source) & 63) // width(source) % batch)
    while step > 0:
        values = load(source, at) if step == batch else load_part(source, at, step)
        passed = at_most(values, lows)
        inside = but_not(below(values, highs), passed)
        start += count(passed)
        if flags & (TIES | WATCH):
            if flags & TIES:
                under += count(below(values, lows))
                beyond += count(at_most(values, highs))
            if flags & WATCH and any_nan(values):
                return SAW_NAN, 0, 0, 0, 0
        if not flags & SPARSE or any_of(inside):
            kept = append(target, kept, values, inside)
            if kept > room:
                return GAVE_UP, 0, 0, 0, 0
        at += step
        step = lesser(size - at, batch)
    # At `top` the counts have missed the NaNs, which belong, and included the padding.
    if low == top(source):
        start = size
    if high == top(source):
        beyond = size
    return DONE, under, start, kept, beyond


@inner
def count_present(source: Pointer, size: int) -> int:
    """How many elements are not NaN."""
    batch = batch_size(source)
    present = at = 0
    while at + batch <= size:
        values = load(source, at)
        present += count(at_most(values, values))
        at += batch
    values = load_part(source, at, size - at)
    return present + count(at_most(values, values)) - (at + batch - size)  # type: ignore[no-any-return]


@inner
def is_sorted(source: Pointer, size: int, descending: bool) -> bool:
    """Whether more than a batch of elements are in order and free of NaN."""
    batch = batch_size(source)
    # The end comes first: that is where data is appended to a sorted array.
    at, following = size - batch - 1, 0
    while True:
        left = reversed_if(load(source, at), descending)
        if not all_of(at_most(left, reversed_if(load(source, at + 1), descending))):
            return False
        if following + batch >= size:
            return True
        at = following
        following += batch
