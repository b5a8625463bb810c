"""What each algorithm would cost if it alone ran on the same instances.

A raw mean rewards whichever algorithm was given the easy instances. So every algorithm's cost is
predicted on one common sample, from its nearest runs to each instance. A fitted trend adjusts those
runs for the difference in features and in the speed of the machines. A run that was cut short is a
censored observation, as in the Kaplan-Meier estimator.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.comparisons import as_costs, as_gaps
from yielory.cia.estimates.trend import Floats, fit_trends, standardise
from yielory.cia.history.pool import RunPool, ages, newest
from yielory.protocol.messages import TaskInfo
from yielory.protocol.runs import FAILED, LAST, OK, PENALTY_FACTOR, TIMED_OUT, Features, Rows

_RUNS_PER_ALGORITHM = 1024
_MAX_RUNS = 6144
_COMPARISONS = 1_500_000  # instances times runs, which bounds the time taken
_NEIGHBOURS = 16
# Squared distances, where two unrelated instances are about 2 apart.
_AGE_WEIGHT = 0.1
_DISTANCE_FLOOR = 0.01
_SIMILAR_DISTANCE = 1.0
_PRIOR_WEIGHT = 2.0
_OFTEN_UNSOLVED = 0.01


@dataclass(frozen=True)
class CostEstimate:
    cost: float
    low: float
    high: float
    # Rows of cost, low and high, with a column per sampled instance.
    each: Floats = field(default_factory=lambda: np.empty((3, 0)), compare=False, repr=False)


@dataclass(frozen=True)
class _AlgorithmPrediction:
    """One algorithm on each sampled instance."""

    solved_cost: Floats
    unsolved: Floats  # probability
    undecided: Floats  # the probability, not counted as unsolved, that rests on runs cut short
    confidence: Floats  # 0 where it has no run nearby, towards 1 where it has many
    effective_runs: float
    spread: float  # of its solved costs about their trend


def rank(
    pool: RunPool,
    instances: RunPool,
    task: TaskInfo,
    comparisons: int = _COMPARISONS,
    relevant: list[int] | None = None,
) -> dict[str, CostEstimate]:
    """An estimate for every algorithm that has run. `instances` is the common sample.

    Instances are compared on the pool's `relevant` columns, or else on all.
    """
    if not len(pool.rows) or not len(instances.rows):
        return {}
    every, usable = as_gaps(pool_rows := pool.rows)
    chosen = usable[newest(every["algorithm"][usable], _RUNS_PER_ALGORITHM, _MAX_RUNS)]
    compared = slice(None) if relevant is None else relevant
    islands, known = pool.tags["island"][chosen], pool.features[chosen][:, compared]
    if not (is_relative := every is not pool_rows):
        chosen = chosen[~_warm_ups(every[chosen], islands, known)]
    rows, tags = every[chosen], pool.tags[chosen]
    count = min(len(instances.rows), comparisons // len(rows))
    sample = np.linspace(0, len(instances.rows) - 1, count).astype(np.intp)

    features = np.full((len(rows) + count, pool.features.shape[1]), np.nan)
    features[: len(rows)] = pool.features[chosen]
    columns = pool.feature_names.number(instances.feature_names.names)
    features[len(rows) :, columns] = instances.features[sample]
    coordinates = standardise(features[:, compared])
    sample_islands = pool.islands.number(instances.islands.names)[instances.tags["island"][sample]]
    # An instance's `stream` tag holds the pool's serial at the time when it was solved.
    times = np.concatenate([tags["serial"], instances.tags["stream"][sample]]).astype(float)
    times = (times - times.max()) / max(1.0, np.ptp(times[len(rows) :]))

    solved = rows["outcome"] == OK
    logarithmic = bool((rows["cost"][solved] >= 0).all() and (rows["cost"][solved] > 0).any())
    level = np.where(solved, rows["cost"], 0.0)
    if logarithmic:
        floor = max(level[level > 0].min() / 2, np.finfo(float).tiny)  # half of it may be zero
        level = np.log(np.maximum(level, floor))
    scale = 1.0 if logarithmic else float(np.abs(level).max()) or 1.0
    level /= scale
    islands = np.concatenate([tags["island"], sample_islands])
    trends = fit_trends(coordinates, islands, rows["algorithm"], level, solved)

    finish_probability = _finish_probability(rows, task.timeout)
    predictions: dict[str, _AlgorithmPrediction] = {}
    for algorithm in np.unique(rows["algorithm"]):
        own = np.flatnonzero(rows["algorithm"] == algorithm)
        distances = _distances(coordinates, times, own, len(rows))
        trend = trends(int(algorithm))
        predictions[pool.algorithms.names[algorithm]] = _predict(
            rows[own],
            distances,
            level[own] - trend[own],
            trend[len(rows) :],
            logarithmic,
            finish_probability,
        )
    estimates = _totals(predictions, task, logarithmic, scale)
    if not is_relative:
        return estimates
    costs = {
        name: as_costs(e.each, instances.rows[sample], pool_rows) for name, e in estimates.items()
    }
    return {
        name: replace(CostEstimate(*c.mean(axis=1).tolist()), each=c) for name, c in costs.items()
    }


def _finish_probability(rows: Rows, timeout: float | None) -> Callable[[Floats], Floats]:
    """Maps the longest time slice that a run exceeded to its chance of finishing in time."""
    if timeout is None:
        return np.zeros_like
    endings = rows["outcome"][rows["flags"] & LAST > 0]
    # Where whole instances often go unsolved, it is as likely to finish as not. Elsewhere its
    # time is taken to have a Pareto tail.
    often = np.count_nonzero(endings != OK) > _OFTEN_UNSOLVED * len(endings)
    return lambda longest: np.clip(1 - longest / timeout, 0, 1) * (0.5 if often else 1.0)


def _warm_ups(rows: Rows, islands: NDArray[np.int32], features: Features) -> NDArray[np.bool_]:
    """An island's first runs that are far slower than later, similar ones, as when compiling."""
    _, firsts = np.unique(islands.astype(np.int64) << 16 | rows["algorithm"], return_index=True)
    first = np.zeros(len(rows), np.bool_)
    first[firsts] = True
    later = ~first & (rows["outcome"] == OK)
    ceiling = np.zeros(rows["algorithm"].max() + 1)
    np.maximum.at(ceiling, rows["algorithm"][later], rows["cost"][later])
    limit = 10 * ceiling[rows["algorithm"]]
    much_slower = (limit > 0) & (rows["cost"] > limit) & (ages(rows["algorithm"]) >= 5)
    warm_ups: NDArray[np.bool_] = first & (rows["outcome"] == OK) & much_slower
    if warm_ups.any():
        coordinates = standardise(features.astype(float))
        for run in np.flatnonzero(warm_ups):
            others = coordinates[later & (rows["algorithm"] == rows["algorithm"][run])]
            warm_ups[run] = ((others - coordinates[run]) ** 2).sum(axis=1).min() < _SIMILAR_DISTANCE
    return warm_ups


def _distances(coordinates: Floats, times: Floats, own: NDArray[np.intp], first: int) -> Floats:
    """From each sampled instance, which start at `first`, to each of one algorithm's runs."""
    queries, references = coordinates[first:], coordinates[own]
    squared = (queries**2).sum(1)[:, None] + (references**2).sum(1) - 2 * queries @ references.T
    # Instances older than all the runs kept are spread over them, not all matched to the oldest.
    oldest, span = times[own].min(), np.ptp(times[own]) + 1e-9
    when = np.where(times[first:] < oldest, oldest + (oldest - times[first:]) % span, times[first:])
    age = np.abs(when[:, None] - times[own])
    distances: Floats = np.maximum(squared, 0) + _AGE_WEIGHT * age + _DISTANCE_FLOOR
    return distances


def _predict(
    rows: Rows,
    distances: Floats,
    residual: Floats,
    trend: Floats,
    logarithmic: bool,
    finish_probability: Callable[[Floats], Floats],
) -> _AlgorithmPrediction:
    # Sorted by the time of success or censoring. A failure counts as never finishing.
    stopped = np.where(rows["outcome"] == FAILED, np.inf, np.nan_to_num(rows["seconds"]))
    stopped[(rows["outcome"] == TIMED_OUT) & np.isnan(rows["seconds"])] = np.inf
    order = np.lexsort((rows["outcome"], stopped))
    distances, residual, solved = distances[:, order], residual[order], rows["outcome"][order] == OK

    neighbours = min(_NEIGHBOURS, len(rows))
    nearest = np.sort(np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours], axis=1)
    weights = 1 / np.take_along_axis(distances, nearest, axis=1)
    at_risk = weights[:, ::-1].cumsum(axis=1)[:, ::-1]
    surviving = np.cumprod(1 - weights * solved[nearest] / at_risk, axis=1)
    mass = -np.diff(surviving, axis=1, prepend=1.0) + 1e-12
    mass /= mass.sum(axis=1, keepdims=True)

    residual = np.where(solved, residual, 0.0)
    if logarithmic:
        offset = np.log((mass * np.exp(np.clip(residual[nearest], -300, 300))).sum(axis=1))
    else:
        offset = (mass * residual[nearest]).sum(axis=1)
    influence = np.bincount(nearest.ravel(), (weights / at_risk[:, :1]).ravel()) / len(trend)
    longest = stopped[order][nearest[:, -1]].astype(float)
    undecided = surviving[:, -1] * finish_probability(longest)
    return _AlgorithmPrediction(
        solved_cost=trend + offset,
        unsolved=surviving[:, -1] - undecided,
        undecided=undecided,
        confidence=at_risk[:, 0] / (at_risk[:, 0] + _PRIOR_WEIGHT),
        effective_runs=float(1 / (influence**2).sum()),
        spread=float(np.sqrt(((residual**2).sum() + 0.25) / max(1, solved.sum()))),
    )


def _totals(
    predictions: dict[str, _AlgorithmPrediction], task: TaskInfo, logarithmic: bool, scale: float
) -> dict[str, CostEstimate]:
    confidence = np.array([prediction.confidence for prediction in predictions.values()])

    def shrunk(values: Floats) -> Floats:
        # Where an algorithm has few runs, a value below the mean is shrunk towards the mean.
        typical = values.mean(axis=0)
        raised: Floats = np.maximum(values, confidence * values + (1 - confidence) * typical)
        return raised

    def to_cost(level: Floats) -> Floats:
        costs = np.exp(np.minimum(level, 660)) if logarithmic else level * scale
        # With a penalty, costs are times, and no solved run outlasts the timeout.
        return costs if task.penalty is None else np.minimum(costs, task.timeout or np.inf)

    levels = shrunk(np.array([prediction.solved_cost for prediction in predictions.values()]))
    unsolved = shrunk(np.array([prediction.unsolved for prediction in predictions.values()]))
    worst = to_cost(levels).max(axis=0)
    penalty = worst + (PENALTY_FACTOR - 1) * (worst if logarithmic else scale)
    if task.penalty is not None:
        penalty = np.full_like(worst, task.penalty)

    estimates = {}
    for (name, prediction), level, chance in zip(
        predictions.items(), levels, unsolved, strict=True
    ):
        runs, rate = prediction.effective_runs, float(chance.mean())
        level_error = 2 * prediction.spread / np.sqrt(runs)
        chance_error = 2 * np.sqrt(max(0.0, rate * (1 - rate)) / runs) + prediction.undecided
        each = []
        for side in (0, -1, 1):
            shifted = np.clip(chance + side * chance_error, 0, 1)
            each.append((1 - shifted) * to_cost(level + side * level_error) + shifted * penalty)
        bounds = [float(costs.mean()) for costs in each]
        estimates[name] = CostEstimate(bounds[0], min(bounds), max(bounds), np.array(each))
    return estimates
