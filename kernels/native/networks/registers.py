"""Whole vector registers in which each lane belongs to another row.

A column is one register's worth of memory. It holds the same place of every row.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from yielory.kernels.native import lanes
from yielory.kernels.native.compiler import VECTOR_BITS, NumbaType, intrinsic_op
from yielory.kernels.native.scalars import (
    BYTES,
    I1,
    I32,
    I64,
    WORDS,
    Typed,
    emit_less,
    int64,
    is_float,
    limits,
    operation,
    type_constant,
)

REGISTER_BYTES = VECTOR_BITS // 8


def _lanes(element: NumbaType) -> int:
    return int(VECTOR_BITS // element.bitwidth)


def _side(element: NumbaType) -> int:
    return min(_lanes(element), 16)


lane_count = type_constant(lambda element: (int64, _lanes(element)))
square_side = type_constant(lambda element: (int64, _side(element)))


def _column(builder: Any, columns: Any, element: NumbaType, place: Any) -> Any:
    kind = ir.VectorType(columns.type.pointee, _lanes(element))
    return builder.gep(builder.bitcast(columns, kind.as_pointer()), [place])


@intrinsic_op
def transpose(
    _: Any, source: NumbaType, source_step: NumbaType, target: NumbaType, target_step: NumbaType
) -> Typed:
    """Copy a square of `square_side`, so that its rows become columns. Steps are in bytes."""
    side = _side(source.dtype)
    half = side // 2

    def emit(builder: Any, pointer: Any, step: Any, out: Any, out_step: Any) -> None:
        kind = ir.VectorType(pointer.type.pointee, side)

        def row(start: Any, step: Any, i: int) -> Any:
            place = builder.gep(builder.bitcast(start, BYTES), [builder.mul(step, I64(i))])
            return builder.bitcast(place, kind.as_pointer())

        rows = [builder.load(row(pointer, step, i), align=1) for i in range(side)]
        zipped = [lane // 2 + lane % 2 * side for lane in range(side)]
        zips = [ir.Constant(ir.VectorType(I32, side), [i + h for i in zipped]) for h in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(x, y, order) for x, y in pairs for order in zips]
        for i, values in enumerate(rows):
            builder.store(values, row(out, out_step, i), align=1)

    return operation(types.none(source, int64, target, int64), emit)


@intrinsic_op
def copy_column(_: Any, source: NumbaType, target: NumbaType) -> Typed:
    def emit(builder: Any, *pointers: Any) -> None:
        start, end = (_column(builder, pointer, source.dtype, I64(0)) for pointer in pointers)
        builder.store(builder.load(start, align=1), end, align=1)

    return operation(types.none(source, target), emit)


@intrinsic_op
def replace_nans(_: Any, columns: NumbaType, place: NumbaType) -> Typed:
    """Turn a column's NaNs into infinity, and tell whether it had any."""
    element = columns.dtype

    def emit(builder: Any, start: Any, at: Any) -> Any:
        if not is_float(element):
            return I1(0)
        column = _column(builder, start, element, at)
        values = builder.load(column, align=1)
        missing = builder.fcmp_unordered("uno", values, values)
        found = builder.icmp_unsigned("!=", lanes.mask_bits(builder, missing), I64(0))
        with builder.if_then(found, likely=False):
            highest = ir.Constant(values.type, [limits(element)[1]] * _lanes(element))
            builder.store(builder.select(missing, highest, values), column, align=1)
        return found

    return operation(types.boolean(columns, int64), emit)


def exchanger(pairs: Sequence[tuple[int, int]]) -> Callable[..., Any]:
    """An operation that puts a few columns, listed at `places`, through a network of comparators.

    Places are offsets in words of 8 bytes, which an instruction can scale for itself.
    """
    count = 1 + max(high for _, high in pairs)

    def exchange(_: Any, columns: NumbaType, places: NumbaType) -> Typed:
        element = columns.dtype

        def emit(builder: Any, start: Any, listed: Any) -> None:
            kind = ir.VectorType(start.type.pointee, _lanes(element))

            # Read four at a time, and again for the stores: addresses would not fit in registers.
            def homes() -> Iterator[Any]:
                for i in range(count // 4):
                    four = builder.load(
                        builder.gep(builder.bitcast(listed, WORDS), [I64(i)]), align=2
                    )
                    for bit in range(0, 64, 16):
                        offset = builder.and_(builder.lshr(four, I64(bit)), I64(0xFFFF))
                        word = builder.gep(builder.bitcast(start, WORDS), [offset])
                        yield builder.bitcast(word, kind.as_pointer())

            wires = [builder.load(home, align=1) for home in homes()]
            for low, high in pairs:
                x, y = wires[low], wires[high]
                wires[low] = builder.select(emit_less(builder, element, x, y), x, y)
                if is_float(element) or element.bitwidth < 64:
                    wires[high] = builder.select(emit_less(builder, element, y, x), x, y)
                else:  # comparing these is slower than any logic
                    wires[high] = builder.xor(builder.xor(x, y), wires[low])
            for values, home in zip(wires, homes(), strict=True):
                builder.store(values, home, align=1)

        return operation(types.none(columns, places), emit)

    return intrinsic_op(exchange)
