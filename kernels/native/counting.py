"""Rank counting: compare everything with everything, for at most one batch. It has no branches."""

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import bottom, top
from yielory.kernels.native.vectors import (
    add_one,
    at_most,
    below,
    count,
    equal,
    largest,
    load_part,
    pick,
    splat,
    tallies,
)


@inner
def count_ranks(source: Pointer, size: int, first: int, last: int) -> tuple[Element, Element, int]:
    """The values at two ranks, and how many elements equal the one plus how many the other.

    A rank before the start gives `bottom`, and one past the end gives `top`.
    """
    tops, bottoms = splat(top(source)), splat(bottom(source))
    values = load_part(source, 0, size)
    values = pick(below(values, tops), values, tops)
    smaller = tallies(values, 0)
    at = 0
    while at < size:
        smaller = add_one(smaller, below(splat(source[at]), values))
        at += 1
    # The value at a rank is the greatest that has at most that many below it.
    low = largest(pick(at_most(smaller, tallies(values, first)), values, bottoms))
    high = largest(pick(at_most(smaller, tallies(values, last)), values, bottoms))
    if last >= size:
        high = top(source)
    ties = count(equal(values, splat(low)))
    if high != top(source):
        ties += count(equal(values, splat(high)))
    return low, high, ties
