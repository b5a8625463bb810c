"""The compiled entry points for each dtype. Each is compiled, or loaded, when first used.

They check nothing: arrays must have the stated dimensions, and `::1` means contiguous.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.compiler_lock import global_compiler_lock

from yielory.kernels.native import engine, entry_points, sorting, topk, windows
from yielory.kernels.native.compiler import NumbaType, compile_callee, compile_entry
from yielory.kernels.native.networks import short_rows
from yielory.kernels.native.objects import builtin, builtin_signature
from yielory.kernels.native.scalars import engine_signature, int64

_FLAT, _ROWS, _STRIDED = np.s_[::1], np.s_[:, ::1], np.s_[:, :]  # layouts
_INTS, _INT_ROWS = int64[_FLAT], int64[_ROWS]
_WINDOW = int64, int64, types.float64, types.boolean


class _compiled:
    """A `cached_property` under numba's own lock.

    A second lock could deadlock with it, since compiling a user's function asks for the engine.
    """

    def __init__(self, build: Callable[["Kernel"], Any]) -> None:
        self._build = build

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, kernel: "Kernel", owner: type) -> Any:
        with global_compiler_lock:
            if self._name not in vars(kernel):
                vars(kernel)[self._name] = self._build(kernel)
        return vars(kernel)[self._name]


def _on_arrays(function: Any, *arguments: NumbaType) -> Any:
    """An attribute of `Kernel`. An argument given as a layout is an array of the kernel's dtype."""

    def build(kernel: "Kernel") -> Any:
        signature = (kernel._element[a] if isinstance(a, tuple | slice) else a for a in arguments)
        return compile_entry(function, tuple(signature), kernel._name)

    return _compiled(build)


class Kernel:
    row_values = _on_arrays(entry_points.row_values, _ROWS, _INT_ROWS, _ROWS, int64, int64, int64)
    row_counts = _on_arrays(entry_points.row_counts, _ROWS, _INTS)
    row_indices = _on_arrays(entry_points.row_indices, _ROWS, _INTS, _ROWS, _INT_ROWS)
    row_topk = _on_arrays(
        topk.row_topk, _FLAT, int64, int64, types.boolean, _FLAT, _INTS, int64, int64
    )
    short_row_values = _on_arrays(
        short_rows.short_row_values, _STRIDED, _INT_ROWS, _ROWS, int64, types.uint16[_ROWS], _FLAT
    )
    copy_rows = _on_arrays(short_rows.copy_rows, _STRIDED, _ROWS)
    pack = _on_arrays(sorting.pack, _STRIDED, types.boolean, _INT_ROWS)
    unpack = _on_arrays(sorting.unpack, _STRIDED, types.boolean, _INT_ROWS, _ROWS)
    slide_narrow = _on_arrays(windows.slide_narrow, _FLAT, *_WINDOW, _ROWS)
    slide_wide = _on_arrays(windows.slide_wide, _ROWS, _INT_ROWS, _INTS, *_WINDOW, _ROWS)
    sample = _on_arrays(entry_points.sample, _FLAT, _FLAT)
    filter_ranges = _on_arrays(
        entry_points.filter_ranges, _FLAT, _FLAT, _INT_ROWS, _INTS, int64, _ROWS, _INT_ROWS, _FLAT
    )

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._scalar = dtype.type
        self._name = dtype.name
        self._element = from_dtype(dtype)

    @_compiled
    def compiled_engine(self) -> Any:
        return compile_callee(engine.run, engine_signature(self._element), self._name)

    @_compiled
    def engine(self) -> int:
        return int(self.compiled_engine.address)

    @_compiled
    def one_value(self) -> Any:
        return self._on_objects(entry_points.one_value, self._scalar)

    @_compiled
    def one_index(self) -> Any:
        return self._on_objects(entry_points.one_index, np.int64)

    @_compiled
    def one_quantile(self) -> Any:
        kind = np.float32 if self._scalar is np.float32 else np.float64
        return self._on_objects(entry_points.one_quantile, kind)

    def _on_objects(self, function: Any, kind: type) -> Any:
        compiled = compile_callee(function, builtin_signature(self._element), self._name)
        return builtin(function.__name__, compiled.address, self.engine, kind)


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
