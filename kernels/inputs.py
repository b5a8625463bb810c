"""What users pass, as arrays. The service's client shares this, so it must not load numba."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from yielory.protocol.errors import InputError

Array: TypeAlias = NDArray[Any]
Axis: TypeAlias = int | Sequence[int] | None

# Their values mean what those of a plain array do.
_PLAIN = (np.ndarray, np.memmap, np.matrix, np.recarray, np.ma.MaskedArray)


def is_foreign(a: Any) -> bool:
    """Whether an array may carry a meaning, such as a unit, that `np.asarray` would drop."""
    return type(a) not in _PLAIN and hasattr(type(a), "__array_function__")


def as_ordered(a: ArrayLike) -> Array:
    """An array whose values can be put in order."""
    array = as_array(a)
    if array.dtype.kind == "O":
        array = _from_objects(array)
    if array.dtype.kind not in "biufmM":
        raise InputError(f"dtype {array.dtype} is not supported; pass real numbers, bools or times")
    return array


def _from_objects(array: Array) -> Array:
    """As a list of them would be read. A pandas frame of mixed or nullable columns gives these."""
    kinds = set(map(type, array.flat))
    if all(issubclass(kind, int | float | np.integer | np.floating | np.bool_) for kind in kinds):
        return np.array(array.tolist()).reshape(array.shape)
    if any(getattr(value, "tzinfo", None) for value in array.flat):
        raise InputError(
            "times with a time zone are not supported; for a pandas column, pass "
            "column.dt.tz_convert(None), and the result is in UTC"
        )
    raise InputError(
        f"dtype object is not supported for {', '.join(sorted(kind.__name__ for kind in kinds))}; "
        "for missing values in pandas, pass frame.to_numpy(float, na_value=np.nan)"
    )


def as_array(a: ArrayLike, name: str = "the array") -> Array:
    if type(a) is np.ndarray:
        return a
    if is_foreign(a):
        raise InputError(
            f"{name} is a {type(a).__name__}, which may carry a unit or a mask that would be lost; "
            "pass np.asarray of it to use its bare values"
        )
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


def as_integer(number: Any, name: str) -> int:
    if isinstance(number, bool) or not isinstance(number, int | np.integer):
        raise InputError(f"{name} must be one integer, not {number!r}")
    return int(number)


def as_axes(axis: int | Sequence[int], dimensions: int) -> tuple[int, ...]:
    try:
        return normalize_axis_tuple(axis, dimensions)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"cannot use axis={axis!r}: {error}") from None


def as_fractions(q: ArrayLike, whole: int = 1) -> Array:
    """`q` as shares of `whole`, in the precision that it was given in."""
    given = as_array(q, "q")
    if given.dtype.kind not in "biuf":
        raise InputError(f"q must be real numbers, not {given.dtype}")
    if not (valid := (given >= 0) & (given <= whole)).all():
        raise InputError(f"q must be in the range [0, {whole}], not {given[~valid][0]}")
    return given if whole == 1 else np.asarray(given / whole)


def check_out(out: Any) -> None:
    if isinstance(out, str):
        raise InputError(f"out must be an array; to choose a method, write method={out!r}")
    if out is not None and not isinstance(out, np.ndarray):
        raise InputError(f"out must be an array, not {type(out).__name__}")


def copy_into(out: Array, result: Array | np.generic) -> Array:
    """Copy a result into the caller's own array."""
    if out.shape != result.shape:
        raise InputError(f"out has shape {out.shape}, but the result has {result.shape}")
    np.copyto(out, result)
    return out
