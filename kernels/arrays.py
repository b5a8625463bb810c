"""Users' arguments, checked and put in the few forms that compiled code reads."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from yielory.kernels.errors import DTypeError, RankError
from yielory.protocol.errors import InputError

Array: TypeAlias = NDArray[Any]
Axis: TypeAlias = int | Sequence[int] | None


def as_array(values: ArrayLike) -> Array:
    """An array of ordered values, in this machine's byte order."""
    masked = sys.modules.get("numpy.ma")  # slow to import, and loaded if anything is masked
    if masked and type(values) is not np.ndarray:
        nested = isinstance(values, list | tuple) and values and np.ndim(values[0])
        parts: Any = values if nested else [values]
        if any(isinstance(part, masked.MaskedArray) and masked.is_masked(part) for part in parts):
            raise DTypeError(
                "masked arrays are not supported: pass a.compressed(), or give "
                "a.filled(np.nan) to nanmedian or nanquantile"
            )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"the values do not form an array: {error}") from None
    if array.dtype.kind not in "fiubmM":
        raise DTypeError(
            f"cannot order values of dtype {array.dtype.name}: "
            "use real numbers, booleans, datetime64 or timedelta64"
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_numbers(array: Array) -> Array:
    """The same order in a type that compiles, if there is one. NaT becomes the least int64."""
    if array.dtype.kind in "mM":
        return array.view(np.int64)
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def as_original(numbers: Array, dtype: np.dtype[Any]) -> Array:
    return numbers.view(dtype) if dtype.kind in "mMb" else numbers.astype(dtype, copy=False)


def as_ranks(k: ArrayLike, length: int) -> NDArray[np.int64]:
    ranks = np.asarray(k)
    huge = ranks.dtype == object and all(isinstance(rank, int) for rank in ranks.flat)
    if ranks.dtype.kind not in "iu" and ranks.size and not huge:
        raise DTypeError(f"k must be an integer or a sequence of integers, not {ranks.dtype.name}")
    for rank in (int(ranks.min()), int(ranks.max())) if ranks.size else ():
        if not -length <= rank < length:
            raise RankError(f"k = {rank} is out of range for {length} values")
    return ranks.astype(np.int64) % length


def as_count(k: Any, length: int) -> int:
    try:
        count = operator.index(k)
    except TypeError:
        raise DTypeError(f"k must be an integer, not {type(k).__name__}") from None
    if not 0 <= count <= length:
        raise RankError(f"k = {count} is out of range for {length} values")
    return count


def as_quantiles(q: ArrayLike) -> Array:
    qs = np.asarray(q)
    if qs.dtype.kind not in "fiub":
        raise DTypeError(f"q must be a number or a sequence of numbers, not {qs.dtype.name}")
    valid = (qs >= 0) & (qs <= 1)
    if not valid.all():
        raise InputError(f"q must lie in [0, 1], and {qs[~valid].flat[0]} does not")
    return qs


def as_axes(axis: Axis, dimensions: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(dimensions))
    try:
        return normalize_axis_tuple(axis, dimensions)  # type: ignore[arg-type]
    except TypeError:
        raise DTypeError(f"axis must be an integer or a tuple of integers, not {axis!r}") from None
    except ValueError as error:
        raise RankError(f"{error}") from None


class Rows:
    """An array as rows to be reduced, in a contiguous block shaped (outer, length, inner).

    It is copied only where no such view exists. With `indexed`, rows are contiguous and in C order,
    so that places in them mean what a user expects.
    """

    def __init__(self, array: Array, axis: Axis, *, indexed: bool = False) -> None:
        self.dtype = array.dtype
        self._shape = array.shape
        self._axes = axes = sorted(as_axes(axis, array.ndim))
        self.length = math.prod([array.shape[i] for i in axes])
        if self.length == 0:
            where = "" if axis is None else f" along axis {axis}"
            raise InputError(f"the array is empty{where}, so it has no order statistics")
        self.count = array.size // self.length
        kept = [i for i in range(array.ndim) if i not in axes]
        self.kept_shape = tuple([array.shape[i] for i in kept])

        numbers = as_numbers(array)
        self._transposed = not indexed and numbers.flags.fnc
        if self._transposed:
            numbers = numbers.T
            axes, kept = ([array.ndim - 1 - i for i in reversed(some)] for some in (axes, kept))
        inner = 1
        if not kept:
            numbers = numbers.ravel("C" if indexed else "K")
        elif axes and axes[-1] - axes[0] < len(axes) and not indexed and array.size:
            inner = math.prod(numbers.shape[axes[-1] + 1 :])
        else:
            numbers = numbers.transpose(kept + axes)
        if not (numbers.flags.c_contiguous and numbers.flags.aligned):
            numbers = numbers.copy("C")
        self.block: Array = numbers.reshape(self.count // inner, self.length, inner)

    def arrange(self, results: Array, leading: tuple[int, ...], keepdims: bool) -> Any:
        """Give results, a line per rank and a column per row, the shape that NumPy would."""
        if self._transposed:
            results = results.reshape(len(results), *reversed(self.kept_shape))
            results = results.transpose(0, *range(results.ndim - 1, 0, -1))
        shape = self.kept_shape
        if keepdims:
            shape = tuple([1 if i in self._axes else n for i, n in enumerate(self._shape)])
        return results.reshape(leading + shape)[()]
