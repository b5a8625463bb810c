"""Heap Select: keep the elements nearest to one end in a heap, with the wanted one on top."""

from yielory.kernels.native.compiler import Pointer, inner
from yielory.kernels.native.machine import greater, highest_bit, lesser, lowest_bit, top
from yielory.kernels.native.passes import DONE, GAVE_UP, SAW_NAN, WATCH
from yielory.kernels.native.vectors import (
    any_nan,
    any_of,
    as_bits,
    batch_size,
    below,
    load,
    load_part,
    pick,
    reversed_if,
    splat,
)

_STEPS_PER_ELEMENT = 24  # enough for the median of a million shuffled values


@inner
def heap_select(
    source: Pointer, size: int, first: int, last: int, heap: Pointer, out: Pointer, flags: int
) -> int:
    """Write the values at ranks `first` and `last`. `heap` needs room for `distance + 3`.

    It gives up on input whose order brings far more insertions than a shuffle would, and before
    its work can exceed a fixed multiple of `size`.
    """
    from_top = first > size - 1 - last
    held = size - first if from_top else last + 1
    at = 0
    while at < held:
        heap[at] = top(source)
        at += 1
    heap[held] = reversed_if(top(source), True)  # so that every parent has two children
    depth = highest_bit(held) + 1
    most = _STEPS_PER_ELEMENT * size // depth
    batch, tops = batch_size(source), splat(top(source))
    worst = tops
    inserted = at = 0
    while at < size:
        values = load(source, at) if at + batch <= size else load_part(source, at, size - at)
        if flags & WATCH and any_nan(values):
            return SAW_NAN
        better = below(reversed_if(pick(below(values, tops), values, tops), from_top), worst)
        if any_of(better):
            bits = as_bits(better)
            while bits != 0 and at + lowest_bit(bits) < size:
                value = reversed_if(lesser(source[at + lowest_bit(bits)], top(source)), from_top)
                bits &= bits - 1
                if value < heap[0]:
                    inserted += 1
                    parent, child = 0, 1
                    while child < held:
                        child += heap[child + 1] > heap[child]
                        if heap[child] <= value:
                            break
                        heap[parent] = heap[child]
                        parent, child = child, 2 * child + 1
                    heap[parent] = value
            worst = splat(heap[0])
            # A shuffle inserts about held * (1 + ln(at / held)) elements.
            doublings = greater(highest_bit(at + batch) - depth, -1)
            if inserted > lesser(most, held * (doublings + 4) + 24):
                return GAVE_UP
        at += batch
    if first != last:
        runner_up = greater(heap[1], heap[2])
        out[1 if from_top else 0] = reversed_if(runner_up, from_top)
    out[0 if from_top else last - first] = reversed_if(heap[0], from_top)
    return DONE
