"""The functions of an instance from which each algorithm's cost is composed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.protocol.rules.cuts import Floats

Indices = NDArray[np.intp]

# The groups of columns. Each has a prior variance of its own.
CONSTANT, TREND, SMOOTH, ROUGH, TIME, ISLAND = range(6)

_MAX_ISLANDS = 24
_PERIODS = 6
_SMOOTH_LENGTH = 1.5
_ROUGH_LENGTH = 1.0


class Basis(NamedTuple):
    values: Floats  # a row for each run
    groups: Indices  # of the columns


def build_basis(features: Floats, times: Floats, islands: Indices, centres: int) -> Basis:
    """Weighted at random, the columns approximate a Gaussian process (Nyström's method)."""
    logarithms, ranks = standardise(features), _ranks(features)
    blocks = {CONSTANT: np.ones((len(times), 1))}
    if ranks.shape[1]:
        distances, chosen = _spread_out(ranks, centres)
        near = np.sqrt(3) * distances[:, : centres // 3] / _SMOOTH_LENGTH
        blocks[TREND] = logarithms
        blocks[SMOOTH] = _whitened((1 + near) * np.exp(-near), chosen[: centres // 3])
        blocks[ROUGH] = _whitened(np.exp(-distances / _ROUGH_LENGTH), chosen)
    moments = np.linspace(times.min(), times.max() + 1, _PERIODS + 1)
    blocks[TIME] = np.column_stack(
        [np.interp(times, moments, row) for row in np.eye(len(moments))]
    ) - 1 / len(moments)
    if len(busiest := np.argsort(-np.bincount(islands), kind="stable")[:_MAX_ISLANDS]) > 1:
        blocks[ISLAND] = (islands[:, None] == busiest).astype(float)
    widths = [block.shape[1] for block in blocks.values()]
    return Basis(np.hstack(list(blocks.values())), np.repeat(list(blocks), widths))


def standardise(features: Floats) -> Floats:
    """Signed logarithms, scaled so that unrelated instances lie at a squared distance near 2."""
    known = np.isfinite(features)
    values = np.where(known, features, 0.0)
    varied = np.flatnonzero(np.ptp(values, axis=0) > 0)
    known, values = known[:, varied], values[:, varied]
    size = np.abs(values)
    # The unit is a small value of that feature, so that the user's unit does not matter.
    unit = np.maximum(np.where(size > 0, size, np.inf).min(axis=0), size.max(axis=0) * 1e-6)
    values = np.arcsinh(2 * values / unit)
    return _scaled(np.where(known, values - values.sum(axis=0) / known.sum(axis=0), 0.0))


def _ranks(features: Floats) -> Floats:
    """Scaled alike. A missing value is the highest, as it is to the rules."""
    ranks = np.empty(features.shape)
    for column, values in enumerate(features.T):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        # Also by distinct values, so that a rare one stands apart.
        ranks[:, column] = (counts.cumsum() - counts / 2)[places] / len(values) + places / len(
            counts
        )
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    return _scaled(ranks - ranks.mean(axis=0))


def _scaled(centred: Floats) -> Floats:
    scores: Floats = np.clip(centred / (centred.std(axis=0) + 1e-9), -6, 6)
    scores /= np.sqrt(max(1, centred.shape[1]))
    return scores


def _spread_out(points: Floats, most: int) -> tuple[Floats, list[int]]:
    """Centres that are far apart but where the points are, and each point's distance to them."""
    random, lengths = np.random.default_rng(0), (points**2).sum(axis=1)
    chosen, columns, nearest = [int(lengths.argmax())], [], np.full(len(points), np.inf)
    while True:
        squared = np.maximum(0, lengths + lengths[chosen[-1]] - 2 * points @ points[chosen[-1]])
        columns.append(squared)
        nearest = np.minimum(nearest, squared)
        if len(chosen) == most or nearest.max() < 1e-9:
            return np.sqrt(np.array(columns).T), chosen
        odds = (nearest**2).cumsum()
        chosen.append(int(np.searchsorted(odds, random.random() * odds[-1])))


def _whitened(similarities: Floats, centres: list[int]) -> Floats:
    root = np.linalg.cholesky(similarities[centres] + 1e-5 * np.eye(len(centres)))
    columns: Floats = similarities @ np.linalg.inv(root).T
    return columns
