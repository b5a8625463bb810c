"""Any array as rows of keys that the kernels can compare, and the values at ranks in them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from yielory.kernels.inputs import as_array as as_array
from yielory.kernels.inputs import as_ordered
from yielory.kernels.native.library import KERNELS
from yielory.kernels.native.network import comparators
from yielory.kernels.native.passes import WATCH
from yielory.kernels.native.vectors import LARGEST_BATCH
from yielory.protocol.errors import InputError

Array: TypeAlias = NDArray[Any]
Axis: TypeAlias = int | Sequence[int] | None

_NAT = np.iinfo(np.int64).min
_SHORT_ROW, _MANY_ROWS = 128, 16


class Rows(NamedTuple):
    keys: Array  # two-dimensional
    dtype: np.dtype[Any]  # the input's, in native byte order
    shape: tuple[int, ...]  # the input's, without the reduced axes
    kept_shape: tuple[int, ...]  # the same, with those axes left as 1
    has_nat: bool  # then the keys are times less one, which wraps NaT round to the top

    def restore(self, keys: Array) -> Array:
        """Some of the keys, as the values that they stand for."""
        if self.dtype.kind in "mM":
            return (keys + 1 if self.has_nat else keys).view(self.dtype)
        return keys.astype(self.dtype, copy=False)

    def present(self) -> Array:
        """How many values in each row are neither NaN nor NaT."""
        keys = self.keys
        if keys.dtype.kind == "f" and keys.dtype in KERNELS and keys.flags.c_contiguous:
            counts = np.empty(len(keys), np.int64)
            KERNELS[keys.dtype].row_counts(keys, counts)
            return counts
        real = keys != ~_NAT if self.has_nat else keys == keys
        return np.asarray(real.sum(axis=1))


def as_rows(a: ArrayLike, axis: Axis, *, in_order: bool = False) -> Rows:
    """One row for each result. Unless `in_order`, a row's keys may come in any order."""
    array = as_ordered(a)
    dtype = array.dtype
    if axis is None:
        keys = array.ravel("C" if in_order else "K")[None]
        shape, kept_shape = (), (1,) * array.ndim
    else:
        try:
            axes = normalize_axis_tuple(axis, array.ndim)  # type: ignore[arg-type]
        except TypeError:
            raise InputError(f"axis must be an integer or several, not {axis!r}") from None
        others = [i for i in range(array.ndim) if i not in axes]
        shape = tuple(array.shape[i] for i in others)  # type: ignore[assignment]
        kept_shape = tuple(1 if i in axes else size for i, size in enumerate(array.shape))
        length = math.prod(array.shape[i] for i in axes)
        keys = array.transpose(*others, *axes).reshape(math.prod(shape), length)
    if keys.shape[1] == 0:
        raise InputError("the array is empty" + ("" if axis is None else f" along axis {axis}"))

    has_nat = False
    if dtype not in KERNELS:
        dtype = dtype.newbyteorder("=")
        keys = keys.astype(np.float32 if dtype == np.float16 else dtype, copy=False)
        if dtype.kind == "b":
            keys = keys.view(np.uint8)
        elif dtype.kind in "mM":
            keys = keys.view(np.int64)
            if has_nat := bool(keys.min(initial=0) == _NAT):
                keys = keys - 1
    return Rows(keys, dtype, shape, kept_shape, has_nat)


def values_at(keys: Array, ranks: Array, plan: int, *, spread_nan: bool = False) -> Array:
    """Each row's values at its own row of `ranks`, or at the only one. Ranks must be in range.

    With `spread_nan`, a row that holds a NaN gives nothing else.
    """
    count, size = keys.shape
    found = np.empty((count, ranks.shape[1]), keys.dtype)
    if found.size == 0:
        return found
    ranks = np.ascontiguousarray(ranks, np.int64)
    kernel = KERNELS.get(keys.dtype)
    flags = WATCH if spread_nan else 0
    if kernel and size <= _SHORT_ROW and count >= _MANY_ROWS:
        pairs = comparators(size, int(ranks.min()), int(ranks.max()))
        scratch = np.zeros((size + 1) * LARGEST_BATCH, keys.dtype)
        kernel.short_row_values(keys, ranks, found, flags, pairs, scratch)
    elif kernel and not _sorting_is_quicker(size, ranks[0]):
        kernel.row_values(np.ascontiguousarray(keys), ranks, found, flags, kernel.engine, plan)
    else:
        ordered = np.sort(keys)
        shared = len(ranks) == 1
        found = ordered.take(ranks[0], 1) if shared else np.take_along_axis(ordered, ranks, 1)
        if spread_nan and keys.dtype.kind == "f":
            found[np.isnan(ordered[:, -1])] = np.nan
    return found


def _sorting_is_quicker(size: int, ranks: Array) -> bool:
    affordable = max(2, size.bit_length() - 6)
    if ranks.size <= affordable:
        return False
    # A rank that follows its predecessor, or repeats it, is found in the same selection.
    steps = ranks[1:] - ranks[:-1]
    selections = max(ranks.size // 2, 1 + np.count_nonzero(steps >> 1))
    return bool(selections > affordable)
