"""A batch of elements held in several vector registers, and what can be done with one.

Every operation is written out once per register, so a plain loop over batches is already unrolled.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from yielory.kernels.native import lanes
from yielory.kernels.native.compiler import VECTOR_BITS, NumbaType, intrinsic_op
from yielory.kernels.native.scalars import (
    I1,
    I32,
    I64,
    Typed,
    emit_less,
    emit_prefetch,
    int64,
    is_float,
    limits,
    type_constant,
)

LARGEST_BATCH = 64
_READ_AHEAD = 8192  # bytes


class VectorBatch(types.Type):  # type: ignore[misc]
    """Elements of one type or, as a mask, one truth value for each of them."""

    def __init__(self, element: NumbaType, mask: bool = False) -> None:
        self.element, self.mask = element, mask
        self.lanes = VECTOR_BITS // max(element.bitwidth, lanes.NARROWEST)
        self.registers = min(max(4, 16 // self.lanes), LARGEST_BATCH // self.lanes)
        self.size = self.lanes * self.registers
        super().__init__(f"{'Mask' if mask else 'VectorBatch'}({element})")


class _BatchModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, batch: VectorBatch) -> None:
        lane = I1 if batch.mask else manager.lookup(batch.element).get_value_type()
        registers = ir.ArrayType(ir.VectorType(lane, batch.lanes), batch.registers)
        super().__init__(manager, batch, registers)


register_model(VectorBatch)(_BatchModel)


def _operation(signature: Any, emit: Callable[..., Any]) -> Typed:
    """Let `emit` take and return batches as lists of registers."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        arguments = [
            [builder.extract_value(value, i) for i in range(kind.registers)]
            if isinstance(kind, VectorBatch)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = emit(builder, *arguments)
        if not isinstance(result, list):
            return context.get_dummy_value() if result is None else result
        packed = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        for i, register in enumerate(result):
            packed = builder.insert_value(packed, register, i)
        return packed

    return signature, lower


def _lanewise(signature: Any, emit: Callable[..., Any]) -> Typed:
    def each(builder: Any, *batches: Any) -> Any:
        return [emit(builder, *registers) for registers in zip(*batches, strict=True)]

    return _operation(signature, each)


def _filled(lane: Any, count: int, value: float) -> Any:
    return ir.Constant(ir.VectorType(lane, count), [value] * count)


batch_size = type_constant(lambda element: (int64, VectorBatch(element).size))


@intrinsic_op
def load(_: Any, source: NumbaType, at: NumbaType) -> Typed:
    batch = VectorBatch(source.dtype)

    def emit(builder: Any, pointer: Any, offset: Any) -> Any:
        kind = ir.VectorType(pointer.type.pointee, batch.lanes)
        return lanes.load_whole(builder, builder.gep(pointer, [offset]), kind, batch.registers)

    return _operation(batch(source, int64), emit)


@intrinsic_op
def load_part(_: Any, source: NumbaType, at: NumbaType, count: NumbaType) -> Typed:
    """At most a batch of elements, padded with `type_max`."""
    batch = VectorBatch(source.dtype)

    def emit(builder: Any, pointer: Any, offset: Any, wanted: Any) -> Any:
        padding = _filled(pointer.type.pointee, batch.lanes, limits(batch.element)[1])
        start = builder.gep(pointer, [offset])
        return lanes.load_part(builder, start, wanted, padding, batch.registers)

    return _operation(batch(source, int64, int64), emit)


@intrinsic_op
def read_ahead(_: Any, source: NumbaType, at: NumbaType) -> Typed:
    """Start reading a later batch. The processor would stop at each page, or after sampling."""
    size = VectorBatch(source.dtype).size * source.dtype.bitwidth // 8

    def emit(builder: Any, pointer: Any, offset: Any) -> None:
        for line in range(0, size, 64):
            emit_prefetch(builder, builder.gep(pointer, [offset]), _READ_AHEAD + line)

    return _operation(types.none(source, int64), emit)


def _store(builder: Any, pointer: Any, offset: Any, register: Any) -> None:
    place = builder.bitcast(builder.gep(pointer, [offset]), register.type.as_pointer())
    builder.store(register, place, align=1)


@intrinsic_op
def store(_: Any, target: NumbaType, at: NumbaType, batch: VectorBatch) -> Typed:
    def emit(builder: Any, pointer: Any, offset: Any, registers: Any) -> None:
        for i, register in enumerate(registers):
            _store(builder, pointer, builder.add(offset, I64(i * batch.lanes)), register)

    return _operation(types.none(target, int64, batch), emit)


def _append(builder: Any, pointer: Any, offset: Any, registers: Any, masks: Any) -> Any:
    for register, selected in zip(registers, masks, strict=True):
        _store(builder, pointer, offset, lanes.compress(builder, register, selected))
        offset = builder.add(offset, builder.ctpop(lanes.mask_bits(builder, selected)))
    return offset


@intrinsic_op
def append(
    _: Any, target: NumbaType, at: NumbaType, batch: VectorBatch, mask: VectorBatch
) -> Typed:
    """Write the selected elements at `at` and return their end. Clobbers up to a whole batch."""
    return _operation(int64(target, int64, batch, mask), _append)


@intrinsic_op
def append_indices(
    _: Any, target: NumbaType, at: NumbaType, first: NumbaType, mask: VectorBatch
) -> Typed:
    """As `append`, for the int64 indices of a batch that starts at the index `first`."""
    count = VectorBatch(int64).lanes

    def emit(builder: Any, pointer: Any, offset: Any, start: Any, masks: Any) -> Any:
        starts, indices, parts = lanes.splat(builder, start, count), [], []
        for place in range(0, mask.size, count):
            indices.append(builder.add(starts, starts.type(list(range(place, place + count)))))
            whole, lane = masks[place // mask.lanes], place % mask.lanes
            part = ir.VectorType(I32, count)(list(range(lane, lane + count)))
            parts.append(builder.shuffle_vector(whole, whole, part))
        return _append(builder, pointer, offset, indices, parts)

    return _operation(int64(target, int64, int64, mask), emit)


@intrinsic_op
def splat(_: Any, value: NumbaType) -> Typed:
    batch = VectorBatch(value)
    return _operation(
        batch(value), lambda builder, x: [lanes.splat(builder, x, batch.lanes)] * batch.registers
    )


def _comparison(test: str) -> Callable[..., Any]:
    """An operation that gives the mask of where `test` holds. It never holds for NaN."""

    def compare(_: Any, left: VectorBatch, right: VectorBatch) -> Typed:
        signature = VectorBatch(left.element, mask=True)(left, left)
        return _lanewise(signature, lambda b, x, y: emit_less(b, left.element, x, y, test))

    return intrinsic_op(compare)


below, at_most, equal = map(_comparison, ("<", "<=", "=="))


@intrinsic_op
def and_not(_: Any, mask: VectorBatch, excluded: VectorBatch) -> Typed:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return lanes.keep_wide(builder, builder.and_(x, builder.not_(y)), mask.element.bitwidth)

    return _lanewise(mask(mask, mask), emit)


@intrinsic_op
def pick(_: Any, mask: VectorBatch, chosen: VectorBatch, otherwise: VectorBatch) -> Typed:
    return _lanewise(chosen(mask, chosen, chosen), lambda builder, *v: builder.select(*v))


@intrinsic_op
def reversed_if(_: Any, batch: NumbaType, flag: NumbaType) -> Typed:
    """If `flag`, map a batch or a scalar so that order is reversed. Twice restores it."""
    element = batch.element if isinstance(batch, VectorBatch) else batch
    word = ir.IntType(element.bitwidth)
    pattern = word(1 << (element.bitwidth - 1) if is_float(element) else -1)

    def emit(builder: Any, values: Any, reverse: Any) -> Any:
        def flipped(value: Any, bits: Any) -> Any:
            return builder.bitcast(builder.xor(builder.bitcast(value, bits.type), bits), value.type)

        bits = builder.select(reverse, pattern, word(0))
        if not isinstance(batch, VectorBatch):
            return flipped(values, bits)
        return [flipped(value, lanes.splat(builder, bits, batch.lanes)) for value in values]

    return _operation(batch(batch, types.boolean), emit)


@intrinsic_op
def count(_: Any, mask: VectorBatch) -> Typed:
    def emit(builder: Any, masks: Any) -> Any:
        counts = [builder.ctpop(lanes.mask_bits(builder, register)) for register in masks]
        return functools.reduce(builder.add, counts)

    return _operation(int64(mask), emit)


@intrinsic_op
def as_bits(_: Any, mask: VectorBatch) -> Typed:
    """One bit per element, the first element lowest."""

    def emit(builder: Any, masks: Any) -> Any:
        parts = [
            builder.shl(lanes.mask_bits(builder, register), I64(i * mask.lanes))
            for i, register in enumerate(masks)
        ]
        return functools.reduce(builder.or_, parts)

    return _operation(int64(mask), emit)


def _any(builder: Any, masks: Any) -> Any:
    merged = functools.reduce(builder.or_, masks)
    return builder.icmp_unsigned("!=", lanes.mask_bits(builder, merged), I64(0))


@intrinsic_op
def any_of(_: Any, mask: VectorBatch) -> Typed:
    return _operation(types.boolean(mask), _any)


@intrinsic_op
def all_of(_: Any, mask: VectorBatch) -> Typed:
    return _operation(
        types.boolean(mask),
        lambda builder, masks: builder.not_(_any(builder, map(builder.not_, masks))),
    )


@intrinsic_op
def any_nan(_: Any, batch: VectorBatch) -> Typed:
    def emit(builder: Any, registers: Any) -> Any:
        if not is_float(batch.element):
            return I1(0)
        pairs = zip(registers[::2], registers[1::2], strict=True)
        return _any(builder, [builder.fcmp_unordered("uno", *pair) for pair in pairs])

    return _operation(types.boolean(batch), emit)


@intrinsic_op
def counters(_: Any, like: VectorBatch, value: NumbaType) -> Typed:
    """One small integer for each element of a batch, all set to `value`."""
    bits = like.element.bitwidth
    result = VectorBatch(types.Integer.from_bitwidth(bits))

    def emit(builder: Any, _: Any, start: Any) -> Any:
        register = lanes.splat(builder, builder.trunc(start, ir.IntType(bits)), like.lanes)
        return [register] * like.registers

    return _operation(result(like, int64), emit)


@intrinsic_op
def add_one(_: Any, counts: VectorBatch, mask: VectorBatch) -> Typed:
    return _lanewise(
        counts(counts, mask), lambda builder, x, where: builder.sub(x, builder.sext(where, x.type))
    )


@intrinsic_op
def largest(_: Any, batch: VectorBatch) -> Typed:
    """The greatest element of a batch that holds no NaN."""

    def emit(builder: Any, registers: Any) -> Any:
        def larger(x: Any, y: Any) -> Any:
            return builder.select(emit_less(builder, batch.element, x, y), y, x)

        while len(registers) > 1:
            registers = list(map(larger, registers[::2], registers[1::2]))
        best, step = registers[0], batch.lanes // 2
        while step:
            swap = [lane ^ step for lane in range(batch.lanes)]
            order = ir.Constant(ir.VectorType(I32, batch.lanes), swap)
            best, step = larger(best, builder.shuffle_vector(best, best, order)), step // 2
        return builder.extract_element(best, I32(0))

    return _operation(batch.element(batch), emit)
