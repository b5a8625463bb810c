"""Elements by rank: their values, their indices, and the best few."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from yielory.kernels.inputs import Array, Axis, as_array
from yielory.kernels.native.entry_points import ORDERED_UP_TO
from yielory.kernels.native.library import KERNELS, ONE_INDEX, ONE_VALUE
from yielory.kernels.plan import Plan
from yielory.kernels.ranks import values_at
from yielory.kernels.rows import Rows, as_rows
from yielory.kernels.table import PLANS
from yielory.protocol.errors import InputError

_INDEX = np.dtype(np.int64)
_MOST_SEARCHES = 64  # beyond this many ranks, one sort of the indices is quicker


def select(a: ArrayLike, k: ArrayLike, axis: Axis = None, algorithm: str | Plan = "learned") -> Any:
    """The value that would be at index `k` if `a` were sorted, NaN last.

    `k` may be negative, or a sequence, whose dimensions then lead the result's as in `quantile`.
    `algorithm` is "learned", or one action to take throughout, such as "heap" or "deterministic".

    >>> select([30, 10, 20], -1)
    np.int64(30)
    """
    if axis is None and (type(k) is int or type(k) is np.int64):
        a = a if type(a) is ndarray else as_array(a)
        found = ONE_VALUE[a.dtype](a, k, PLANS[algorithm])
        if found is not None:
            return found
        if not a.flags.forc:
            return select(a.ravel("K"), k, None, algorithm)
    rows = as_rows(a, axis)
    ranks = _ranks(k, rows)
    found = values_at(rows.keys, ranks.reshape(1, -1), PLANS[algorithm])
    return rows.restore(found).T.reshape(ranks.shape + rows.shape)[()]


def argselect(
    a: ArrayLike, k: ArrayLike, axis: Axis = None, algorithm: str | Plan = "learned"
) -> Any:
    """The index of the element that `select` gives: `np.argsort(a, axis, kind="stable")[k]`.

    With no `axis` it indexes the flattened array.
    """
    if axis is None and type(a) is ndarray and (type(k) is int or type(k) is np.int64):
        found = ONE_INDEX[a.dtype](a.ravel(), k, PLANS[algorithm])
        if found is not None:
            return found
    rows = as_rows(a, axis, in_order=True)
    ranks = _ranks(k, rows)
    keys, flat, plan = np.ascontiguousarray(rows.keys), ranks.ravel(), PLANS[algorithm]
    if keys.dtype in KERNELS and flat.size <= _MOST_SEARCHES:
        found = np.empty((len(keys), flat.size), np.int64)
        KERNELS[keys.dtype].row_indices(keys, flat, values_at(keys, flat[None], plan), found)
    else:
        found = _stable_order(keys).take(flat, 1)
    return found.T.reshape(ranks.shape + rows.shape)[()]


def topk(
    a: ArrayLike,
    k: int,
    largest: bool = True,
    axis: int | None = None,
    algorithm: str | Plan = "learned",
) -> tuple[Array, Array]:
    """The `k` largest or smallest values and their indices, best first. NaN is worst either way.

    Of equal values the earlier comes first. With no `axis`, indices are into the flattened array;
    with one, the results have length `k` along it.

    >>> topk([30, 10, 20], 2)
    (array([30, 20]), array([0, 2]))
    """
    plan = PLANS[algorithm]
    if type(a) is ndarray and axis is None and a.dtype in KERNELS:
        return _topk_rows(a.ravel(), a.size, k, largest, plan)
    if axis is not None and not isinstance(axis, int | np.integer):
        raise InputError(f"axis must be one integer, not {axis!r}")
    rows = as_rows(a, axis, in_order=True)
    if rows.has_nat and largest:
        rows = rows._replace(keys=rows.keys + 1, has_nat=False)  # NaT is the least integer
    values, indices = _topk_rows(rows.keys.ravel(), rows.keys.shape[1], k, largest, plan)
    shape = (*rows.shape, k)
    values, indices = rows.restore(values).reshape(shape), indices.reshape(shape)
    if axis is None:
        return values, indices
    return np.moveaxis(values, -1, axis), np.moveaxis(indices, -1, axis)


def _topk_rows(keys: Array, size: int, k: int, largest: bool, plan: int) -> tuple[Array, Array]:
    """The best of each run of `size` keys, end to end."""
    if type(k) is not int:
        if not isinstance(k, np.integer):
            raise InputError(f"k must be an integer, not {k!r}")
        k = int(k)
    if not 0 <= k <= size:
        raise InputError(
            f"k={k} is out of range for {size} values" if size else "the array is empty"
        )
    dtype, count = keys.dtype, k and len(keys) // size
    values, indices = np.empty(count * k, dtype), np.empty(count * k, _INDEX)
    if count == 0:
        return values, indices
    if kernel := KERNELS.get(dtype):
        kernel.row_topk(keys, size, k, largest, values, indices, kernel.engine, plan)
        if k <= ORDERED_UP_TO:
            return values, indices
    else:
        values, indices = keys, np.tile(np.arange(size), count)
    reverse = np.negative if dtype.kind == "f" else np.invert
    order = _stable_order((reverse(values) if largest else values).reshape(count, -1))
    chosen = _flattened(order)[:, :k].ravel()
    return values.take(chosen), indices.take(chosen)


def _flattened(order: Array) -> Array:
    """Indices within each row, as indices into all the rows."""
    count, size = order.shape
    return order if count == 1 else order + size * np.arange(count)[:, None]


def _stable_order(keys: Array) -> Array:
    """A stable argsort of each row, made from NumPy's much faster unstable one."""
    order = keys.argsort()
    ordered = keys.take(_flattened(order))
    rises = ordered[:, 1:] > ordered[:, :-1]
    if rises.all():
        return order
    rises |= (ordered[:, 1:] != ordered[:, 1:]) & (ordered[:, :-1] == ordered[:, :-1])
    # Number the runs of equal keys, and sort the indices within each.
    runs = np.zeros_like(order)
    np.cumsum(rises, axis=1, out=runs[:, 1:])
    runs *= keys.shape[1]
    return np.sort(runs + order) - runs


def _ranks(k: ArrayLike, rows: Rows) -> Array:
    size = rows.keys.shape[1]
    ranks = as_array(k, "k")
    if ranks.size == 0:
        return ranks.astype(np.int64)
    if ranks.dtype.kind not in "iu" and type(k) is not int:
        raise InputError(f"k must be an integer or integers, not {ranks.dtype}")
    for rank in ranks.ravel().tolist() if ranks.size < 32 else (int(ranks.min()), int(ranks.max())):
        if not -size <= rank < size:
            raise InputError(f"k={rank} is out of range for {size} values")
    return np.asarray(ranks.astype(np.int64) % size)
