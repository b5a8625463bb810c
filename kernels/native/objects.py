"""Python objects read and made by compiled code.

On a thousand elements, checking the arguments and wrapping the result in Python would take as long
as the selection. The layouts are those of NumPy's C interface, fixed for all of NumPy 2.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox

from yielory.kernels.native.compiler import Element, NumbaType, Pointer, intrinsic_op, jitable
from yielory.kernels.native.scalars import (
    BYTES,
    I32,
    I64,
    Typed,
    address_of,
    call,
    int64,
    pointer_to,
    run_engine,
)


class PythonObject(types.Opaque):  # type: ignore[misc]
    """Any object, passed as it is: borrowed as an argument, and owned as a result."""


register_model(PythonObject)(models.OpaqueModel)
unbox(PythonObject)(lambda _, value, __: NativeValue(value))
box(PythonObject)(lambda _, value, __: value)
pyobject = PythonObject("PythonObject")

_HEADER = object.__basicsize__
_DATA, _NDIM, _SHAPE, _FLAGS = (_HEADER + 8 * field for field in (0, 1, 2, 6))
_C_OR_F_CONTIGUOUS = 3
_NOGIL_SIZE = 4096  # elements; fewer take about a microsecond


@jitable
def array_data(array: Any, like: Element) -> tuple[Pointer, int]:
    """An array's data and size. The size is given as 0 unless the data is contiguous."""
    base = address_of(array)
    shape = pointer_to(pointer_to(base + _SHAPE, np.int64)[0], np.int64)
    size = np.int64(pointer_to(base + _FLAGS, np.int32)[0] & _C_OR_F_CONTIGUOUS != 0)
    for axis in range(pointer_to(base + _NDIM, np.int32)[0]):
        size *= shape[axis]
    return pointer_to(pointer_to(base + _DATA, np.int64)[0], like), size  # type: ignore[return-value]


@jitable
def rank_of(k: Any, size: int) -> int:
    """The rank for a possibly negative `int`, or -1 if it is out of range."""
    rank: int = _integer(k)
    if rank < 0:
        rank += size
    return rank if 0 <= rank < size else -1


@intrinsic_op
def _integer(_: Any, number: NumbaType) -> Typed:
    """The value of an `int`, or the greatest int64 if it does not fit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        overflow = cgutils.alloca_once(builder, I32)
        value = call(builder, "PyLong_AsLongLongAndOverflow", I64, values[0], overflow)
        fits = builder.icmp_signed("==", builder.load(overflow), I32(0))
        return builder.select(fits, value, I64(2**63 - 1))

    return int64(pyobject), emit


@intrinsic_op
def scalar(_: Any, kind: NumbaType, value: NumbaType) -> Typed:
    """A new NumPy scalar of the class `kind`, which must be that of `value`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        made = call(builder, "PyType_GenericAlloc", BYTES, values[0], I64(0))
        with cgutils.if_likely(builder, cgutils.is_not_null(builder, made)):
            payload = builder.gep(made, [I64(_HEADER)])
            builder.store(values[1], builder.bitcast(payload, values[1].type.as_pointer()))
        return made

    return pyobject(pyobject, value), emit


@intrinsic_op
def none(_: Any) -> Typed:
    return pyobject(), lambda context, builder, *_: context.get_python_api(builder).make_none()


@intrinsic_op
def _release_gil(_: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.get_python_api(builder).save_thread(), I64)

    return int64(), emit


@intrinsic_op
def _acquire_gil(_: Any, thread: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.get_python_api(builder).restore_thread(builder.inttoptr(values[0], BYTES))
        return context.get_dummy_value()

    return types.none(int64), emit


@jitable
def run_engine_nogil(
    engine: int, plan: int, source: Pointer, size: int, first: int, last: int, out: Any, flags: int
) -> int:
    """`run_engine`, for callers that hold the GIL. Other threads may run meanwhile."""
    thread = _release_gil() if size >= _NOGIL_SIZE else 0
    status: int = run_engine(engine, plan, source, size, first, last, out, flags)
    if thread != 0:
        _acquire_gil(thread)
    return status
