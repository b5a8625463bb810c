"""What Python calls: the values at given ranks, their indices, and many brackets in one pass.

Among equal values, the one with the lower index comes first.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from yielory.kernels.native import simd
from yielory.kernels.native.actions import draw_sample
from yielory.kernels.native.compiler import Element, Pointer, jitable
from yielory.kernels.native.objects import (
    acquire_gil,
    array_data,
    engine_and_kind,
    integer,
    none,
    rank_of,
    real,
    release_gil,
    scalar,
)
from yielory.kernels.native.passes import (
    DONE,
    NO_MEMORY,
    OVERRUN,
    SAW_NAN,
    SPARSE,
    STOP_AT_NAN,
    TIES,
    count_below,
    count_present,
    filter_range,
)
from yielory.kernels.native.scalars import (
    data_of,
    has_nans,
    lesser,
    on_stack,
    run_engine,
    shift,
    type_max,
    type_min,
    width,
)

# Flags of `quantile_of`.
MEAN, SKIP_NAN = 1, 2

_BLOCK_BYTES = 1 << 14  # stays in the first-level cache while every bracket reads it


@register_jitable(_nrt=False)  # type: ignore[untyped-decorator]
def checked(status: int) -> int:
    if status == NO_MEMORY:
        raise MemoryError("There is not enough memory for the selection's scratch space.")
    if status == OVERRUN:
        raise AssertionError("A selection wrote past its scratch space. Please report this bug.")
    return status


@jitable
def value_at(engine: int, plan: int, source: Pointer, size: int, rank: int) -> tuple[int, Element]:
    """How the selection ended, and the value at a rank."""
    out = on_stack(source, 2)
    status = run_engine(engine, plan, source, size, rank, rank, out, 0)
    return status, out[0]


@jitable
def quantile_of(
    engine: int, plan: int, source: Pointer, size: int, q: float, flags: int
) -> tuple[int, float]:
    """How the selection ended, and one linear quantile."""
    out = on_stack(source, 2)
    present, nan_flag = size, STOP_AT_NAN
    while present > 0:
        first, weight = locate(present, q)
        last = first + (weight > 0)
        status = run_engine(engine, plan, source, size, first, last, out, nan_flag)
        if status != SAW_NAN:
            low, high = np.float64(out[0]), np.float64(out[last - first])
            return status, interpolate(low, high, weight, flags & MEAN != 0)
        present, nan_flag = count_present(source, size) if flags & SKIP_NAN else 0, 0
    return DONE, np.nan


@jitable
def locate(count: int, q: float) -> tuple[int, float]:
    """The rank at or below a linear quantile, and the weight of the next."""
    position = (count - 1) * q
    rank = math.floor(position)
    return rank, position - rank


@jitable
def interpolate(low: float, high: float, weight: float, mean: bool) -> float:
    """`quantiles.interpolate` for a single value."""
    if mean:
        result = (low + high) / 2
    else:
        result = low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)
    if math.isfinite(result):
        return result
    return low if low == high else low * (1 - weight) + high * weight


# The three functions on one array are built-ins. Each gives None where `array_data` declines, the
# input is unusable or the selection fails: the caller's general route then takes over.


def one_value(own: Pointer, arguments: Pointer, count: int) -> Any:
    """(array, k, plan): the value at a rank."""
    return _at_rank(own, arguments, _value)


def one_index(own: Pointer, arguments: Pointer, count: int) -> Any:
    """As `one_value`, but the element's place in memory."""
    return _at_rank(own, arguments, _index)


@jitable
def _at_rank(own: Pointer, arguments: Pointer, result_of: Callable[..., Any]) -> Any:
    (engine, kind), (source, size) = engine_and_kind(own), array_data(arguments[0], own)
    rank, plan = rank_of(arguments[1], size), integer(arguments[2])
    if rank < 0:
        return none()
    thread = release_gil(size)
    status, value = value_at(engine, plan, source, size, rank)
    result = result_of(source, size, value, rank)
    acquire_gil(thread)
    return scalar(kind, result) if status == DONE else none()


@jitable
def _value(source: Pointer, size: int, value: Element, rank: int) -> Element:
    return value


def one_quantile(own: Pointer, arguments: Pointer, count: int) -> Any:
    """(array, q, flags, plan): one linear quantile."""
    (engine, kind), (source, size) = engine_and_kind(own), array_data(arguments[0], own)
    q, flags, plan = real(arguments[1]), integer(arguments[2]), integer(arguments[3])
    thread = release_gil(size)
    status, result = quantile_of(engine, plan, source, size, q, flags)
    acquire_gil(thread)
    if size == 0 or status != DONE:
        return none()
    if has_nans(source) and width(source) == 4:
        return scalar(kind, np.float32(result))
    return scalar(kind, result)


@jitable
def fill_nan(out: Pointer, count: int) -> None:
    at = 0
    while has_nans(out) and at < count:
        out[at] = np.nan
        at += 1


def row_values(rows: Any, ranks: Any, found: Any, flags: int, engine: int, plan: int) -> None:
    """Each row's values at its own row of `ranks`, or at the only one."""
    size, count = rows.shape[1], ranks.shape[1]
    for row in range(rows.shape[0]):
        source, out = shift(data_of(rows), row * size), shift(data_of(found), row * count)
        wanted = shift(data_of(ranks), row * count if ranks.shape[0] > 1 else 0)
        at, nan_flag = 0, flags
        while at < count:
            first = last = wanted[at]
            if at > 0 and first == wanted[at - 1]:
                out[at] = out[at - 1]
            else:
                if at + 1 < count and wanted[at + 1] == first + 1:
                    last += 1
                status = run_engine(
                    engine, plan, source, size, first, last, shift(out, at), nan_flag
                )
                if checked(status) == SAW_NAN:
                    fill_nan(out, count)
                    break
                nan_flag = 0
            at += 1 + last - first


def row_counts(rows: Any, present: Any) -> None:
    """How many elements of each row are not NaN."""
    size = rows.shape[1]
    for row in range(rows.shape[0]):
        present[row] = count_present(shift(data_of(rows), row * size), size)


@jitable
def _index(source: Pointer, size: int, value: Element, rank: int) -> int:
    """The index of the element at `rank`, given its value, which may be NaN."""
    before = count_below(source, size, value) if value == value else count_present(source, size)
    skip = rank - before
    batch, wanted = simd.batch_size(source), simd.splat(value)
    at = 0
    while value == value and at + batch <= size:
        here = simd.count(simd.equal(simd.load(source, at), wanted))
        if here > skip:
            break
        skip -= here
        at += batch
    while at < size - 1:
        if source[at] == value or (value != value and source[at] != source[at]):
            if skip == 0:
                break
            skip -= 1
        at += 1
    return lesser(at, size - 1)  # type: ignore[no-any-return]


def row_indices(rows: Any, ranks: Any, values: Any, found: Any) -> None:
    """Where each row has its `values`, which are those at `ranks`."""
    size = rows.shape[1]
    for row in range(rows.shape[0]):
        source = shift(data_of(rows), row * size)
        for at in range(ranks.size):
            found[row, at] = _index(source, size, values[row, at], ranks[at])


def sample(values: Any, sampled: Any) -> None:
    draw_sample(data_of(values), values.size, data_of(sampled), sampled.size, 0)


def filter_ranges(
    values: Any,
    sampled: Any,
    spans: Any,
    starts: Any,
    flags: int,
    pivots: Any,
    counts: Any,
    kept: Any,
) -> int:
    """`filter_range` between each pair of ranks in a sorted sample, into `kept` at `starts`.

    Fills in each bracket's pivots and four counts. The count kept is -1 if there was no room.
    """
    source, block = data_of(values), _BLOCK_BYTES // width(data_of(values))
    for at in range(0, values.size, block):
        size = lesser(values.size - at, block)
        for bracket in range(spans.shape[0]):
            first, last, held = spans[bracket, 0], spans[bracket, 1], counts[bracket, 2]
            if held < 0:
                continue
            low = pivots[bracket, 0] = sampled[first] if first >= 0 else type_min(source)
            high = pivots[bracket, 1] = sampled[last] if last < sampled.size else type_max(source)
            mode = TIES | flags
            if low == high or (last - first) * simd.batch_size(source) * 4 < sampled.size:
                mode |= SPARSE
            target = shift(data_of(kept), starts[bracket] + held)
            room = starts[bracket + 1] - starts[bracket] - simd.LARGEST_BATCH - held
            status, under, start, added, beyond = filter_range(
                shift(source, at), size, low, high, target, room, mode
            )
            if status == SAW_NAN:
                return status
            counts[bracket, 0] += under
            counts[bracket, 1] += start
            counts[bracket, 2] = held + added if status == DONE else -1
            counts[bracket, 3] += beyond
    return DONE
