"""Single read-only passes over an array."""

from yielory.kernels.native import simd
from yielory.kernels.native.compiler import Element, Pointer, jitable
from yielory.kernels.native.scalars import address_of, lesser, type_max, width

# Flags, shared by `filter_range` and the engine.
STOP_AT_NAN = 1  # stop at the first NaN
NESTED = 2  # a small subproblem: follow the greedy plan, and treat NaN as infinity
TIES = 4  # also count the elements that equal each bound
SPARSE = 8  # most batches will keep nothing, so test before writing

# How a pass or a whole selection ended.
DONE, SAW_NAN, GAVE_UP, NO_MEMORY, OVERRUN = range(5)


@jitable
def filter_range(
    source: Pointer, size: int, low: Element, high: Element, target: Pointer, room: int, flags: int
) -> tuple[int, int, int, int, int]:
    """Copy the elements strictly between `low` and `high` to `target`.

    Returns how the pass ended, and the counts of elements < low, <= low, kept, and <= high. The
    first and last count need TIES. It gives up once more than `room` are kept, by when it may
    have written a batch beyond that.
    """
    batch = simd.batch_size(source)
    lows, highs = simd.splat(low), simd.splat(high)
    under = start = kept = beyond = at = 0
    # A short first step aligns the rest with cache lines.
    step = lesser(size, batch - (address_of(source) & 63) // width(source) % batch)
    while step > 0:
        values = simd.load(source, at) if step == batch else simd.load_part(source, at, step)
        simd.read_ahead(source, at)
        passed = simd.at_most(values, lows)
        inside = simd.and_not(simd.below(values, highs), passed)
        start += simd.count(passed)
        if flags & (TIES | STOP_AT_NAN):
            if flags & TIES:
                under += simd.count(simd.below(values, lows))
                beyond += simd.count(simd.at_most(values, highs))
            if flags & STOP_AT_NAN and simd.any_nan(values):
                return SAW_NAN, 0, 0, 0, 0
        if not flags & SPARSE or simd.any_of(inside):
            kept = simd.append(target, kept, values, inside)
            if kept > room:
                return GAVE_UP, 0, 0, 0, 0
        at += step
        step = lesser(size - at, batch)
    # At `type_max` the counts have missed the NaNs, which belong, and included the padding.
    if low == type_max(source):
        start = size
    if high == type_max(source):
        beyond = size
    return DONE, under, start, kept, beyond


@jitable
def count_below(source: Pointer, size: int, value: Element) -> int:
    batch, bound = simd.batch_size(source), simd.splat(value)
    total = at = 0
    while at + batch <= size:
        total += simd.count(simd.below(simd.load(source, at), bound))
        at += batch
    return total + simd.count(simd.below(simd.load_part(source, at, size - at), bound))  # type: ignore[no-any-return]


@jitable
def count_present(source: Pointer, size: int) -> int:
    """How many elements are not NaN."""
    batch = simd.batch_size(source)
    present = at = 0
    while at + batch <= size:
        values = simd.load(source, at)
        present += simd.count(simd.at_most(values, values))
        at += batch
    values = simd.load_part(source, at, size - at)
    return present + simd.count(simd.at_most(values, values)) - (at + batch - size)  # type: ignore[no-any-return]


@jitable
def is_sorted(source: Pointer, size: int, descending: bool) -> bool:
    """Whether more than a batch of elements are in order and free of NaN."""
    batch = simd.batch_size(source)
    # The end comes first: that is where data is appended to a sorted array.
    at, following = size - batch - 1, 0
    while True:
        left = simd.reversed_if(simd.load(source, at), descending)
        if not simd.all_of(
            simd.at_most(left, simd.reversed_if(simd.load(source, at + 1), descending))
        ):
            return False
        if following + batch >= size:
            return True
        at = following
        following += batch
