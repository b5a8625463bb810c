"""Python objects read and made by compiled code, which Python calls as it would a C function.

On a thousand elements, checking the arguments and wrapping the result in Python would take as long
as the selection. The layouts are those of NumPy's C interface, fixed for all of NumPy 2.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from yielory.kernels.native.compiler import NumbaType, Pointer, intrinsic_op, jitable
from yielory.kernels.native.scalars import (
    BYTES,
    F64,
    I32,
    I64,
    Typed,
    address_of,
    call,
    int64,
    operation,
    pointer_to,
)

pyobject = types.voidptr  # borrowed as an argument, and owned as a result

_HEADER = object.__basicsize__
_DATA, _NDIM, _SHAPE, _FLAGS = (_HEADER + 8 * field for field in (0, 1, 2, 6))
_C_OR_F_CONTIGUOUS = 3
_METH_FASTCALL = 0x80
_NOGIL_SIZE = 4096  # elements; fewer take about a microsecond


class _MethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_definitions: list[_MethodDef] = []  # a function does not own its definition


def builtin_signature(element: NumbaType) -> Any:
    """Its own object, typed so as to name the element; the arguments; and their number."""
    return pyobject(types.CPointer(element), types.CPointer(pyobject), int64)


def builtin(name: str, address: int, engine: int, kind: type) -> Callable[..., Any]:
    """Compiled code as a built-in function, whose call takes a quarter of the time of numba's."""
    _definitions.append(definition := _MethodDef(name.encode(), address, _METH_FASTCALL))
    return _new_function(definition, np.array([engine, id(kind)]), None)  # type: ignore[no-any-return]


@jitable
def engine_and_kind(own: Pointer) -> tuple[int, int]:
    """What `builtin` was given."""
    given = pointer_to(pointer_to(address_of(own) + _DATA, np.int64)[0], np.int64)
    return given[0], given[1]


@jitable
def array_data(array: Any, like: Pointer) -> tuple[Pointer, int]:
    """An array's data and size. The size is 0 if it is not contiguous."""
    base = address_of(array)
    shape = pointer_to(pointer_to(base + _SHAPE, np.int64)[0], np.int64)
    size = np.int64(pointer_to(base + _FLAGS, np.int32)[0] & _C_OR_F_CONTIGUOUS != 0)
    for axis in range(pointer_to(base + _NDIM, np.int32)[0]):
        size *= shape[axis]
    return pointer_to(pointer_to(base + _DATA, np.int64)[0], like), size  # type: ignore[return-value]


@jitable
def rank_of(k: Any, size: int) -> int:
    """The rank for a possibly negative `int`, or -1 if it is out of range."""
    rank: int = integer(k)
    if rank < 0:
        rank += size
    return rank if 0 <= rank < size else -1


@intrinsic_op
def integer(_: Any, number: NumbaType) -> Typed:
    """The value of an `int`, or the greatest int64 if it does not fit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        overflow = cgutils.alloca_once(builder, I32)
        value = call(builder, "PyLong_AsLongLongAndOverflow", I64, values[0], overflow)
        fits = builder.icmp_signed("==", builder.load(overflow), I32(0))
        return builder.select(fits, value, I64(2**63 - 1))

    return int64(pyobject), emit


@intrinsic_op
def real(_: Any, number: NumbaType) -> Typed:
    """The value of a `float`."""
    return operation(types.float64(pyobject), lambda b, x: call(b, "PyFloat_AsDouble", F64, x))


@intrinsic_op
def scalar(_: Any, kind: NumbaType, value: NumbaType) -> Typed:
    """A new NumPy scalar of the class at the address `kind`, which must be that of `value`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        made = call(
            builder, "PyType_GenericAlloc", BYTES, builder.inttoptr(values[0], BYTES), I64(0)
        )
        with cgutils.if_likely(builder, cgutils.is_not_null(builder, made)):
            payload = builder.gep(made, [I64(_HEADER)])
            builder.store(values[1], builder.bitcast(payload, values[1].type.as_pointer()))
        return made

    return pyobject(int64, value), emit


@intrinsic_op
def none(_: Any) -> Typed:
    return pyobject(), lambda context, builder, *_: context.get_python_api(builder).make_none()


@intrinsic_op
def release_gil(_: Any, size: NumbaType) -> Typed:
    """Let other threads run, if work on `size` elements is worth that. Give the result back."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        thread = cgutils.alloca_once_value(builder, I64(0))
        with builder.if_then(builder.icmp_signed(">=", values[0], I64(_NOGIL_SIZE))):
            state = context.get_python_api(builder).save_thread()
            builder.store(builder.ptrtoint(state, I64), thread)
        return builder.load(thread)

    return int64(int64), emit


@intrinsic_op
def acquire_gil(_: Any, thread: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.if_then(cgutils.is_not_null(builder, values[0])):
            context.get_python_api(builder).restore_thread(builder.inttoptr(values[0], BYTES))
        return context.get_dummy_value()

    return types.none(int64), emit
