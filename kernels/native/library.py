"""The compiled functions of each element type. Each is compiled, or loaded, on first use."""

import functools
from typing import Any

import numpy as np
from numba import from_dtype, types

from yielory.kernels.native import engine, indices, rows, scalars, shared_pass
from yielory.kernels.native.compiler import NumbaType, compile_callee, compile_entry
from yielory.kernels.native.machine import engine_signature, int64
from yielory.kernels.native.passes import DONE, NO_MEMORY

float64 = types.float64


def _array(element: NumbaType, dimensions: int = 1, layout: str = "C") -> NumbaType:
    return types.Array(element, dimensions, layout)


_INTS, _INT_TABLE = _array(int64), _array(int64, 2)


def _signatures(element: NumbaType) -> dict[Any, tuple[NumbaType, ...]]:
    flat, table, block = (_array(element, dimensions) for dimensions in (1, 2, 3))
    strided, floats = _array(element, 1, "A"), _array(float64, 2)
    return {
        scalars.select_one: (strided, int64, int64, int64),
        scalars.quantile_one: (strided, float64, int64, int64, int64, int64),
        scalars.locate_all: (_INTS, _array(float64), int64, _INT_TABLE, floats),
        scalars.blend_all: (table, floats, int64, floats),
        scalars.clock: (),
        rows.long_rows: (block, _INT_TABLE, table, table, int64, int64, int64),
        rows.short_rows: (block, _INT_TABLE, table, table, _INT_TABLE, int64),
        rows.count_rows: (block, _INTS),
        indices.place_rows: (table, _INT_TABLE, table, _INT_TABLE),
        indices.best_rows: (flat, int64, int64, int64, _INTS, flat, int64, int64),
        shared_pass.sample_of: (flat, flat),
        shared_pass.sift_many: (flat, table, _INTS, _INTS, table, _INT_TABLE),
    }


class Library:
    """Has each entry point as an attribute. None of them checks its arguments' types."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._name = dtype.name
        self._element = from_dtype(dtype)

    @functools.cached_property
    def engine(self) -> int:
        return compile_callee(engine.run, engine_signature(self._element), self._name)

    def __getattr__(self, name: str) -> Any:
        for function, arguments in _signatures(self._element).items():
            if function.__name__ == name:
                setattr(self, name, compile_entry(function, arguments, self._name))
                return getattr(self, name)
        raise AttributeError(name)


def check(status: int) -> None:
    if status == NO_MEMORY:
        raise MemoryError("no memory for the selection's scratch space")
    if status != DONE:
        raise SystemError("a selection wrote past its scratch space; please report this")
