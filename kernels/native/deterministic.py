"""Deterministic Select (Blum, Floyd, Pratt, Rivest and Tarjan): pivot on a median of medians."""

from yielory.kernels.native.compiler import Pointer, inner
from yielory.kernels.native.machine import greater, lesser, top

GROUP = 5


@inner
def group_medians(source: Pointer, groups: int, medians: Pointer) -> None:
    """The median of each run of five elements."""
    limit = top(source)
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
