"""Medians and quantiles, with NumPy's arguments, methods and result shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from yielory.kernels.inputs import Array, Axis, as_array, copy_into
from yielory.kernels.native.entry_points import MEAN, SKIP_NAN
from yielory.kernels.native.library import ONE_QUANTILE
from yielory.kernels.plan import Plan
from yielory.kernels.ranks import values_at
from yielory.kernels.rows import Rows, as_rows
from yielory.kernels.table import PLANS
from yielory.protocol.errors import InputError

Position = Callable[[Any, Array], Any]  # from a count and quantiles to fractional ranks


def _plotting_position(alpha: float, beta: float) -> Position:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


# Hyndman and Fan's nine definitions (1996), and NumPy's four variants of the linear one.
_DISCRETE: dict[str, Position] = {
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
}
METHODS: dict[str, Position] = {
    "linear": lambda n, q: (n - 1) * q,
    "averaged_inverted_cdf": lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q - 1) + 1) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    **_DISCRETE,
}


def _median_function(name: str, skip_nan: bool, doc: str) -> Callable[..., Any]:
    flags = MEAN | SKIP_NAN * skip_nan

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
        if axis is None and out is None and not keepdims:
            a = a if type(a) is ndarray else as_array(a)
            if (found := ONE_QUANTILE[a.dtype](a, 0.5, flags, plan)) is not None:
                return found
            if not a.flags.forc:
                return function(a.ravel("K"), algorithm=algorithm)
        rows = as_rows(a, axis)
        found = _quantiles(rows, 0.5, "linear", skip_nan, plan, mean=True)
        return _shape_result(found, rows, keepdims, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _quantile_function(name: str, skip_nan: bool, doc: str) -> Callable[..., Any]:
    flags = SKIP_NAN * skip_nan

    def function(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axis = None,
        method: str = "linear",
        *,
        out: Array | None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
        weights: ArrayLike | None = None,
        algorithm: str | Plan = "learned",
    ) -> Any:
        plan = PLANS[algorithm]
        if weights is not None:  # needs a full sort, so there is nothing to gain on NumPy
            weighted: Any = np.nanquantile if skip_nan else np.quantile
            options = {"method": method, "keepdims": keepdims, "out": out}
            return weighted(as_array(a), q, axis, weights=as_array(weights, "weights"), **options)
        plain = axis is None and method == "linear" and out is None and not keepdims
        if plain and type(q) is float and 0.0 <= q <= 1.0:
            a = a if type(a) is ndarray else as_array(a)
            if (found := ONE_QUANTILE[a.dtype](a, q, flags, plan)) is not None:
                return found
            if not a.flags.forc:
                return function(a.ravel("K"), q, algorithm=algorithm)
        elif plain and type(a) is ndarray and _is_faster_one_by_one(a, q):
            return np.array([function(a, float(x), algorithm=algorithm) for x in q])  # type: ignore[union-attr,arg-type]
        rows = as_rows(a, axis)
        return _shape_result(_quantiles(rows, q, method, skip_nan, plan), rows, keepdims, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


median = _median_function(
    "median", False, "As `np.median`, but it never overflows and never modifies `a`."
)
nanmedian = _median_function(
    "nanmedian", True, "The `median` of the values that are not NaN or NaT; NaN if there are none."
)
quantile = _quantile_function(
    "quantile", False, "As `np.quantile`, but right at infinities, and it never overflows."
)
nanquantile = _quantile_function(
    "nanquantile", True, "The `quantile` of the values that are not NaN or NaT."
)


def _is_faster_one_by_one(a: Array, q: Any) -> bool:
    """Whether a few quantiles would take less time to find than to set up together."""
    if type(q) is ndarray:
        floats = q.ndim == 1 and q.dtype == np.float64
    else:
        floats = type(q) in (list, tuple) and all(type(x) is float for x in q)
    # On narrower floats, one quantile keeps their dtype but several give float64.
    return floats and 0 < len(q) <= 8 and a.size <= 4096 and a.dtype.char in "dlqiIL"


def _quantiles(
    rows: Rows, q: ArrayLike, method: str, skip_nan: bool, plan: int, mean: bool = False
) -> Array:
    """The result, shaped as `q` and then one dimension for the rows."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    given = as_array(q, "q")
    if given.dtype.kind not in "biuf":
        raise InputError(f"q must be real numbers, not {given.dtype}")
    fractions = given.astype(np.float64).reshape(1, -1)
    if not (valid := (fractions >= 0) & (fractions <= 1)).all():
        raise InputError(f"q must be in the range [0, 1], not {fractions[~valid][0]}")

    keys = rows.keys
    counts: Any = keys.shape[1]
    if rows.has_nat or (skip_nan and keys.dtype.kind == "f"):
        present = rows.present()
        if (present < counts).any():
            counts = np.maximum(present, 1)[:, None]
    positions = np.minimum(np.maximum(METHODS[method](counts, fractions), 0), counts - 1)
    ranks = positions.astype(np.int64)
    weights = positions - ranks
    if weights.any():
        pairs = ranks.repeat(2, axis=1)
        pairs[:, 1::2] += weights > 0
        found = values_at(keys, pairs, plan, spread_nan=not skip_nan)
        low, high = found[:, ::2], found[:, 1::2]
    else:
        low = high = values_at(keys, ranks, plan, spread_nan=not skip_nan)

    if rows.dtype.kind in "mM":
        result = _interpolate_times(rows.restore(low), rows.restore(high), weights, mean)
        if rows.has_nat and not skip_nan:
            result[present < keys.shape[1]] = "NaT"
    elif method in _DISCRETE or (method == "linear" and given.dtype.kind != "f"):
        result = rows.restore(low)
    else:
        dtype = rows.dtype if rows.dtype.kind == "f" else np.dtype(np.float64)
        if type(q) not in (int, float):
            dtype = np.result_type(dtype, given.dtype)
        result = (low if low is high else interpolate(low, high, weights, mean)).astype(dtype)
    return result.T.reshape(*given.shape, len(keys))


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
