"""Entry points that find the values at given ranks."""

import math
from typing import Any

import numpy as np

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import data_of, has_nans, on_stack, shift, solve
from yielory.kernels.native.passes import NO_MEMORY, OVERRUN, SAW_NAN, WATCH, count_present


@inner
def checked(status: int) -> int:
    if status == NO_MEMORY:
        raise MemoryError("There is not enough memory for the selection's scratch space.")
    if status == OVERRUN:
        raise AssertionError("A selection wrote past its scratch space. Please report this bug.")
    return status


def one_value(values: Any, rank: int, engine: int, plan: int) -> Element:
    source = data_of(values)
    out = on_stack(source, 2)
    checked(solve(engine, plan, source, values.size, rank, rank, out, 0))
    return out[0]


def one_quantile(values: Any, q: float, mean: bool, skip_nan: bool, engine: int, plan: int) -> float:
    """`quantiles.interpolate` for a single linear quantile, at a tenth of the cost."""
    source = data_of(values)
    out = on_stack(source, 2)
    present = count_present(source, values.size) if skip_nan and has_nans(source) else values.size
    if present == 0:
        return np.nan
    position = (present - 1) * q
    first = int(position)
    weight = position - first
    last = first + (weight > 0)
    status = solve(engine, plan, source, values.size, first, last, out, 0 if skip_nan else WATCH)
    if checked(status) == SAW_NAN:
        return np.nan
    low, high = np.float64(out[0]), np.float64(out[last - first])
    if low == high:
        return low
    if mean:
        result = (low + high) / 2
    else:
        result = low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)
    return result if math.isfinite(result) else low * (1 - weight) + high * weight  # type: ignore[no-any-return]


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
