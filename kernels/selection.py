"""Elements by rank: their values, their indices, and the best few."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from yielory.kernels.inputs import Array, Axis, as_array, as_integer
from yielory.kernels.native.library import KERNELS, ONE_INDEX, ONE_VALUE
from yielory.kernels.native.overloads import Overloads
from yielory.kernels.native.topk import ORDERED_UP_TO
from yielory.kernels.plan import Plan
from yielory.kernels.ranks import extremes, values_at
from yielory.kernels.rows import Rows, as_rows, in_blocks
from yielory.kernels.sorting import stable_sort, take_from_rows
from yielory.kernels.table import PLANS, learned_plan
from yielory.protocol.errors import InputError

_INDEX = np.dtype(np.int64)
_MOST_SEARCHES = 64  # beyond this many ranks, one sort of the indices is quicker
_SORTED_SHARE = 0.7  # to keep more of a row than this, sorting all of it is quicker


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
    return _select_rows(as_rows(a, axis), k, PLANS[algorithm])


Overloads(learned_plan).select(select)


def _select_rows(rows: Rows, k: ArrayLike, plan: int) -> Any:
    keys, ranks = rows.keys, _ranks(k, rows)
    found = np.empty((len(keys), ranks.size), keys.dtype)

    def fill(block: slice) -> None:
        found[block] = values_at(keys[block], ranks.reshape(1, -1), plan)

    in_blocks(keys, plan, fill)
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
    return _argselect_rows(as_rows(a, axis, in_order=True), k, PLANS[algorithm])


def _argselect_rows(rows: Rows, k: ArrayLike, plan: int) -> Any:
    ranks = _ranks(k, rows)
    flat, found = ranks.ravel(), np.empty((len(rows.keys), ranks.size), np.int64)

    def fill(block: slice) -> None:
        keys = np.ascontiguousarray(rows.keys[block])
        if keys.dtype in KERNELS and flat.size <= _MOST_SEARCHES:
            values = values_at(keys, flat[None], plan)
            KERNELS[keys.dtype].row_indices(keys, flat, values, found[block])
        else:
            found[block] = stable_sort(keys)[1].take(flat, 1)

    if found.size:
        in_blocks(rows.keys, plan, fill)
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
        return _best(a.ravel(), a.size, _count(k, a.size), largest, plan)
    axis = None if axis is None else as_integer(axis, "axis")
    values, indices = _topk_rows(as_rows(a, axis, in_order=True), k, largest, plan)
    if axis is None:
        return values, indices
    return np.moveaxis(values, -1, axis), np.moveaxis(indices, -1, axis)


def _topk_rows(rows: Rows, k: int, largest: bool, plan: int) -> tuple[Array, Array]:
    if rows.has_nat and largest:
        rows = rows._replace(keys=rows.keys + 1, has_nat=False)  # NaT is the least integer
    keys, (count, size) = rows.keys, rows.keys.shape
    k = _count(k, size)
    values, indices = np.empty(count * k, keys.dtype), np.empty(count * k, _INDEX)

    def fill(block: slice) -> None:
        part = slice(block.start * k, block.stop * k)
        values[part], indices[part] = _best(keys[block].ravel(), size, k, largest, plan)

    in_blocks(keys, plan, fill)
    return rows.restore(values).reshape(*rows.shape, k), indices.reshape(*rows.shape, k)


def _best(keys: Array, size: int, k: int, largest: bool, plan: int) -> tuple[Array, Array]:
    """The best of each run of `size` keys, end to end."""
    dtype, count = keys.dtype, k and len(keys) // size
    values, indices = np.empty(count * k, dtype), np.empty(count * k, _INDEX)
    if count == 0:
        return values, indices
    kernel = KERNELS.get(dtype)
    if kernel is None or k > max(ORDERED_UP_TO, _SORTED_SHARE * size):
        ordered, order = stable_sort(keys.reshape(count, size), largest)
        return ordered[:, :k].flatten(), order[:, :k].flatten()
    kernel.row_topk(keys, size, k, largest, values, indices, kernel.engine, plan)
    if k <= ORDERED_UP_TO:
        return values, indices
    ordered, order = stable_sort(values.reshape(count, k), largest)
    return ordered.ravel(), take_from_rows(indices.reshape(count, k), order).ravel()


def _count(k: int, size: int) -> int:
    k = k if type(k) is int else as_integer(k, "k")
    if not 0 <= k <= size:
        raise _out_of_range(k, size)
    return k


def _out_of_range(k: int, size: int) -> InputError:
    return InputError(f"k={k} is out of range for {size} values" if size else "the array is empty")


def _ranks(k: ArrayLike, rows: Rows) -> Array:
    size = rows.keys.shape[1]
    ranks = as_array(k, "k")
    if ranks.size == 0:
        return ranks.astype(np.int64)
    if ranks.dtype.kind not in "iu" and type(k) is not int:
        raise InputError(f"k must be an integer or integers, not {ranks.dtype}")
    for rank in extremes(ranks):
        if not -size <= rank < size:
            raise _out_of_range(rank, size)
    return np.asarray(ranks.astype(np.int64) % size)
