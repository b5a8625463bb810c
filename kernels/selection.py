"""Elements by rank: `select`, `argselect` and `topk`."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from yielory.kernels.arrays import (
    Array,
    Axis,
    Rows,
    as_array,
    as_axes,
    as_count,
    as_original,
    as_ranks,
)
from yielory.kernels.errors import DTypeError
from yielory.kernels.plan import Plan
from yielory.kernels.ranking import past_nat, sorting_is_cheaper, values_at
from yielory.kernels.runtime import COMPILED_TYPES, check, library, plan_for

# For each dtype seen: entry point, engine, learned plan, and a NumPy 1. Multiplying by that is the
# quickest way to make a NumPy scalar.
_shortcuts: dict[Any, tuple[Any, int, int, Any]] = {}


def select(
    a: ArrayLike,
    k: ArrayLike,
    axis: Axis = None,
    algorithm: str | Plan = "learned",
    keepdims: bool = False,
) -> Any:
    """The value that sorting would put at index `k`. NaN and NaT sort last.

    `k` may be negative, or a sequence, whose shape then leads the result's. `algorithm` may name
    one action: "bracket", "quickselect", "heap" or "deterministic".

    >>> int(select([30, 10, 20], 1))
    20
    """
    if type(a) is ndarray and type(k) is int and axis is None and a.ndim == 1 and not keepdims:
        try:
            entry, engine, plan, one = _shortcuts[a.dtype]
            if algorithm != "learned":
                plan = plan_for(algorithm).address
            value = entry(a, k, engine, plan)
            if value is not None:
                return one * value
        except KeyError:
            if a.dtype in COMPILED_TYPES:
                compiled, plan = library(a.dtype), plan_for("learned").address
                _shortcuts[a.dtype] = compiled.select_one, compiled.engine, plan, a.dtype.type(1)
                return select(a, k, None, algorithm)
        except OverflowError:
            pass  # the general path has words for it
    rows = Rows(as_array(a), axis)
    ranks = as_ranks(k, rows.length)
    values = values_at(rows, past_nat(rows, ranks.reshape(1, -1)), algorithm)
    return rows.arrange(as_original(values, rows.dtype), ranks.shape, keepdims)


def argselect(
    a: ArrayLike,
    k: ArrayLike,
    axis: Axis = None,
    algorithm: str | Plan = "learned",
    keepdims: bool = False,
) -> Any:
    """The index of the value that `select` returns: `np.argsort(a, axis, stable=True)` at `k`."""
    rows = Rows(as_array(a), axis, indexed=True)
    asked = as_ranks(k, rows.length)
    ranks, plan = past_nat(rows, asked.reshape(1, -1)), plan_for(algorithm)
    table = rows.block[:, :, 0]
    if sorting_is_cheaper(rows, asked.size // 4):  # a stable argsort is that much slower
        places = np.take_along_axis(table.argsort(kind="stable"), ranks, axis=1).T
    else:
        places = np.empty((asked.size, rows.count), np.int64)
        library(table.dtype).place_rows(table, ranks, values_at(rows, ranks, plan), places)
    return rows.arrange(places, asked.shape, keepdims)


def topk(
    a: ArrayLike,
    k: int,
    largest: bool = True,
    axis: int | None = None,
    algorithm: str | Plan = "learned",
) -> tuple[Array, Array]:
    """The `k` largest or smallest values and their indices, best first. NaN and NaT are worst.

    Where equal values straddle the cut, the earliest are taken. Without an axis, indices are into
    the flattened array.

    >>> topk([3, 9, 4, 7], 2)
    (array([9, 7]), array([1, 3]))
    """
    plan = plan_for(algorithm)
    plain = type(a) is ndarray and a.ndim == 1 and a.dtype in COMPILED_TYPES and a.flags.carray
    array: Array = a if plain else as_array(a)  # type: ignore[assignment]
    if axis is None and plain and array.size:
        places, keys = _best(array, array.size, as_count(k, array.size), largest, plan)
        places = places[keys.argsort()]
        return array[places], places

    axes = as_axes(axis, array.ndim)
    if axis is not None and len(axes) != 1:
        raise DTypeError(f"topk takes one axis, not {axis!r}")
    rows = Rows(array, axis, indexed=True)
    count, numbers = as_count(k, rows.length), rows.block.ravel()
    if rows.dtype.kind in "mM" and not largest:
        numbers = numbers - 1  # NaT wraps round to the greatest
    if numbers.dtype in COMPILED_TYPES:
        places, keys = _best(numbers, rows.length, count, largest, plan)
        order = keys.reshape(rows.count, count).argsort()
        places = np.take_along_axis(places.reshape(order.shape), order, axis=1)
    else:
        keys = (-numbers if largest else numbers).reshape(rows.count, rows.length)
        places = keys.argsort(kind="stable")[:, :count]
    values = as_original(np.take_along_axis(rows.block[:, :, 0], places, axis=1), rows.dtype)
    shape, to = (*rows.kept_shape, count), 0 if axis is None else axes[0]
    return np.moveaxis(values.reshape(shape), -1, to), np.moveaxis(places.reshape(shape), -1, to)


def _best(flat: Array, length: int, count: int, largest: bool, plan: Plan) -> tuple[Array, Array]:
    total = flat.size // length * count
    places, keys = np.zeros(total, np.int64), np.empty(total, flat.dtype)
    if total:
        compiled = library(flat.dtype)
        flag, engine = bool(largest), compiled.engine
        check(compiled.best_rows(flat, length, count, flag, places, keys, engine, plan.address))
    return places, keys
