"""Entry points that find the values at given ranks."""

import math
from typing import Any

import numpy as np

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import (
    data_of,
    has_nans,
    on_stack,
    prefetch,
    shift,
    solve,
    width,
)
from yielory.kernels.native.objects import contents, none, rank_of, scalar, solve_unlocked
from yielory.kernels.native.passes import NO_MEMORY, OVERRUN, SAW_NAN, WATCH, count_present

# Flags of `one_quantile`.
MEAN, SKIP_NAN = 1, 2

_READ_AHEAD = 4096  # bytes


@inner
def checked(status: int) -> int:
    if status == NO_MEMORY:
        raise MemoryError("There is not enough memory for the selection's scratch space.")
    if status == OVERRUN:
        raise AssertionError("A selection wrote past its scratch space. Please report this bug.")
    return status


def one_value(engine: int, kind: Any, like: Element, array: Any, k: Any, plan: int) -> Any:
    """The value at a rank; None if the array is not contiguous or the rank is out of range."""
    source, size = contents(array, like)
    rank = rank_of(k, size)
    if rank < 0:
        return none()
    out = on_stack(source, 2)
    checked(solve_unlocked(engine, plan, source, size, rank, rank, out, 0))
    return scalar(kind, out[0])


def one_quantile(
    engine: int, kind: Any, like: Element, array: Any, q: float, flags: int, plan: int
) -> Any:
    """One linear quantile; None if the array is empty or not contiguous."""
    source, size = contents(array, like)
    if size == 0:
        return none()
    out = on_stack(source, 2)
    present, result = size, np.nan
    while present > 0:
        position = (present - 1) * q
        first = int(position)
        last = first + (position > first)
        watch = WATCH if present == size else 0
        if checked(solve_unlocked(engine, plan, source, size, first, last, out, watch)) != SAW_NAN:
            low, high = np.float64(out[0]), np.float64(out[last - first])
            result = _interpolate(low, high, position - first, flags & MEAN != 0)
            break
        present = count_present(source, size) if flags & SKIP_NAN else 0
    if has_nans(source) and width(source) == 4:
        return scalar(kind, np.float32(result))
    return scalar(kind, result)


@inner
def _interpolate(low: float, high: float, weight: float, mean: bool) -> float:
    """`quantiles.interpolate` for a single value."""
    if low == high:
        return low
    if mean:
        result = (low + high) / 2
    else:
        result = low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)
    return result if math.isfinite(result) else low * (1 - weight) + high * weight


@inner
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
        if row + 1 < rows.shape[0]:  # samples jump about, which defeats the processor's read-ahead
            for ahead in range(0, min(size, _READ_AHEAD // width(source)), 64 // width(source)):
                prefetch(shift(source, size + ahead))
        at, watch = 0, flags
        while at < count:
            first = last = wanted[at]
            if at > 0 and first == wanted[at - 1]:
                out[at] = out[at - 1]
            else:
                if at + 1 < count and wanted[at + 1] == first + 1:
                    last += 1
                status = solve(engine, plan, source, size, first, last, shift(out, at), watch)
                if checked(status) == SAW_NAN:
                    fill_nan(out, count)
                    break
                watch = 0
            at += 1 + last - first


def row_counts(rows: Any, present: Any) -> None:
    """How many elements of each row are not NaN."""
    size = rows.shape[1]
    for row in range(rows.shape[0]):
        present[row] = count_present(shift(data_of(rows), row * size), size)
