"""Where a quantile lies among the ranks, and its value between two neighbours.

The methods are Hyndman and Fan's nine and NumPy's four. The arithmetic is in NumPy's order, so
that both round to the same rank. These functions are compiled, and also called as they stand.
"""

import math

METHODS = {
    name: code
    for code, name in enumerate(
        (
            "linear",
            "midpoint",
            "averaged_inverted_cdf",
            "interpolated_inverted_cdf",
            "hazen",
            "weibull",
            "median_unbiased",
            "normal_unbiased",
            "lower",
            "higher",
            "nearest",
            "inverted_cdf",
            "closest_observation",
        )
    )
}
LINEAR, MIDPOINT, AVERAGED, INTERPOLATED, HAZEN, WEIBULL, MEDIAN_UNBIASED = range(7)
LOWER, HIGHER, NEAREST, INVERTED, CLOSEST = range(8, 13)  # these return an element as it is
MEDIAN = -1  # linear, but rounded as a mean is


def locate(size: int, q: float, method: int) -> tuple[int, float]:
    """A rank, and the weight in [0, 1) of the next one."""
    if method <= MIDPOINT or LOWER <= method <= NEAREST:
        place = (size - 1) * q
    elif method == CLOSEST:
        place = size * q - 1 - 0.5
    elif method == AVERAGED or method == INVERTED:  # noqa: SIM109
        place = size * q - 1
    else:
        alpha = beta = 3 / 8
        if method == INTERPOLATED:
            alpha, beta = 0.0, 1.0
        elif method <= MEDIAN_UNBIASED:
            alpha = beta = 0.5 if method == HAZEN else 0.0 if method == WEIBULL else 1 / 3
        place = size * q + (alpha + q * (1 - alpha - beta)) - 1
    if place < 0 or size == 0:
        return 0, 0.0
    if place >= size - 1:
        return size - 1, 0.0
    rank = math.floor(place)
    weight = place - rank
    if method == MIDPOINT:
        return rank, 0.5 if weight > 0 else 0.0
    if method == AVERAGED:
        return (rank + 1, 0.0) if weight > 0 else (rank, 0.5)
    if method < LOWER:
        return rank, weight
    if method == NEAREST:
        return rank + (weight > 0.5 or (weight == 0.5 and rank & 1 == 1)), 0.0
    if method == CLOSEST:
        return rank + (weight > 0 or rank & 1 == 0), 0.0
    return rank + (weight > 0 and method != LOWER), 0.0


def blend(low: float, high: float, weight: float, method: int) -> float:
    """The value `weight` of the way from `low` to `high`, without overflow or a needless NaN."""
    if weight == 0 or low == high:
        return low
    gap = high - low
    if method == MEDIAN:
        value = (low + high) / 2
    else:
        value = low + gap * weight if weight < 0.5 else high - gap * (1 - weight)
    return value if value - value == 0 else low * (1 - weight) + high * weight
