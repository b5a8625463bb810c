"""What each algorithm would have cost on the same instances."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.ranking import rank
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import Sample
from yielory.cia.estimates.trend import Floats, standardise
from yielory.protocol.runs import LAST, OK

_NO_LIMIT = 1 << 40
_CAUTION = 0.25
_NEIGHBOURS = 20
_RUNS_TO_PROVE = 4
_WEIGHT_OF_IGNORANCE = 2.0
_MODEL_ERROR = 0.3  # of a price with no run nearby


class Prices(NamedTuple):
    """Each has a line per instance and a column per algorithm. NaN: it has not run."""

    costs: Floats
    low: Floats
    high: Floats
    noise: Floats  # the part of the range that is chance alone, as a standard error

    @property
    def cautious(self) -> Floats:
        return self.costs + (self.high - self.costs) * _CAUTION


def price(sample: Sample, instances: Indices, runs: Indices, algorithms: Indices) -> Prices:
    """From those of `runs` that are the algorithms'. Instances are given as runs, too."""
    runs = runs[np.isin(sample.rows["algorithm"][runs], algorithms)]
    tables = _ranked(sample, instances, runs, algorithms)
    penalty, episodes = sample.task.penalty, sample.rows[instances]
    unsolved = (episodes["outcome"] != OK) & (episodes["flags"] & LAST > 0)
    if len(runs) and sample.feature_names:
        nearby = _runs_nearby(sample, instances, runs)[:, algorithms]
        _doubt(Prices(*tables), nearby, unsolved, penalty)
    if penalty is not None:
        tables[:3, unsolved[:, None] & (episodes["algorithm"][:, None] == algorithms)] = penalty
    return Prices(*tables)


def _ranked(sample: Sample, instances: Indices, runs: Indices, algorithms: Indices) -> Floats:
    estimates = rank(sample.pool(runs), sample.pool(instances), sample.task, _NO_LIMIT)
    tables = np.full((len(Prices._fields), len(instances), len(algorithms)), np.nan)
    for column, algorithm in enumerate(algorithms.tolist()):
        if estimate := estimates.get(sample.algorithms[algorithm]):
            low, high = np.sort(estimate.each[1:], axis=0)
            tables[:, :, column] = estimate.each[0], low, high, (high - low) / 4
    return tables


def _runs_nearby(sample: Sample, instances: Indices, runs: Indices) -> Indices:
    """How many of the runs closest to each instance are each algorithm's."""
    places = standardise(sample.features[np.concatenate([instances, runs])].astype(float))
    here, there = np.split(places.astype(np.float32), [len(instances)])
    count, width = min(_NEIGHBOURS, len(runs)), len(sample.algorithms)
    nearest = np.argpartition((there**2).sum(axis=1) - 2 * here @ there.T, count - 1)[:, :count]
    cells = np.arange(len(here))[:, None] * width + sample.rows["algorithm"][runs][nearest]
    return np.bincount(cells.ravel(), minlength=len(here) * width).reshape(-1, width)


def _doubt(
    prices: Prices, nearby: Indices, unsolved: NDArray[np.bool_], penalty: float | None
) -> None:
    """Raise the prices that rest on runs far away.

    A good selector runs an algorithm only where it does well, so its runs flatter it everywhere
    else. Where it has hardly run, it is not taken to beat the best of those that have.
    """
    costs, high = prices.costs, prices.high
    proven = nearby >= np.minimum(_RUNS_TO_PROVE, nearby.max(axis=1, keepdims=True))
    floor = ceiling = np.where(proven, costs, np.inf).min(axis=1, keepdims=True)
    if penalty is not None:
        # At worst it is only as good as the others there, and fails where the chosen one did.
        typical = np.where(nearby > 0, costs, 0).sum(axis=1) / (nearby > 0).sum(axis=1)
        ceiling = np.maximum(floor, np.where(unsolved, penalty, typical)[:, None])
    ignorance = _WEIGHT_OF_IGNORANCE / (nearby + _WEIGHT_OF_IGNORANCE)
    high += np.sqrt(ignorance) * np.maximum(0, ceiling - costs)
    high += ignorance * np.maximum(0, costs) * _MODEL_ERROR
    costs += ignorance * np.maximum(0, floor - costs)
