"""What selection saved against the best fixed algorithm."""

import math

import msgspec
import numpy as np

from yielory.cia.estimates.predictions import Predictions
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import WeightedSample
from yielory.cia.estimates.trend import Floats
from yielory.protocol.runs import FIRST, OK
from yielory.protocol.summary import Summary

# The share of sampling error left after calibration: algorithms find the same instances hard.
_RESIDUAL_ERROR = 0.3


class Saving(msgspec.Struct, frozen=True):
    """Totals over the whole run."""

    algorithm: str  # the best one to have kept throughout
    fixed_cost: float
    low: float
    high: float
    exact: bool
    oracle_cost: float | None = None


def estimate_saving(
    summary: Summary,
    sample: WeightedSample,
    instances: Indices,
    algorithms: Indices,
    predictions: Predictions,
) -> Saving:
    if known := summary.baselines:
        cost = known.best_single_cost
        return Saving(known.best_single, cost, cost, cost, True, known.oracle_cost)

    rows = sample.rows[instances]
    weights, error = _calibrated(summary, sample, instances)
    totals = []
    for column, algorithm in enumerate(algorithms.tolist()):
        # Where it was chosen and succeeded, its cost is known. Only the rest needs a prediction.
        rest = (rows["algorithm"] != algorithm) | (rows["outcome"] != OK)
        own = sample.rows[sample.uniform_runs_of(algorithm)]
        others = (own["flags"] & FIRST == 0) | (own["outcome"] != OK)
        name = sample.algorithms[algorithm]
        counts = summary.algorithms[name]
        known_cost = counts.cost - float(np.nansum(own["cost"][others])) * counts.runs / len(own)
        cost, low, high = (float(weights[rest] @ table[rest, column]) for table in predictions[:3])
        under, over = math.hypot(cost - low, error * cost), math.hypot(high - cost, error * cost)
        total = known_cost + cost
        totals.append(Saving(name, total, total - under, total + over, exact=False))
    return min(totals, key=lambda saving: saving.fixed_cost)


def _calibrated(
    summary: Summary, sample: WeightedSample, instances: Indices
) -> tuple[Floats, float]:
    """Weights that correct for unusually easy or hard instances, and the remaining error.

    Each algorithm's true mean cost is known, so its sample's error is too. The correction is capped
    at three standard errors, since more has another cause, such as a first call that compiled.
    """
    rows, weights = sample.rows[instances], sample.weights[instances]
    errors = np.zeros(len(rows))
    for algorithm, name in enumerate(sample.algorithms):
        own, counts = rows["algorithm"] == algorithm, summary.algorithms[name]
        costs = rows["cost"][own]
        comparable = counts.solved == counts.runs == counts.episodes > len(costs) > 0
        if comparable and costs.min() >= 0 and costs.mean() > 0:
            error = float((costs / costs.mean()).std() / np.sqrt(len(costs)))
            ratio = counts.cost / counts.runs / costs.mean()
            weights[own] *= np.clip(ratio, 1 / (1 + 3 * error), 1 + 3 * error)
            errors[own] = 2 * error * _RESIDUAL_ERROR
    return weights, float(np.average(errors, weights=weights))
