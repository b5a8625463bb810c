"""Entry points that let several ranks share one sample and one read of the array."""

from typing import Any

from yielory.kernels.native.machine import bottom, data_of, lesser, shift, top, width
from yielory.kernels.native.passes import DONE, SAW_NAN, SPARSE, TIES, sift
from yielory.kernels.native.sampling import draw_sample
from yielory.kernels.native.vectors import LARGEST_BATCH, batch_size

_BLOCK_BYTES = 1 << 14  # stays in the first-level cache while every bracket reads it


def sample(values: Any, drawn: Any) -> None:
    draw_sample(data_of(values), values.size, data_of(drawn), drawn.size, 0)


def sift_many(
    values: Any,
    drawn: Any,
    spans: Any,
    starts: Any,
    flags: int,
    pivots: Any,
    counts: Any,
    kept: Any,
) -> int:
    """`sift` between each pair of ranks in a sorted sample, into `kept` from each of `starts`.

    Fills in each bracket's pivots and four counts. The count kept is -1 if there was no room.
    """
    source, block = data_of(values), _BLOCK_BYTES // width(data_of(values))
    for at in range(0, values.size, block):
        size = lesser(values.size - at, block)
        for bracket in range(spans.shape[0]):
            first, last, held = spans[bracket, 0], spans[bracket, 1], counts[bracket, 2]
            if held < 0:
                continue
            low = pivots[bracket, 0] = drawn[first] if first >= 0 else bottom(source)
            high = pivots[bracket, 1] = drawn[last] if last < drawn.size else top(source)
            mode = TIES | flags
            if low == high or (last - first) * batch_size(source) * 4 < drawn.size:
                mode |= SPARSE
            target = shift(data_of(kept), starts[bracket] + held)
            room = starts[bracket + 1] - starts[bracket] - LARGEST_BATCH - held
            status, under, start, added, beyond = sift(
                shift(source, at), size, low, high, target, room, mode
            )
            if status == SAW_NAN:
                return status
            counts[bracket, 0] += under
            counts[bracket, 1] += start
            counts[bracket, 2] = held + added if status == DONE else -1
            counts[bracket, 3] += beyond
    return DONE
