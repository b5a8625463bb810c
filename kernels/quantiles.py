"""Medians and quantiles, with NumPy's arguments, methods and result shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from yielory.kernels.inputs import (
    Array,
    Axis,
    as_array,
    as_fractions,
    check_out,
    copy_into,
    is_foreign,
)
from yielory.kernels.methods import DISCRETE, METHODS, places
from yielory.kernels.native.entry_points import MEAN, SKIP_NAN
from yielory.kernels.native.library import ONE_QUANTILE
from yielory.kernels.native.overloads import Overloads
from yielory.kernels.plan import Plan
from yielory.kernels.ranks import values_at
from yielory.kernels.rows import Rows, as_rows, in_blocks
from yielory.kernels.table import PLANS, learned_plan
from yielory.protocol.errors import InputError

_OVERLOADS = Overloads(learned_plan)
_HALF = np.array(0.5)


def _median_function(name: str, doc: str) -> Callable[..., Any]:
    flags = MEAN | SKIP_NAN * name.startswith("nan")

    # Closures, since one more call between the user and the kernel would cost a tenth of the time.
    def function(
        a: ArrayLike,
        axis: Axis = None,
        out: Array | None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
        algorithm: str | Plan = "learned",
    ) -> Any:
        plan = PLANS[algorithm]
        if type(a) is not ndarray:
            if is_foreign(a):
                return getattr(np, name)(a, **_given(axis=axis, out=out, keepdims=keepdims))
            a = as_array(a)
        if axis is None and out is None and not keepdims:
            if (found := ONE_QUANTILE[a.dtype](a, 0.5, flags, plan)) is not None:
                return found
            if not a.flags.forc:
                return function(a.ravel("K"), algorithm=algorithm)
        check_out(out)
        rows = as_rows(a, axis)
        found = _quantiles(rows, _HALF, "linear", flags, plan, weak=True)
        return _shape_result(found, rows, keepdims, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    _OVERLOADS.median(function, flags)
    return function


def _quantile_function(name: str, whole: int, doc: str) -> Callable[..., Any]:
    """`whole` is the `q` that stands for the greatest value."""
    flags = SKIP_NAN * name.startswith("nan")
    # Integer quantiles are ranks to NumPy, and keep the array's dtype. Percentiles never are.
    numbers = (float,) if whole == 1 else (float, int)

    def function(
        a: ArrayLike,
        q: Any,
        axis: Axis = None,
        out: Array | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
        algorithm: str | Plan = "learned",
    ) -> Any:
        plan = PLANS[algorithm]
        if out is not None:
            check_out(out)
        if type(a) is not ndarray or weights is not None:
            # Weights need a full sort, so there is nothing to gain on NumPy.
            if is_foreign(a) or weights is not None:
                a = a if is_foreign(a) else as_array(a)
                weights = None if weights is None else as_array(weights, "weights")
                options = _given(axis=axis, out=out, keepdims=keepdims, weights=weights)
                return getattr(np, name)(a, q, method=method, **options)
            a = as_array(a)
        plain = axis is None and method == "linear" and out is None and not keepdims
        if plain and type(q) in numbers and 0 <= q <= whole:
            if (found := ONE_QUANTILE[a.dtype](a, q / whole, flags, plan)) is not None:
                return found
            if not a.flags.forc:
                return function(a.ravel("K"), q, algorithm=algorithm)
        elif plain and _is_faster_one_by_one(a, q, numbers):
            return np.array([function(a, float(x), algorithm=algorithm) for x in q])
        rows, weak = as_rows(a, axis), type(q) in (int, float)
        found = _quantiles(rows, as_fractions(q, whole), method, flags, plan, weak=weak)
        return _shape_result(found, rows, keepdims, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    _OVERLOADS.quantile(function, flags, whole)
    return function


median = _median_function(
    "median", "As `np.median`, but it never overflows and never modifies `a`."
)
nanmedian = _median_function(
    "nanmedian", "The `median` of the values that are not NaN or NaT; NaN if there are none."
)
quantile = _quantile_function(
    "quantile", 1, "As `np.quantile`, but right at infinities, and it never overflows."
)
nanquantile = _quantile_function(
    "nanquantile", 1, "The `quantile` of the values that are not NaN or NaT."
)
percentile = _quantile_function("percentile", 100, "`quantile`, with `q` from 0 to 100.")
nanpercentile = _quantile_function("nanpercentile", 100, "`nanquantile`, with `q` from 0 to 100.")


def _given(**options: Any) -> dict[str, Any]:
    """Those not at their defaults. Another library's array may not know all of NumPy's options."""
    return {name: x for name, x in options.items() if x is not None and x is not False}


def _is_faster_one_by_one(a: Array, q: Any, numbers: tuple[type, ...]) -> bool:
    """Whether a few quantiles would take less time to find than to set up together."""
    if type(q) is ndarray:
        floats = q.ndim == 1 and q.dtype == np.float64
    else:
        floats = type(q) in (list, tuple) and all(type(x) in numbers for x in q)
    # On narrower floats, one quantile keeps their dtype but several give float64.
    return floats and 0 < len(q) <= 8 and a.size <= 4096 and a.dtype.char in "dlqiIL"


def _quantiles(
    rows: Rows, fractions: Array, method: str, flags: int, plan: int, *, weak: bool
) -> Array:
    """The result, shaped as `fractions` and then one dimension for the rows.

    Fractions are `weak` if they were a Python number, whose dtype yields to the array's.
    """
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    keys, dtype = rows.keys, rows.dtype
    picks = method in DISCRETE or (method == "linear" and fractions.dtype.kind != "f")
    if dtype.kind not in "mM" and not (picks and keys.shape[1]):
        precision = fractions.dtype if fractions.dtype.kind == "f" else np.float64
        dtype = np.result_type(dtype, 0.5 if weak else precision)
    result = np.empty((fractions.size, len(keys)), dtype)

    def fill(block: slice) -> None:
        part = rows._replace(keys=keys[block])
        result[:, block] = _row_quantiles(part, fractions, method, flags, plan).T

    if keys.shape[1]:
        in_blocks(keys, plan, fill)
    else:
        result[:] = "NaT" if dtype.kind in "mM" else np.nan
    return result.reshape(*fractions.shape, len(keys))


def _row_quantiles(rows: Rows, fractions: Array, method: str, flags: int, plan: int) -> Array:
    """A row of results for each row of keys, at least as precise as the result needs."""
    keys, skip_nan, mean = rows.keys, bool(flags & SKIP_NAN), bool(flags & MEAN)
    counts: Any = keys.shape[1]
    if rows.has_nat or (skip_nan and keys.dtype.kind == "f"):
        present = rows.present()
        if (present < counts).any():
            counts = np.maximum(present, 1)[:, None]
    ranks, weights = places(method, counts, fractions)
    found = values_at(keys, ranks, plan, spread_nan=not skip_nan)
    is_time = rows.dtype.kind in "mM"
    result = rows.restore(found) if is_time else found
    if weights is not None:
        between = _interpolate_times if is_time else interpolate
        result = between(result[:, ::2], result[:, 1::2], weights, mean)
    if rows.has_nat and not skip_nan:
        result[present < keys.shape[1]] = "NaT"
    return result


def interpolate(low: Array, high: Array, weights: Array, mean: bool) -> Array:
    """NumPy's own arithmetic where that stays finite, so that results agree to the last bit."""
    wide = np.promote_types(low.dtype, np.float64)
    low, high = low.astype(wide), high.astype(wide)
    with np.errstate(all="ignore"):
        if mean:
            result = (low + high) / 2
        else:
            gap = high - low
            result = np.where(weights < 0.5, low + gap * weights, high - gap * (1 - weights))
        if not (finite := np.isfinite(result)).all():
            careful = np.where(low == high, low, low * (1 - weights) + high * weights)
            result = np.where(finite, result, careful)
    return result  # type: ignore[no-any-return]


def _interpolate_times(low: Array, high: Array, weights: Array, mean: bool) -> Array:
    """In integers, since a float cannot hold a date in nanoseconds. Rounds as NumPy does."""
    start, end = low.view(np.int64), high.view(np.int64)
    gap = (end - start).view(np.uint64)
    if mean:
        result = start + (gap >> 1).view(np.int64)
        result += (result < 0) & (gap & 1 == 1)
    else:
        step = (gap * np.minimum(weights, 1 - weights)).astype(np.uint64).view(np.int64)
        result = np.where(weights < 0.5, start + step, end - step)
    return result.view(low.dtype)


def _shape_result(found: Array, rows: Rows, keepdims: bool, out: Array | None) -> Any:
    result = found.reshape(found.shape[:-1] + (rows.kept_shape if keepdims else rows.shape))
    return result[()] if out is None else copy_into(out, result)
