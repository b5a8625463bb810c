"""Stable sorts of rows, made from NumPy's much faster unstable ones."""

import numpy as np

from yielory.kernels.inputs import Array
from yielory.kernels.native.library import KERNELS


def stable_sort(keys: Array, descending: bool = False) -> tuple[Array, Array]:
    """Each row's values in order, NaN last either way, and their indices.

    Rows must be contiguous and not empty, but may overlap.
    """
    if kernel := KERNELS.get(keys.dtype):
        ordered, order = np.empty(keys.shape, keys.dtype), np.empty(keys.shape, np.int64)
        kernel.pack(keys, descending, order)
        order.sort()
        if kernel.unpack(keys, descending, order, ordered):
            return ordered, order
    reverse = np.negative if keys.dtype.kind == "f" else np.invert
    order = _stable_order(reverse(keys) if descending else keys)
    return take_from_rows(keys, order), order


def take_from_rows(rows: Array, indices: Array) -> Array:
    """`np.take_along_axis` on the last of two axes, but quicker."""
    count, size = rows.shape
    return rows.take(indices if count == 1 else indices + size * np.arange(count)[:, None])


def _stable_order(keys: Array) -> Array:
    order = np.ascontiguousarray(keys.argsort())
    ordered = take_from_rows(keys, order)
    rises = ordered[:, 1:] > ordered[:, :-1]
    if rises.all():
        return order
    rises |= (ordered[:, 1:] != ordered[:, 1:]) & (ordered[:, :-1] == ordered[:, :-1])
    # Number the runs of equal keys, and sort the indices within each.
    runs = np.zeros_like(order)
    np.cumsum(rises, axis=1, out=runs[:, 1:])
    runs *= keys.shape[1]
    return np.sort(runs + order) - runs
