"""The compiled entry points for each dtype. Each is compiled, or loaded, when first used.

They check nothing: arrays must have the stated dimensions, and `::1` means contiguous.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import from_dtype, types

from yielory.kernels.native import brackets, engine, indices, network, values
from yielory.kernels.native.compiler import NumbaType, compile_callee, compile_entry
from yielory.kernels.native.machine import engine_signature, int64
from yielory.kernels.native.objects import pyobject

_INTEGERS, _INTEGER_ROWS = int64[::1], int64[:, ::1]


class Kernel:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._scalar = dtype.type
        self._name = dtype.name
        self._element = from_dtype(dtype)
        self._line, self._rows = self._element[::1], self._element[:, ::1]

    def _entry(self, function: Any, *arguments: NumbaType) -> Any:
        return compile_entry(function, arguments, self._name)

    @cached_property
    def engine(self) -> int:
        return compile_callee(engine.run, engine_signature(self._element), self._name)

    @cached_property
    def one_value(self) -> Any:
        return self._on_objects(values.one_value, self._scalar, pyobject, int64)

    @cached_property
    def one_index(self) -> Any:
        return self._on_objects(indices.one_index, np.int64, pyobject, int64)

    @cached_property
    def one_quantile(self) -> Any:
        kind = np.float32 if self._scalar is np.float32 else np.float64
        return self._on_objects(values.one_quantile, kind, types.float64, int64, int64)

    def _on_objects(self, function: Any, kind: type, *arguments: NumbaType) -> Any:
        signature = (int64, pyobject, self._element, pyobject, *arguments)
        entry = compile_entry(function, signature, self._name, nogil=False)
        return partial(entry, self.engine, kind, 0)

    @cached_property
    def row_values(self) -> Any:
        rows = self._rows
        return self._entry(values.row_values, rows, _INTEGER_ROWS, rows, int64, int64, int64)

    @cached_property
    def short_row_values(self) -> Any:
        arguments = (self._element[:, :], _INTEGER_ROWS, self._rows, int64, _INTEGER_ROWS)
        return self._entry(network.short_row_values, *arguments, self._line)

    @cached_property
    def sample(self) -> Any:
        return self._entry(brackets.sample, self._line, self._line)

    @cached_property
    def sift_many(self) -> Any:
        given = (self._line, self._line, _INTEGER_ROWS, _INTEGERS, int64)
        return self._entry(brackets.sift_many, *given, self._rows, _INTEGER_ROWS, self._line)

    @cached_property
    def row_counts(self) -> Any:
        return self._entry(values.row_counts, self._rows, _INTEGERS)

    @cached_property
    def row_indices(self) -> Any:
        return self._entry(indices.row_indices, self._rows, _INTEGERS, self._rows, _INTEGER_ROWS)

    @cached_property
    def row_best(self) -> Any:
        given = (self._line, int64, int64, types.boolean)
        return self._entry(indices.row_best, *given, self._line, _INTEGERS, int64, int64)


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
