"""What each algorithm would cost if it alone ran on the same instances.

A raw mean rewards whichever algorithm was given the easy instances. So every algorithm is priced
on one common sample, each instance from that algorithm's nearest runs. Those are carried over to
the instance along a fitted trend, which also takes out the speed of the machine that made them.
A run that was cut short only shows that the algorithm needs longer, as in Kaplan and Meier.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.trend import Floats, fit_trends, standardise
from yielory.cia.state.pool import Pool, ages, newest
from yielory.protocol.messages import TaskInfo
from yielory.protocol.runs import FAILED, LAST, OK, TIMED_OUT, Features, Rows

_RUNS_EACH = 1024
_RUNS_IN_ALL = 6144
_COMPARISONS = 1_500_000  # instances times runs, which bounds the time taken
_NEIGHBOURS = 16
# Squared distances, where two unrelated instances are about 2 apart.
_DISTANCE_OF_AGE = 0.1
_DISTANCE_FLOOR = 0.01
_DISTANCE_IF_ALIKE = 1.0
_WEIGHT_OF_IGNORANCE = 2.0
_FAILURE_FACTOR = 10.0
_OFTEN_UNSOLVED = 0.01


@dataclass(frozen=True)
class Estimate:
    cost: float
    low: float
    high: float
    # Those three rows, by sampled instance.
    each: Floats = field(default_factory=lambda: np.empty((3, 0)), compare=False, repr=False)


@dataclass(frozen=True)
class _Prices:
    """One algorithm on each sampled instance."""

    solved_cost: Floats
    unsolved: Floats  # probability
    undecided: Floats  # the probability, not counted as unsolved, that rests on runs cut short
    trust: Floats  # 0 where it has no run nearby, towards 1 where it has many
    effective_runs: float
    spread: float  # of its solved costs about their trend


def rank(
    pool: Pool,
    instances: Pool,
    task: TaskInfo,
    comparisons: int = _COMPARISONS,
    telling: list[int] | None = None,
) -> dict[str, Estimate]:
    """An estimate for every algorithm that has run. `instances` is the common sample.

    Instances are compared on the pool's `telling` columns, or else on all.
    """
    if not len(pool.rows) or not len(instances.rows):
        return {}
    chosen = newest(pool.rows["algorithm"], _RUNS_EACH, _RUNS_IN_ALL)
    compared = slice(None) if telling is None else telling
    islands, known = pool.tags["island"][chosen], pool.features[chosen][:, compared]
    chosen = chosen[~_warm_ups(pool.rows[chosen], islands, known)]
    rows, tags = pool.rows[chosen], pool.tags[chosen]
    count = min(len(instances.rows), comparisons // len(rows))
    sample = np.linspace(0, len(instances.rows) - 1, count).astype(np.intp)

    features = np.full((len(rows) + count, pool.features.shape[1]), np.nan)
    features[: len(rows)] = pool.features[chosen]
    columns = pool.feature_names.number(instances.feature_names.names)
    features[len(rows) :, columns] = instances.features[sample]
    places = standardise(features[:, compared])
    sample_islands = pool.islands.number(instances.islands.names)[instances.tags["island"][sample]]
    # An instance's `stream` tag holds the pool's serial at the time when it was solved.
    times = np.concatenate([tags["serial"], instances.tags["stream"][sample]]).astype(float)
    times = (times - times.max()) / max(1.0, np.ptp(times[len(rows) :]))

    solved = rows["outcome"] == OK
    logarithmic = bool((rows["cost"][solved] >= 0).all() and (rows["cost"][solved] > 0).any())
    level = np.where(solved, rows["cost"], 0.0)
    if logarithmic:
        level = np.log(np.maximum(level, level[level > 0].min() / 2))
    scale = 1.0 if logarithmic else float(np.abs(level).max()) or 1.0
    level /= scale
    islands = np.concatenate([tags["island"], sample_islands])
    trends = fit_trends(places, islands, rows["algorithm"], level, solved)

    hope = _hope(rows, task.timeout)
    prices: dict[str, _Prices] = {}
    for algorithm in np.unique(rows["algorithm"]):
        own = np.flatnonzero(rows["algorithm"] == algorithm)
        distances = _distances(places, times, own, len(rows))
        trend = trends(int(algorithm))
        prices[pool.algorithms.names[algorithm]] = _price(
            rows[own], distances, level[own] - trend[own], trend[len(rows) :], logarithmic, hope
        )
    return _totals(prices, task, logarithmic, scale)


def _hope(rows: Rows, timeout: float | None) -> Callable[[Floats], Floats]:
    """From the longest slice that a run has outlived, to its chance of finishing in time."""
    if timeout is None:
        return np.zeros_like
    endings = rows["outcome"][rows["flags"] & LAST > 0]
    # Where whole instances often go unsolved, it is as likely to finish as not. Elsewhere its
    # time is taken to have a Pareto tail.
    often = np.count_nonzero(endings != OK) > _OFTEN_UNSOLVED * len(endings)
    return lambda longest: np.clip(1 - longest / timeout, 0, 1) * (0.5 if often else 1.0)


def _warm_ups(rows: Rows, islands: NDArray[np.int32], features: Features) -> NDArray[np.bool_]:
    """First runs on an island that dwarf later ones on like instances: it compiled, or loaded."""
    _, firsts = np.unique(islands.astype(np.int64) << 16 | rows["algorithm"], return_index=True)
    first = np.zeros(len(rows), np.bool_)
    first[firsts] = True
    later = ~first & (rows["outcome"] == OK)
    ceiling = np.zeros(rows["algorithm"].max() + 1)
    np.maximum.at(ceiling, rows["algorithm"][later], rows["cost"][later])
    limit = 10 * ceiling[rows["algorithm"]]
    dwarfing = (limit > 0) & (rows["cost"] > limit) & (ages(rows["algorithm"]) >= 5)
    warm_ups: NDArray[np.bool_] = first & (rows["outcome"] == OK) & dwarfing
    if warm_ups.any():
        places = standardise(features.astype(float))
        for run in np.flatnonzero(warm_ups):
            others = places[later & (rows["algorithm"] == rows["algorithm"][run])]
            warm_ups[run] = ((others - places[run]) ** 2).sum(axis=1).min() < _DISTANCE_IF_ALIKE
    return warm_ups


def _distances(places: Floats, times: Floats, own: NDArray[np.intp], first: int) -> Floats:
    """From each sampled instance, which start at `first`, to each of one algorithm's runs."""
    here, there = places[first:], places[own]
    squared = (here**2).sum(1)[:, None] + (there**2).sum(1) - 2 * here @ there.T
    # Instances older than all the runs kept are spread over them, not heaped on the oldest few.
    oldest, span = times[own].min(), np.ptp(times[own]) + 1e-9
    when = np.where(times[first:] < oldest, oldest + (oldest - times[first:]) % span, times[first:])
    age = np.abs(when[:, None] - times[own])
    distances: Floats = np.maximum(squared, 0) + _DISTANCE_OF_AGE * age + _DISTANCE_FLOOR
    return distances


def _price(
    rows: Rows,
    distances: Floats,
    residual: Floats,
    trend: Floats,
    logarithmic: bool,
    hope: Callable[[Floats], Floats],
) -> _Prices:
    # In order of the time at which each run stopped being informative; a failure never solves.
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
    undecided = surviving[:, -1] * hope(longest)
    return _Prices(
        solved_cost=trend + offset,
        unsolved=surviving[:, -1] - undecided,
        undecided=undecided,
        trust=at_risk[:, 0] / (at_risk[:, 0] + _WEIGHT_OF_IGNORANCE),
        effective_runs=float(1 / (influence**2).sum()),
        spread=float(np.sqrt(((residual**2).sum() + 0.25) / max(1, solved.sum()))),
    )


def _totals(
    prices: dict[str, _Prices], task: TaskInfo, logarithmic: bool, scale: float
) -> dict[str, Estimate]:
    trust = np.array([price.trust for price in prices.values()])

    def doubted(values: Floats) -> Floats:
        # Where it has hardly been tried, an algorithm is not taken to beat the typical one.
        typical = values.mean(axis=0)
        raised: Floats = np.maximum(values, trust * values + (1 - trust) * typical)
        return raised

    def to_cost(level: Floats) -> Floats:
        costs = np.exp(np.minimum(level, 660)) if logarithmic else level * scale
        # With a penalty, costs are times, and no solved run outlasts the timeout.
        return costs if task.penalty is None else np.minimum(costs, task.timeout or np.inf)

    levels = doubted(np.array([price.solved_cost for price in prices.values()]))
    unsolved = doubted(np.array([price.unsolved for price in prices.values()]))
    worst = to_cost(levels).max(axis=0)
    penalty = worst + (_FAILURE_FACTOR - 1) * (worst if logarithmic else scale)
    if task.penalty is not None:
        penalty = np.full_like(worst, task.penalty)

    estimates = {}
    for (name, price), level, chance in zip(prices.items(), levels, unsolved, strict=True):
        runs, rate = price.effective_runs, float(chance.mean())
        level_error = 2 * price.spread / np.sqrt(runs)
        chance_error = 2 * np.sqrt(max(0.0, rate * (1 - rate)) / runs) + price.undecided
        each = []
        for side in (0, -1, 1):
            shifted = np.clip(chance + side * chance_error, 0, 1)
            each.append((1 - shifted) * to_cost(level + side * level_error) + shifted * penalty)
        bounds = [float(costs.mean()) for costs in each]
        estimates[name] = Estimate(bounds[0], min(bounds), max(bounds), np.array(each))
    return estimates
