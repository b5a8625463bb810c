"""Scalar operations that numba lacks: raw memory, bit counts, the clock, a call by address."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from yielory.kernels.native.compiler import IS_ARM64, NumbaType, primitive

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
BYTES = I8.as_pointer()
int64 = types.int64

Typed = tuple[Any, Any]  # a signature, and the function that emits its code


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def is_float(element: NumbaType) -> bool:
    return isinstance(element, types.Float)


def limits(element: NumbaType) -> tuple[float, float]:
    if is_float(element):
        return -np.inf, np.inf
    info = np.iinfo(as_dtype(element))
    return info.min, info.max


def constant(result: NumbaType, value: float, *arguments: NumbaType) -> Typed:
    return result(*arguments), lambda context, *_: context.get_constant(result, value)


@primitive
def bottom(_: Any, like: NumbaType) -> Typed:
    """The least value that `like` can point to."""
    return constant(like.dtype, limits(like.dtype)[0], like)


@primitive
def top(_: Any, like: NumbaType) -> Typed:
    """The greatest value that `like` can point to. NaN counts as equal to it."""
    return constant(like.dtype, limits(like.dtype)[1], like)


@primitive
def has_nans(_: Any, like: NumbaType) -> Typed:
    return constant(types.boolean, is_float(like.dtype), like)


@primitive
def width(_: Any, like: NumbaType) -> Typed:
    """Bytes per element."""
    return constant(int64, like.dtype.bitwidth // 8, like)


def emit_less(builder: Any, element: NumbaType, left: Any, right: Any, test: str = "<") -> Any:
    if is_float(element):
        return builder.fcmp_ordered(test, left, right)
    return (builder.icmp_signed if element.signed else builder.icmp_unsigned)(test, left, right)


@primitive
def lesser(_: Any, left: NumbaType, right: NumbaType) -> Typed:
    """`left` if it is less, else `right`; so `lesser(x, top)` turns NaN into infinity."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(emit_less(builder, left, *values), *values)

    return left(left, left), emit


@primitive
def greater(_: Any, left: NumbaType, right: NumbaType) -> Typed:
    """Whichever of the two `lesser` does not return."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(emit_less(builder, left, *values), *reversed(values))

    return left(left, left), emit


@primitive
def shift(_: Any, pointer: NumbaType, count: NumbaType) -> Typed:
    return pointer(pointer, int64), lambda _, builder, __, v: builder.gep(v[0], [v[1]])


@primitive
def address_of(_: Any, pointer: NumbaType) -> Typed:
    return int64(pointer), lambda _, builder, __, v: builder.ptrtoint(v[0], I64)


@primitive
def pointer_to(_: Any, address: NumbaType, element: NumbaType) -> Typed:
    """A pointer to elements like those of a NumPy scalar type, another pointer, or a number."""
    result = types.CPointer(getattr(element, "dtype", element))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(int64, element), emit


@primitive
def data_of(_: Any, array: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@primitive
def on_stack(_: Any, like: NumbaType, count: NumbaType) -> Typed:
    """Room for a constant number of elements, until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(context.get_value_type(like.dtype), count.literal_value)
        room.align = 64
        return room

    literal = isinstance(count, types.IntegerLiteral)
    return (like(like, count), emit) if literal else None  # type: ignore[return-value]


@primitive
def malloc(_: Any, size: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(call(builder, "malloc", BYTES, values[0]), I64)

    return int64(int64), emit


@primitive
def free(_: Any, address: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call(builder, "free", ir.VoidType(), builder.inttoptr(values[0], BYTES))
        return context.get_dummy_value()

    return types.none(int64), emit


@primitive
def prefetch(_: Any, pointer: NumbaType) -> Typed:
    """Start reading a cache line. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = builder.bitcast(values[0], BYTES)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))
        return context.get_dummy_value()

    return types.none(pointer), emit


@primitive
def lowest_bit(_: Any, bits: NumbaType) -> Typed:
    return int64(int64), lambda _, builder, __, v: builder.cttz(v[0], I1(0))


@primitive
def highest_bit(_: Any, bits: NumbaType) -> Typed:
    """The binary logarithm, rounded down."""
    return int64(int64), lambda _, builder, __, v: builder.sub(I64(63), builder.ctlz(v[0], I1(0)))


@primitive
def ticks(_: Any) -> Typed:
    """The processor's own clock, in its own unit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not IS_ARM64:
            return call(builder, "llvm.readcyclecounter", I64)
        # Older LLVMs would read a counter that programs may not touch.
        register = builder.module.add_metadata(["cntvct_el0"])
        return call(builder, "llvm.read_volatile_register.i64", I64, register)

    return int64(), emit


@primitive
def solve(
    _: Any,
    engine: NumbaType,
    plan: NumbaType,
    source: NumbaType,
    size: NumbaType,
    first: NumbaType,
    last: NumbaType,
    out: NumbaType,
    flags: NumbaType,
) -> Typed:
    """Call `engine.run` at the address `engine`, with these same arguments."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = ir.FunctionType(I64, [value.type for value in values])
        return builder.call(builder.inttoptr(values[0], callee.as_pointer()), values)

    return engine_signature(source.dtype), emit


def engine_signature(element: NumbaType) -> Any:
    pointer = types.CPointer(element)
    return int64(int64, int64, pointer, int64, int64, int64, pointer, int64)


def _guard_word(builder: Any, pointer: Any) -> Any:
    return builder.bitcast(pointer, I64.as_pointer())


_GUARD = I64(0x5AFE_C0DE_5AFE_C0DE)


@primitive
def set_guard(_: Any, end: NumbaType) -> Typed:
    """Mark the 8 bytes after a scratch buffer, since nothing else checks writes to it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(_GUARD, _guard_word(builder, values[0]), align=1)
        return context.get_dummy_value()

    return types.none(end), emit


@primitive
def guard_broken(_: Any, end: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = builder.load(_guard_word(builder, values[0]), align=1)
        return builder.icmp_unsigned("!=", word, _GUARD)

    return types.boolean(end), emit
