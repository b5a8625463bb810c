"""Made-up instances like those that a policy remembers.

It remembers a few hundred at most. They leave out the corners, where the most is at stake, and do
not show just where a border runs. Its model can be asked about any number.
"""

import numpy as np

from yielory.islands.policies.beliefs import Floats
from yielory.protocol.rules.cuts import is_flag

_MARGIN = 2  # mean gaps between values, by which a kind's range is widened at each end
_MOST_NUMBERS = 64  # with more, no sample would cover the space


def similar_instances(seen: Floats, count: int, rng: np.random.Generator) -> Floats:
    """About `count`. Each has the categories and missing values of one that was seen."""
    flags = np.array([is_flag(values) for values in seen.T], bool)
    kinds: dict[bytes, list[int]] = {}
    for row, marks in enumerate(np.where(flags, seen == 1, np.isnan(seen))):
        kinds.setdefault(marks.tobytes(), []).append(row)
    is_whole = ((seen == seen.round()) | np.isnan(seen)).all(axis=0)
    bounds = np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)])
    parts = [seen[:0]]
    for rows in kinds.values():
        kind, size = seen[rows], count * len(rows) // len(seen)
        varies = kind.min(axis=0) < kind.max(axis=0)
        if size and 0 < varies.sum() <= _MOST_NUMBERS:
            made = np.repeat(kind[:1], size, axis=0)
            made[:, varies] = _draw(kind[:, varies], bounds[:, varies], size, rng)
            parts.append(np.where(is_whole, made.round(), made))
    return np.concatenate(parts)


def _draw(seen: Floats, bounds: Floats, count: int, rng: np.random.Generator) -> Floats:
    """From a Gaussian copula: each column keeps its distribution, and its ties to the others."""
    ordered = np.sort(seen, axis=0)
    ranks = [np.searchsorted(*pair) for pair in zip(ordered.T, seen.T, strict=True)]
    # Cubed, a strong tie stays, as between the sides of a square, and one due to chance fades.
    correlation = np.atleast_2d(np.corrcoef(ranks)) ** 3
    variances, axes = np.linalg.eigh(correlation)
    scales = np.sqrt(np.where(variances > 1e-9, variances, 0.0))
    scores = rng.standard_normal((count, len(axes))) @ (axes * scales).T
    # A few values understate their range.
    margin = _MARGIN / len(seen)
    ends = _blend(ordered[0], ordered[-1], np.array([[-margin], [1 + margin]])).clip(*bounds)
    ordered = np.vstack([ends[0], ordered, ends[1]])
    places = (scores.argsort(axis=0).argsort(axis=0) + 0.5) * (len(ordered) - 1) / count
    low, high = (np.take_along_axis(ordered, places.astype(int) + step, axis=0) for step in (0, 1))
    return _blend(low, high, places % 1)


def _blend(low: Floats, high: Floats, share: Floats) -> Floats:
    """On a log scale, where there is one."""
    blend: Floats = np.where(low > 0, low * (high / low) ** share, low + (high - low) * share)
    return blend
