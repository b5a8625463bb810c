"""The operations whose best code differs between instruction sets."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from yielory.kernels.native.compiler import FEATURES, IS_ARM64, VECTOR_BITS
from yielory.kernels.native.scalars import BYTES, I8, I32, I64, call

# The fewest bits in a lane that can be compressed. Narrower elements are widened for that.
NARROWEST = 8 if VECTOR_BITS == 512 and "+avx512vbmi2" in FEATURES else 32

# LLVM does not reliably find these for itself, and its loop over lanes is three times slower.
_PERMUTE = (
    "llvm.x86.avx2.permd"
    if VECTOR_BITS == 256
    else "llvm.x86.ssse3.pshuf.b.128"
    if "+ssse3" in FEATURES
    else "llvm.aarch64.neon.tbl1.v16i8"
    if IS_ARM64
    else None
)


def bits_of(lane: Any) -> int:
    return {"float": 32, "double": 64}.get(str(lane)) or int(lane.width)


def suffix(vector: Any) -> str:
    """A vector type as the names of LLVM's intrinsics spell it."""
    kind = "i" if isinstance(vector.element, ir.IntType) else "f"
    return f"v{vector.count}{kind}{bits_of(vector.element)}"


def splat(builder: Any, value: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    zeros = ir.Constant(ir.VectorType(I32, count), None)
    return builder.shuffle_vector(builder.insert_element(blank, value, I32(0)), blank, zeros)


def mask_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


def compress(builder: Any, vector: Any, mask: Any) -> Any:
    """Move the lanes that `mask` selects to the front. The others hold anything."""
    kind = vector.type
    if bits_of(kind.element) < NARROWEST:
        wide = builder.zext(vector, ir.VectorType(I32, kind.count))
        return builder.trunc(compress(builder, wide, mask), kind)
    if VECTOR_BITS == 512:
        # Merging into the source avoids a false dependency of the zeroing form on AMD.
        name = f"llvm.x86.avx512.mask.compress.{suffix(kind)}"
        return call(builder, name, kind, vector, vector, mask)
    return _compress_by_table(builder, vector, mask)


def _compress_by_table(builder: Any, vector: Any, mask: Any) -> Any:
    """Look up a permutation by the mask."""
    lanes = vector.type.count
    unit = I32 if VECTOR_BITS == 256 else I8
    units = ir.VectorType(unit, VECTOR_BITS // unit.width)
    name = f"yielory_compress_{lanes}_of_{suffix(units)}"
    table = builder.module.globals.get(name)
    if table is None:
        unselected = 1 - (np.arange(1 << lanes)[:, None] >> np.arange(lanes) & 1)
        order = np.argsort(unselected, axis=1, kind="stable")
        rows = np.arange(units.count).reshape(lanes, -1)[order].astype(f"i{unit.width // 8}")
        content = cgutils.make_bytearray(rows.tobytes())
        table = cgutils.global_constant(builder.module, name, content, linkage="linkonce_odr")
        table.align = 64
    row = builder.gep(builder.bitcast(table, units.as_pointer()), [mask_bits(builder, mask)])
    indices, source = builder.load(row), builder.bitcast(vector, units)
    if _PERMUTE:
        return builder.bitcast(call(builder, _PERMUTE, units, source, indices), vector.type)
    result = ir.Constant(units, ir.Undefined)
    for place in map(I32, range(units.count)):
        picked = builder.extract_element(source, builder.extract_element(indices, place))
        result = builder.insert_element(result, picked, place)
    return builder.bitcast(result, vector.type)


def keep_wide(builder: Any, mask: Any, lane_bits: int) -> Any:
    """The same mask, kept as wide as its data.

    Without mask registers, LLVM would pack a mask that crosses a branch, only to unpack it again.
    """
    if VECTOR_BITS == 512 or lane_bits < 32:
        return mask
    count = mask.type.count
    words = ir.VectorType(ir.IntType(lane_bits), count)
    floats = ir.VectorType(ir.FloatType() if lane_bits == 32 else ir.DoubleType(), count)
    wide = builder.bitcast(builder.sext(mask, words), floats)
    fenced = call(builder, f"llvm.arithmetic.fence.{suffix(floats)}", floats, wide)
    return builder.icmp_signed("<", builder.bitcast(fenced, words), ir.Constant(words, None))


def load_whole(builder: Any, pointer: Any, kind: Any, registers: int) -> list[Any]:
    start = builder.bitcast(pointer, kind.as_pointer())
    return [builder.load(builder.gep(start, [I64(i)]), align=1) for i in range(registers)]


def load_part(builder: Any, pointer: Any, count: Any, padding: Any, registers: int) -> list[Any]:
    """Load `count` elements and pad the rest, touching no memory beyond them."""
    kind = padding.type
    lane_bits = bits_of(kind.element)
    if "+avx512bw" in FEATURES or (VECTOR_BITS > 128 and lane_bits >= 32):
        index = ir.IntType(max(lane_bits, 32))
        counts = splat(builder, builder.trunc(count, index), kind.count)
        start = builder.bitcast(pointer, kind.as_pointer())
        loaded = []
        for i in range(registers):
            places = ir.Constant(counts.type, list(range(i * kind.count, (i + 1) * kind.count)))
            mask = builder.icmp_signed("<", places, counts)
            name = f"llvm.masked.load.{suffix(kind)}.p0"
            where = builder.gep(start, [I64(i)])
            loaded.append(call(builder, name, kind, where, I32(1), mask, padding))
        return loaded
    with builder.goto_entry_block():
        staging = builder.alloca(kind, registers)
    for i in range(registers):
        builder.store(padding, builder.gep(staging, [I64(i)]))
    ends = (builder.bitcast(staging, BYTES), builder.bitcast(pointer, BYTES))
    cgutils.raw_memcpy(builder, *ends, count, lane_bits // 8)
    return load_whole(builder, staging, kind, registers)
