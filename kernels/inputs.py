"""What users pass, as arrays. The service's client shares this, so it must not load numba."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yielory.protocol.errors import InputError

Array: TypeAlias = NDArray[Any]
Axis: TypeAlias = int | Sequence[int] | None


def as_ordered(a: ArrayLike) -> Array:
    """An array whose values can be put in order."""
    array = as_array(a)
    if array.dtype.kind not in "biufmM":
        raise InputError(f"dtype {array.dtype} is not supported; pass real numbers, bools or times")
    return array


def as_array(a: ArrayLike, name: str = "the array") -> Array:
    if type(a) is np.ndarray:
        return a
    try:
        array = np.asarray(a)
    except ValueError as error:
        raise InputError(f"{name} is not rectangular: {error}") from None
    if _has_masked_entries(a, array.ndim):
        raise InputError(
            f"{name} has masked entries; pass a.compressed(), "
            "or a.filled(np.nan) to nanmedian or nanquantile"
        )
    return array


def _has_masked_entries(a: Any, depth: int) -> bool:
    if isinstance(a, list | tuple):
        return depth > 1 and any(_has_masked_entries(part, depth - 1) for part in a)
    return isinstance(a, np.ma.MaskedArray) and a.dtype.names is None and bool(np.ma.is_masked(a))


def copy_into(out: Array, result: Array | np.generic) -> Array:
    """Copy a result into the caller's own array."""
    if out.shape != result.shape:
        raise InputError(f"out has shape {out.shape}, but the result has {result.shape}")
    np.copyto(out, result)
    return out
