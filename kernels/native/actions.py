"""The five actions that the engine chooses from.

Bracket (after Floyd and Rivest) draws about n^(2/3) elements, and selects in them two pivots that
almost surely enclose the rank. Quickselect draws one batch, and takes a closer pair. Heap Select,
Deterministic Select and rank counting need no sample. Nor does a level whose values lie between two
earlier pivots: it interpolates.
"""

import math

from yielory.kernels.native import simd
from yielory.kernels.native.compiler import Element, Pointer, jitable
from yielory.kernels.native.passes import DONE, GAVE_UP, SAW_NAN, STOP_AT_NAN, count_below
from yielory.kernels.native.scalars import (
    greater,
    highest_bit,
    lesser,
    lowest_bit,
    part_way,
    type_max,
    type_min,
)

# Distance of each pivot from the rank's expected place in the sample, in standard deviations.
BRACKET_MARGIN = 2.6
QUICKSELECT_MARGIN = 1.4
_STEPS_PER_ELEMENT = 24  # enough for the median of a million shuffled values
GROUP = 5


@jitable
def bracket_sample_size(size: int) -> int:
    bits = highest_bit(size)
    return (size >> (bits // 3)) * (4 - bits % 3) // 20 + 8  # type: ignore[no-any-return]


@jitable
def draw_sample(source: Pointer, size: int, sample: Pointer, sampled: int, seed: int) -> None:
    """One element from each of `sampled` equal strata, jittered in case the input is periodic."""
    stride = (size << 16) // sampled  # with 16 bits of fraction
    reach = lesser(stride >> 16, 1 << 30)
    noise = (size + seed) * 0x2545F4914F6CDD1D
    at = 0
    while at < sampled:
        noise += 0x61C8864680B583EB  # the golden ratio gives a low-discrepancy sequence
        place = (at * stride >> 16) + ((noise >> 32 & 0xFFFFFFFF) * reach >> 32)
        sample[at] = lesser(source[place], type_max(source))
        at += 1


@jitable
def pivot_ranks(size: int, rank: int, sampled: int, margin: float) -> tuple[int, int]:
    """Ranks in the sample on either side of `rank`. They may lie outside the sample."""
    share = (rank + 0.5) / size
    spread = margin * math.sqrt(sampled * share * (1.0 - share)) + 0.4 * margin * margin
    centre = share * sampled - 0.5
    return math.floor(centre - spread + 0.5), math.ceil(centre + spread - 0.5)


@jitable
def bracket_room(size: int, sampled: int, gap: int) -> int:
    """Room for what lies between pivots `gap` sample ranks apart. Too little once in 10,000."""
    room = math.floor((gap + 4.0 * math.sqrt(gap) + 6.0) * size / sampled)
    return room if room < size else size  # `min` and `int` would each be compiled separately


@jitable
def interpolate_pivots(
    source: Pointer, size: int, rank: int, low: Element, high: Element
) -> tuple[Element, Element, int]:
    """Pivots around `rank` in values that lie between two earlier ones, and how many they enclose.

    A narrow slice of most distributions is almost uniform, so a value can be guessed from its rank.
    Counting what lies below the guess corrects it, and shows how far it can be trusted.
    """
    unit = 1.0 / size
    error = rank - count_below(source, size, part_way(low, high, rank * unit))
    miss = abs(error * 1.0)
    spread = 2.2 * math.sqrt(miss) + 4.0 + miss * (0.1 + 3.0 * miss * unit)
    return (
        part_way(low, high, (rank + error - spread) * unit),
        part_way(low, high, (rank + error + spread + 1.0) * unit),
        math.floor(2.0 * spread),
    )


@jitable
def count_ties(sample: Pointer, sampled: int, low: Element, high: Element) -> tuple[int, int]:
    """How many of a sample equal a pivot, and how many lie between the two."""
    ties = inside = at = 0
    while at < sampled:
        ties += (sample[at] == low) + (sample[at] == high)
        inside += (sample[at] > low) & (sample[at] < high)
        at += 1
    return ties, inside


@jitable
def heap_select(
    source: Pointer, size: int, first: int, last: int, heap: Pointer, out: Pointer, flags: int
) -> int:
    """Keep the elements nearest to one end in a heap, with the wanted one on top.

    It writes the values at ranks `first` and `last`. `heap` needs room for `distance + 3`.
    It gives up on input whose order brings far more insertions than a shuffle would, and before
    its work can exceed a fixed multiple of `size`.
    """
    from_top = first > size - 1 - last
    held = size - first if from_top else last + 1
    at = 0
    while at < held:
        heap[at] = type_max(source)
        at += 1
    heap[held] = simd.reversed_if(type_max(source), True)  # so that every parent has two children
    depth = highest_bit(held) + 1
    most = _STEPS_PER_ELEMENT * size // depth
    batch, highest = simd.batch_size(source), simd.splat(type_max(source))
    worst = highest
    # On data with a trend, the end with the better value has most of what is wanted.
    backward = (source[0] < source[size - 1]) == from_top
    inserted = seen = 0
    while seen < size:
        step = lesser(size - seen, batch)
        at = size - seen - step if backward else seen
        values = simd.load(source, at) if step == batch else simd.load_part(source, at, step)
        if flags & STOP_AT_NAN and simd.any_nan(values):
            return SAW_NAN
        values = simd.pick(simd.below(values, highest), values, highest)
        values = simd.reversed_if(values, from_top)
        better = simd.below(values, worst)
        if simd.any_of(better):
            bits = simd.as_bits(better) & ~(-2 << (step - 1))
            while bits != 0:
                lane = highest_bit(bits) if backward else lowest_bit(bits)
                bits ^= 1 << lane
                value = simd.reversed_if(lesser(source[at + lane], type_max(source)), from_top)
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
                    worst = simd.splat(heap[0])
                    bits &= simd.as_bits(simd.below(values, worst))
            # A shuffle inserts about held * (1 + ln(seen / held)) elements.
            doublings = greater(highest_bit(seen + batch) - depth, -1)
            if inserted > lesser(most, held * (doublings + 4) + 24):
                return GAVE_UP
        seen += batch
    if first != last:
        runner_up = greater(heap[1], heap[2])
        out[1 if from_top else 0] = simd.reversed_if(runner_up, from_top)
    out[0 if from_top else last - first] = simd.reversed_if(heap[0], from_top)
    return DONE


@jitable
def group_medians(source: Pointer, groups: int, medians: Pointer) -> None:
    """The median of each five elements (Blum, Floyd, Pratt, Rivest and Tarjan)."""
    limit = type_max(source)
    group = 0
    while group < groups:
        at = GROUP * group
        a, b = lesser(source[at], limit), lesser(source[at + 1], limit)
        c, d = lesser(source[at + 2], limit), lesser(source[at + 3], limit)
        # Neither the least nor the greatest of four can be the median of five.
        low = greater(lesser(a, b), lesser(c, d))
        high = lesser(greater(a, b), greater(c, d))
        medians[group] = greater(lesser(low, high), lesser(source[at + 4], greater(low, high)))
        group += 1


@jitable
def count_ranks(source: Pointer, size: int, first: int, last: int) -> tuple[Element, Element, int]:
    """The values at two ranks, and how many elements equal the one plus how many the other.

    It compares all pairs without branches, so `size` may be at most one batch.
    A rank before the start gives `type_min`, and one past the end gives `type_max`.
    """
    highest, lowest = simd.splat(type_max(source)), simd.splat(type_min(source))
    values = simd.load_part(source, 0, size)
    values = simd.pick(simd.below(values, highest), values, highest)
    smaller = simd.counters(values, 0)
    at = 0
    while at < size:
        smaller = simd.add_one(smaller, simd.below(simd.splat(source[at]), values))
        at += 1
    # The value at a rank is the greatest that has at most that many below it.
    firsts, lasts = simd.counters(values, first), simd.counters(values, last)
    low = simd.largest(simd.pick(simd.at_most(smaller, firsts), values, lowest))
    high = simd.largest(simd.pick(simd.at_most(smaller, lasts), values, lowest))
    if last >= size:
        high = type_max(source)
    ties = simd.count(simd.equal(values, simd.splat(low)))
    if high != type_max(source):
        ties += simd.count(simd.equal(values, simd.splat(high)))
    return low, high, ties
