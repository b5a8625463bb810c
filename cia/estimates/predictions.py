"""Each algorithm's predicted cost on each of a common set of instances."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.ranking import rank
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import WeightedSample
from yielory.cia.estimates.trend import Floats, standardise
from yielory.protocol.runs import LAST, OK

_NO_LIMIT = 1 << 40
_PESSIMISM = 0.25
_NEIGHBOURS = 20
_RUNS_TO_PROVE = 4
_PRIOR_WEIGHT = 2.0
_MODEL_ERROR = 0.3  # of a prediction with no run nearby


class Predictions(NamedTuple):
    """Each has a row per instance and a column per algorithm. NaN: it has not run."""

    costs: Floats
    low: Floats
    high: Floats
    noise: Floats  # the standard error from sampling noise alone

    @property
    def pessimistic(self) -> Floats:
        return self.costs + (self.high - self.costs) * _PESSIMISM


def predict(
    sample: WeightedSample, instances: Indices, runs: Indices, algorithms: Indices
) -> Predictions:
    """Predict from the algorithms' runs among `runs`. `instances` also index the sample's runs."""
    runs = runs[np.isin(sample.rows["algorithm"][runs], algorithms)]
    tables = _ranked(sample, instances, runs, algorithms)
    penalty, episodes = sample.task.penalty, sample.rows[instances]
    unsolved = (episodes["outcome"] != OK) & (episodes["flags"] & LAST > 0)
    if len(runs) and sample.feature_names:
        nearby = _runs_nearby(sample, instances, runs)[:, algorithms]
        _penalise_extrapolation(Predictions(*tables), nearby, unsolved, penalty)
    if penalty is not None:
        tables[:3, unsolved[:, None] & (episodes["algorithm"][:, None] == algorithms)] = penalty
    return Predictions(*tables)


def _ranked(
    sample: WeightedSample, instances: Indices, runs: Indices, algorithms: Indices
) -> Floats:
    estimates = rank(sample.pool(runs), sample.pool(instances), sample.task, _NO_LIMIT)
    tables = np.full((len(Predictions._fields), len(instances), len(algorithms)), np.nan)
    for column, algorithm in enumerate(algorithms.tolist()):
        if estimate := estimates.get(sample.algorithms[algorithm]):
            low, high = np.sort(estimate.each[1:], axis=0)
            tables[:, :, column] = estimate.each[0], low, high, (high - low) / 4
    return tables


def _runs_nearby(sample: WeightedSample, instances: Indices, runs: Indices) -> Indices:
    """How many of the runs closest to each instance are each algorithm's."""
    coordinates = standardise(sample.features[np.concatenate([instances, runs])].astype(float))
    queries, references = np.split(coordinates.astype(np.float32), [len(instances)])
    count, width = min(_NEIGHBOURS, len(runs)), len(sample.algorithms)
    distances = (references**2).sum(axis=1) - 2 * queries @ references.T
    nearest = np.argpartition(distances, count - 1)[:, :count]
    cells = np.arange(len(queries))[:, None] * width + sample.rows["algorithm"][runs][nearest]
    return np.bincount(cells.ravel(), minlength=len(queries) * width).reshape(-1, width)


def _penalise_extrapolation(
    predictions: Predictions, nearby: Indices, unsolved: NDArray[np.bool_], penalty: float | None
) -> None:
    """Raise the predictions that rely on distant runs.

    A good selector runs an algorithm only where it does well, so its runs understate its cost
    elsewhere. Where it has few runs, its cost is moved towards the best of those that have many.
    """
    costs, high = predictions.costs, predictions.high
    proven = nearby >= np.minimum(_RUNS_TO_PROVE, nearby.max(axis=1, keepdims=True))
    floor = ceiling = np.where(proven, costs, np.inf).min(axis=1, keepdims=True)
    if penalty is not None:
        # At worst it is only as good as the others there, and fails where the chosen one did.
        typical = np.where(nearby > 0, costs, 0).sum(axis=1) / (nearby > 0).sum(axis=1)
        ceiling = np.maximum(floor, np.where(unsolved, penalty, typical)[:, None])
    prior_share = _PRIOR_WEIGHT / (nearby + _PRIOR_WEIGHT)
    high += np.sqrt(prior_share) * np.maximum(0, ceiling - costs)
    high += prior_share * np.maximum(0, costs) * _MODEL_ERROR
    costs += prior_share * np.maximum(0, floor - costs)
