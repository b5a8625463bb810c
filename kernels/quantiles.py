"""`median`, `quantile` and their NaN-skipping forms, with NumPy's shapes and types."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from yielory.kernels.arrays import Array, Axis, Rows, as_array, as_original, as_quantiles
from yielory.kernels.interpolation import LINEAR, LOWER, MEDIAN, METHODS, blend
from yielory.kernels.plan import Plan
from yielory.kernels.ranking import count_present, values_at
from yielory.kernels.runtime import COMPILED_TYPES, library, plan_for
from yielory.protocol.errors import InputError

_FLOAT64 = np.dtype(np.float64)

# As in `selection`: entry point, engine, learned plan, and 1 in the result's type.
_shortcuts: dict[Any, tuple[Any, int, int, Any]] = {}


def median(
    a: ArrayLike,
    axis: Axis = None,
    keepdims: bool = False,
    out: Array | None = None,
    overwrite_input: bool = False,
    algorithm: str | Plan = "learned",
) -> Any:
    """Like `np.median`. The input is never changed, whatever `overwrite_input` says.

    >>> float(median([1.7e308, 1.7e308]))
    1.7e+308
    """
    return _reduce(a, 0.5, axis, MEDIAN, keepdims, out, algorithm, False)


def nanmedian(
    a: ArrayLike,
    axis: Axis = None,
    keepdims: bool = False,
    out: Array | None = None,
    overwrite_input: bool = False,
    algorithm: str | Plan = "learned",
) -> Any:
    """The median of what is not NaN or NaT. A row with nothing else gives NaN or NaT."""
    return _reduce(a, 0.5, axis, MEDIAN, keepdims, out, algorithm, True)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    method: str = "linear",
    keepdims: bool = False,
    out: Array | None = None,
    overwrite_input: bool = False,
    algorithm: str | Plan = "learned",
) -> Any:
    """Like `np.quantile`, with any of its methods. The input is never changed.

    >>> quantile([1, 2, 3, 4], [0.25, 0.5])
    array([1.75, 2.5 ])
    """
    code = LINEAR if method == "linear" else _method_code(method)
    return _reduce(a, q, axis, code, keepdims, out, algorithm, False)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    method: str = "linear",
    keepdims: bool = False,
    out: Array | None = None,
    overwrite_input: bool = False,
    algorithm: str | Plan = "learned",
) -> Any:
    """Quantiles of what is not NaN or NaT. A row with nothing else gives NaN or NaT."""
    return _reduce(a, q, axis, _method_code(method), keepdims, out, algorithm, True)


def _method_code(method: str) -> int:
    try:
        return METHODS[method]
    except (KeyError, TypeError):
        raise InputError(f"unknown method {method!r}: use one of {', '.join(METHODS)}") from None


def _reduce(
    a: Any,
    q: Any,
    axis: Axis,
    method: int,
    keepdims: bool,
    out: Array | None,
    algorithm: str | Plan,
    skip: bool,
) -> Any:
    if type(a) is not ndarray:
        a = as_array(a)
    if axis is None and type(q) is float and method < LOWER and out is None and not keepdims:
        shortcut = _shortcuts.get(a.dtype) or _add_shortcut(a.dtype)
        if shortcut:
            entry, engine, plan, one = shortcut
            if algorithm != "learned":
                plan = plan_for(algorithm).address
            value = entry(a if a.ndim == 1 else a.ravel("K"), q, method, skip, engine, plan)
            if value is not None:
                return one * value

    rows, qs = Rows(as_array(a), axis), as_quantiles(q)
    results = _row_quantiles(rows, q, qs, method, algorithm, skip)
    result = rows.arrange(results, qs.shape, keepdims)
    if out is None:
        return result
    if not isinstance(out, ndarray) or out.shape != result.shape:
        raise InputError(f"out must be an array of shape {result.shape}")
    np.copyto(out, result)
    return out


def _add_shortcut(dtype: np.dtype[Any]) -> tuple[Any, int, int, Any] | None:
    if dtype in COMPILED_TYPES:
        compiled, one = library(dtype), (dtype if dtype.kind == "f" else _FLOAT64).type(1)
        _shortcuts[dtype] = compiled.quantile_one, compiled.engine, plan_for("learned").address, one
    return _shortcuts.get(dtype)


def _row_quantiles(
    rows: Rows, q: Any, qs: Array, method: int, algorithm: str | Plan, skip: bool
) -> Array:
    kind = rows.dtype.kind
    counted = kind in "mM" or (skip and kind == "f")
    sizes = count_present(rows) if counted else np.array([rows.length], np.int64)
    ranks, weights = np.empty((len(sizes), 2 * qs.size), np.int64), np.empty((len(sizes), qs.size))
    library(_FLOAT64).locate_all(sizes, qs.astype(np.float64).ravel(), method, ranks, weights)
    if kind in "mM":
        # NaT is the least integer: step over them, or point at one if the row is to give NaT.
        usable = sizes > 0 if skip else sizes == rows.length
        ranks = (ranks + (rows.length - sizes)[:, None]) * usable[:, None]
    values = values_at(rows, ranks, algorithm, paired=True, watch=not counted)

    if method >= LOWER or (method == LINEAR and qs.dtype.kind != "f"):
        return as_original(values[::2].copy(), rows.dtype)
    if kind in "mM":
        return _blend_times(values[::2], values[1::2], weights.T, method).view(rows.dtype)
    if values.dtype in COMPILED_TYPES:
        results = np.empty((qs.size, rows.count))
        library(values.dtype).blend_all(values, weights, method, results)
    else:
        with np.errstate(all="ignore"):
            each = np.vectorize(blend, otypes=[values.dtype], excluded={3})
            results = each(values[::2], values[1::2], weights.T, method)
    fraction = 0.5 if type(q) in (int, float) else qs.dtype if qs.dtype.kind == "f" else _FLOAT64
    return results.astype(np.result_type(rows.dtype, fraction), copy=False)


def _blend_times(low: Array, high: Array, weights: Array, method: int) -> Array:
    """In whole ticks, since a float cannot hold a date to the nanosecond. Rounds as NumPy does."""
    gap = (high - low).view(np.uint64)
    if method == MEDIAN:
        middle = low + (gap >> 1).view(np.int64)
        return np.asarray(middle + ((gap & 1 == 1) & (middle < 0)))
    step = (gap * np.minimum(weights, 1 - weights)).astype(np.uint64).view(np.int64)
    return np.where(weights < 0.5, low + step, high - step)
