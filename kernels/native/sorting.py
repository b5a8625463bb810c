"""A stable argsort from a plain sort of integers, which NumPy does three times as fast.

Each integer has a value's leading bits above its index. `pack` makes them, the caller sorts them,
and `unpack` puts right the few neighbours that those bits could not tell apart.
"""

from typing import Any

import numpy as np

from yielory.kernels.native.scalars import (
    address_of,
    data_of,
    greater,
    has_nans,
    highest_bit,
    lesser,
    ordinal,
    pointer_to,
    shift,
)
from yielory.kernels.native.simd import reversed_if

_MOST = 2**63 - 1
_MOVES_PER_ELEMENT = 4


def pack(rows: Any, descending: bool, packed: Any) -> None:
    """Each of `rows` must be contiguous, but they may overlap. NaN is last either way."""
    size = rows.shape[1]
    index_bits = highest_bit(size) + 1
    for row in range(rows.shape[0]):
        source = pointer_to(address_of(data_of(rows)) + row * rows.strides[0], data_of(rows))
        out = shift(data_of(packed), row * size)
        # Separate loops, because LLVM cannot vectorise them as one.
        for at in range(size):
            key = ordinal(reversed_if(source[at], descending))
            out[at] = key if source[at] == source[at] else _MOST
        least, most = np.int64(_MOST), np.int64(~_MOST)
        for at in range(size):
            least = lesser(least, out[at])
            # With one added, a NaN's key wraps around and is not the greatest.
            most = greater(most, np.int64(np.uint64(out[at]) + np.uint64(has_nans(source))))
        reach = np.int64(np.uint64(most) - np.uint64(least)) | 1
        dropped = np.uint64(greater(highest_bit(reach) + index_bits - 61, 0))
        for at in range(size):
            leading = np.int64(np.uint64(out[at]) - np.uint64(least) >> dropped)
            is_nan = has_nans(source) & (out[at] == _MOST)
            out[at] = (1 << 62 if is_nan else leading << index_bits) | at


def unpack(rows: Any, descending: bool, packed: Any, ordered: Any) -> bool:
    """Turn sorted integers into indices, and write their values to `ordered`.

    False if too many were out of order for that to be quick. The results are then unusable.
    """
    size = rows.shape[1]
    mask, moves = (2 << highest_bit(size)) - 1, _MOVES_PER_ELEMENT * packed.size
    for row in range(rows.shape[0]):
        source = pointer_to(address_of(data_of(rows)) + row * rows.strides[0], data_of(rows))
        order, out = shift(data_of(packed), row * size), shift(data_of(ordered), row * size)
        for at in range(size):
            index, place = order[at] & mask, at
            value = source[index]
            while place > 0 and (value > out[place - 1] if descending else value < out[place - 1]):
                order[place], out[place] = order[place - 1], out[place - 1]
                place -= 1
                moves -= 1
                if moves < 0:
                    return False
            order[place], out[place] = index, value
    return True
