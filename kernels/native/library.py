"""The compiled entry points for each dtype. Each is compiled, or loaded, when first used.

They check nothing: arrays must have the stated dimensions, and `::1` means contiguous.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import from_dtype, types

from yielory.kernels.native import engine, entry_points, network
from yielory.kernels.native.compiler import NumbaType, compile_callee, compile_entry
from yielory.kernels.native.objects import pyobject
from yielory.kernels.native.scalars import engine_signature, int64

_FLAT, _ROWS, _STRIDED = np.s_[::1], np.s_[:, ::1], np.s_[:, :]  # layouts
_INTS, _INT_ROWS = int64[_FLAT], int64[_ROWS]


def _on_arrays(function: Any, *arguments: NumbaType) -> Any:
    """An attribute of `Kernel`. An argument given as a layout is an array of the kernel's dtype."""

    def build(kernel: "Kernel") -> Any:
        signature = (kernel._element[a] if isinstance(a, tuple | slice) else a for a in arguments)
        return compile_entry(function, tuple(signature), kernel._name)

    return cached_property(build)


class Kernel:
    row_values = _on_arrays(entry_points.row_values, _ROWS, _INT_ROWS, _ROWS, int64, int64, int64)
    row_counts = _on_arrays(entry_points.row_counts, _ROWS, _INTS)
    row_indices = _on_arrays(entry_points.row_indices, _ROWS, _INTS, _ROWS, _INT_ROWS)
    row_topk = _on_arrays(
        entry_points.row_topk, _FLAT, int64, int64, types.boolean, _FLAT, _INTS, int64, int64
    )
    short_row_values = _on_arrays(
        network.short_row_values, _STRIDED, _INT_ROWS, _ROWS, int64, _INT_ROWS, _FLAT
    )
    sample = _on_arrays(entry_points.sample, _FLAT, _FLAT)
    filter_ranges = _on_arrays(
        entry_points.filter_ranges, _FLAT, _FLAT, _INT_ROWS, _INTS, int64, _ROWS, _INT_ROWS, _FLAT
    )

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._scalar = dtype.type
        self._name = dtype.name
        self._element = from_dtype(dtype)

    @cached_property
    def engine(self) -> int:
        return compile_callee(engine.run, engine_signature(self._element), self._name)

    @cached_property
    def one_value(self) -> Any:
        return self._on_objects(entry_points.one_value, self._scalar, pyobject, int64)

    @cached_property
    def one_index(self) -> Any:
        return self._on_objects(entry_points.one_index, np.int64, pyobject, int64)

    @cached_property
    def one_quantile(self) -> Any:
        kind = np.float32 if self._scalar is np.float32 else np.float64
        return self._on_objects(entry_points.one_quantile, kind, types.float64, int64, int64)

    def _on_objects(self, function: Any, kind: type, *arguments: NumbaType) -> Any:
        signature = (int64, pyobject, self._element, pyobject, *arguments)
        entry = compile_entry(function, signature, self._name, nogil=False)
        return partial(entry, self.engine, kind, 0)


KERNELS = {
    dtype: Kernel(dtype)
    for dtype in map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"))
}


class _ByDtype(dict[np.dtype[Any], Any]):
    """One entry point for every dtype. Where there is no kernel, it returns None."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, dtype: np.dtype[Any]) -> Any:
        if dtype not in KERNELS:
            return lambda *_: None
        return self.setdefault(dtype, getattr(KERNELS[dtype], self._name))


ONE_VALUE, ONE_INDEX, ONE_QUANTILE = map(_ByDtype, ("one_value", "one_index", "one_quantile"))
