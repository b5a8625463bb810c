"""Pivots from a sample, for the two actions that use one.

Bracket (after Floyd and Rivest) draws about n^(2/3) elements, and selects in them two pivots that
almost surely enclose the rank. Quickselect draws one batch, and takes a bolder pair.
"""

import math

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import highest_bit, lesser, top

# Distance of each pivot from the rank's expected place in the sample, in standard deviations.
BRACKET_MARGIN = 2.6
QUICKSELECT_MARGIN = 1.2


@inner
def bracket_sample_size(size: int) -> int:
    bits = highest_bit(size)
    return (size >> (bits // 3)) * (4 - bits % 3) // 20 + 8  # type: ignore[no-any-return]


@inner
def draw_sample(source: Pointer, size: int, sample: Pointer, drawn: int, seed: int) -> None:
    """One element from each of `drawn` equal stretches, jittered so that no period can hide."""
    stride = (size << 16) // drawn  # with 16 bits of fraction
    reach = lesser(stride >> 16, 1 << 30)
    noise = (size + seed) * 0x2545F4914F6CDD1D
    at = 0
    while at < drawn:
        noise += 0x61C8864680B583EB  # by the golden ratio, the step least like any period
        place = (at * stride >> 16) + ((noise >> 32 & 0xFFFFFFFF) * reach >> 32)
        sample[at] = lesser(source[place], top(source))
        at += 1


@inner
def pivot_ranks(size: int, rank: int, drawn: int, margin: float) -> tuple[int, int]:
    """Ranks in the sample on either side of `rank`. They may lie outside the sample."""
    share = (rank + 0.5) / size
    spread = margin * math.sqrt(drawn * share * (1.0 - share)) + 0.4 * margin * margin
    centre = share * drawn - 0.5
    return math.floor(centre - spread + 0.5), math.ceil(centre + spread - 0.5)


@inner
def bracket_room(size: int, drawn: int, gap: int) -> int:
    """More than will lie between pivots `gap` sample ranks apart, but for one time in 10,000."""
    return min(size, int((gap + 4.0 * math.sqrt(gap) + 6.0) * size / drawn))


@inner
def survey(sample: Pointer, drawn: int, low: Element, high: Element) -> tuple[int, int]:
    """How many of a sample equal a pivot, and how many lie between the two."""
    ties = inside = at = 0
    while at < drawn:
        ties += (sample[at] == low) + (sample[at] == high)
        inside += (sample[at] > low) & (sample[at] < high)
        at += 1
    return ties, inside
