"""Where each of NumPy's methods places a quantile among sorted values.

A place is computed as NumPy computes it, and in the precision of `q`, since one rounding decides
which element a discrete method picks.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from yielory.kernels.inputs import Array

Position = Callable[[Any, Array], Any]  # from a count and quantiles to fractional ranks
_MOST_REMEMBERED = 128  # quantiles; placing a few takes longer than selecting them from thousands


def _times(n: Any, q: Array) -> Any:
    return np.multiply(n, q, dtype=q.dtype)


def _plotting_position(alpha: float, beta: float) -> Position:
    return lambda n, q: _times(n, q) + (alpha + q * (1 - alpha - beta)) - 1


def _halfway(place: Array, offset: int = 0) -> Any:
    """Between the whole ranks on either side, which a narrow float may be unable to hold."""
    return (np.add(np.floor(place), np.ceil(place), dtype=np.float64) + offset) / 2


def _closest_observation(n: Any, q: Array) -> Any:
    place = _times(n, q) - 1 - 0.5
    whole = np.floor(place)
    return whole + ((place != whole) | (whole % 2 == 0))


# Hyndman and Fan's nine definitions (1996), and NumPy's four variants of the linear one.
DISCRETE: dict[str, Position] = {
    "inverted_cdf": lambda n, q: np.ceil(_times(n, q) - 1),
    "closest_observation": _closest_observation,
    "lower": lambda n, q: np.floor(_times(n - 1, q)),
    "higher": lambda n, q: np.ceil(_times(n - 1, q)),
    "nearest": lambda n, q: np.rint(_times(n - 1, q)),
}
METHODS: dict[str, Position] = {
    "linear": lambda n, q: _times(n - 1, q),
    "averaged_inverted_cdf": lambda n, q: _halfway(_times(n, q) - 1, 1),
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    "midpoint": lambda n, q: _halfway(_times(n - 1, q)),
    **DISCRETE,
}


class Places(NamedTuple):
    """Which ranks some quantiles need: one row for each count, or one for all."""

    ranks: Array  # one for each quantile or, if there are weights, two
    weights: Array | None  # of the second rank of each pair


def places(method: str, counts: int | Array, q: Array) -> Places:
    """`counts` is one number or a column of them. The result may be shared: do not change it."""
    if isinstance(counts, int) and q.size <= _MOST_REMEMBERED:
        return _remembered(method, counts, q.dtype, q.tobytes())
    return _places(method, counts, q)


@functools.lru_cache(maxsize=256)
def _remembered(method: str, count: int, dtype: np.dtype[Any], q: bytes) -> Places:
    return _places(method, count, np.frombuffer(q, dtype))


def _places(method: str, counts: int | Array, q: Array) -> Places:
    overflows = q.itemsize == 2 and np.max(counts) > float(np.finfo(np.float16).max)
    q = q.astype(np.float64 if q.dtype.kind != "f" or overflows else q.dtype.type).reshape(1, -1)
    exact = METHODS[method](counts, q).astype(np.promote_types(q.dtype, np.float64), copy=False)
    exact = np.minimum(np.maximum(exact, 0), counts - 1)
    ranks = exact.astype(np.int64)
    if not (weights := exact - ranks).any():
        return Places(ranks, None)
    pairs = ranks.repeat(2, axis=1)
    pairs[:, 1::2] += weights > 0
    return Places(pairs, weights)
