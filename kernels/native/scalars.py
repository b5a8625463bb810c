"""Scalar operations that numba lacks: raw memory, bit counts, the clock, a call by address."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from yielory.kernels.native.compiler import FEATURES, IS_ARM64, PROCESSOR, NumbaType, intrinsic_op

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
BYTES, WORDS, VOID = I8.as_pointer(), I64.as_pointer(), ir.VoidType()
F64 = ir.DoubleType()
_ALMOST_ONE = F64(1 - 2**-52)  # a gap of 64 bits may have been rounded up
_GUARD = I64(0x5AFE_C0DE_5AFE_C0DE)
# AMD ran this instruction in microcode before Zen 3.
_FAST_PDEP = "+bmi2" in FEATURES and PROCESSOR not in ("bdver4", "znver1", "znver2")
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


def type_constant(evaluate: Callable[[NumbaType], tuple[NumbaType, float]]) -> Callable[..., Any]:
    """A function of a pointer's element type. `evaluate` gives the result's type and value."""

    def constant(_: Any, like: NumbaType) -> Typed:
        result, value = evaluate(like.dtype)
        return result(like), lambda context, *_: context.get_constant(result, value)

    return intrinsic_op(constant)


type_min = type_constant(lambda element: (element, limits(element)[0]))
type_max = type_constant(lambda element: (element, limits(element)[1]))  # NaN counts as equal to it
has_nans = type_constant(lambda element: (types.boolean, is_float(element)))
width = type_constant(lambda element: (int64, element.bitwidth // 8))  # bytes per element


def operation(signature: Any, emit: Callable[..., Any]) -> Typed:
    """`emit` takes the builder and the arguments' LLVM values, and returns the result's, if any."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        result = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == types.none else result

    return signature, lower


def emit_less(builder: Any, element: NumbaType, left: Any, right: Any, test: str = "<") -> Any:
    if is_float(element):
        return builder.fcmp_ordered(test, left, right)
    return (builder.icmp_signed if element.signed else builder.icmp_unsigned)(test, left, right)


@intrinsic_op
def lesser(_: Any, left: NumbaType, right: NumbaType) -> Typed:
    """`left` if it is less, else `right`; so `lesser(x, type_max)` turns NaN into infinity."""
    return operation(left(left, left), lambda b, x, y: b.select(emit_less(b, left, x, y), x, y))


@intrinsic_op
def greater(_: Any, left: NumbaType, right: NumbaType) -> Typed:
    """Whichever of the two `lesser` does not return."""
    return operation(left(left, left), lambda b, x, y: b.select(emit_less(b, left, x, y), y, x))


@intrinsic_op
def part_way(_: Any, low: NumbaType, high: NumbaType, share: NumbaType) -> Typed:
    """The value at a `share` of the way from `low` to `high`. A share is kept within 0 and 1."""

    def emit(builder: Any, start: Any, end: Any, part: Any) -> Any:
        part = builder.select(builder.fcmp_ordered(">", part, F64(0)), part, F64(0))
        part = builder.select(builder.fcmp_ordered("<", part, _ALMOST_ONE), part, _ALMOST_ONE)
        if is_float(low):
            part = builder.fptrunc(part, start.type)
            rest = builder.fsub(start.type(1), part)
            return builder.fadd(builder.fmul(start, rest), builder.fmul(end, part))
        gap = builder.uitofp(builder.sub(end, start), F64)
        return builder.add(start, builder.fptoui(builder.fmul(gap, part), start.type))

    return operation(low(low, low, types.float64), emit)


@intrinsic_op
def shift(_: Any, pointer: NumbaType, count: NumbaType) -> Typed:
    return operation(pointer(pointer, int64), lambda b, start, offset: b.gep(start, [offset]))


@intrinsic_op
def address_of(_: Any, pointer: NumbaType) -> Typed:
    return operation(int64(pointer), lambda b, start: b.ptrtoint(start, I64))


@intrinsic_op
def pointer_to(_: Any, address: NumbaType, element: NumbaType) -> Typed:
    """A pointer to elements like those of a NumPy scalar type, another pointer, or a number."""
    result = types.CPointer(getattr(element, "dtype", element))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(int64, element), emit


@intrinsic_op
def data_of(_: Any, array: NumbaType) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic_op
def on_stack(_: Any, like: NumbaType, count: NumbaType) -> Typed:
    """Room for a constant number of elements, until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(context.get_value_type(like.dtype), count.literal_value)
        room.align = 64
        return room

    literal = isinstance(count, types.IntegerLiteral)
    return (like(like, count), emit) if literal else None  # type: ignore[return-value]


@intrinsic_op
def malloc(_: Any, size: NumbaType) -> Typed:
    return operation(int64(int64), lambda b, n: b.ptrtoint(call(b, "malloc", BYTES, n), I64))


@intrinsic_op
def free(_: Any, address: NumbaType) -> Typed:
    return operation(types.none(int64), lambda b, at: call(b, "free", VOID, b.inttoptr(at, BYTES)))


def emit_prefetch(builder: Any, pointer: Any, further: int = 0) -> None:
    place = builder.gep(builder.bitcast(pointer, BYTES), [I64(further)])
    call(builder, "llvm.prefetch.p0", VOID, place, I32(0), I32(3), I32(1))  # read, keep, data


@intrinsic_op
def prefetch(_: Any, pointer: NumbaType) -> Typed:
    """Start reading a cache line. Any address is safe."""
    return operation(types.none(pointer), emit_prefetch)


@intrinsic_op
def lowest_bit(_: Any, bits: NumbaType) -> Typed:
    return operation(int64(int64), lambda b, x: b.cttz(x, I1(0)))


@intrinsic_op
def highest_bit(_: Any, bits: NumbaType) -> Typed:
    """The binary logarithm, rounded down."""
    return operation(int64(int64), lambda b, x: b.sub(I64(63), b.ctlz(x, I1(0))))


@intrinsic_op
def bit_count(_: Any, bits: NumbaType) -> Typed:
    return operation(int64(int64), lambda b, x: b.ctpop(x))


@intrinsic_op
def nth_bit(_: Any, bits: NumbaType, skipped: NumbaType) -> Typed:
    """The place of the set bit that has `skipped` set bits below it."""

    def emit(builder: Any, word: Any, rest: Any) -> Any:
        if _FAST_PDEP:
            alone = call(builder, "llvm.x86.bmi.pdep.64", I64, builder.shl(I64(1), rest), word)
            return builder.cttz(alone, I1(0))
        place = I64(0)
        for step in (32, 16, 8, 4, 2, 1):
            further = builder.add(place, I64(step))
            below = builder.ctpop(builder.shl(word, builder.sub(I64(64), further)))
            place = builder.select(builder.icmp_signed("<=", below, rest), further, place)
        return place

    return operation(int64(int64, int64), emit)


@intrinsic_op
def ordinal(_: Any, value: NumbaType) -> Typed:
    """An int64 that is ordered as the values are, NaN aside."""

    def emit(builder: Any, x: Any) -> Any:
        if is_float(value):
            bits = builder.bitcast(builder.fadd(builder.fpext(x, F64), F64(0)), I64)  # -0.0 is 0.0
            return builder.xor(bits, builder.lshr(builder.ashr(bits, I64(63)), I64(1)))
        if value.signed:
            return builder.sext(x, I64)
        return builder.xor(builder.zext(x, I64), I64(-(2**63)))

    return operation(int64(value), emit)


@intrinsic_op
def ticks(_: Any) -> Typed:
    """The processor's own clock, in its own unit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not IS_ARM64:
            return call(builder, "llvm.readcyclecounter", I64)
        # Older LLVMs would read a counter that programs may not touch.
        register = builder.module.add_metadata(["cntvct_el0"])
        return call(builder, "llvm.read_volatile_register.i64", I64, register)

    return int64(), emit


@intrinsic_op
def run_engine(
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


@intrinsic_op
def set_guard(_: Any, end: NumbaType) -> Typed:
    """Mark the 8 bytes after a scratch buffer, since nothing else checks writes to it."""
    return operation(types.none(end), lambda b, at: b.store(_GUARD, b.bitcast(at, WORDS), align=1))


@intrinsic_op
def guard_broken(_: Any, end: NumbaType) -> Typed:
    def emit(builder: Any, at: Any) -> Any:
        word = builder.load(builder.bitcast(at, WORDS), align=1)
        return builder.icmp_unsigned("!=", word, _GUARD)

    return operation(types.boolean(end), emit)
