"""What selection saved against the best fixed algorithm."""

import math

import msgspec
import numpy as np

from yielory.cia.estimates.prices import Prices
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import Sample
from yielory.cia.estimates.trend import Floats
from yielory.protocol.runs import FIRST, OK
from yielory.protocol.summary import Summary

# Algorithms find much the same instances hard, so making up for one's luck removes most of all.
_LUCK_LEFT = 0.3


class Saving(msgspec.Struct, frozen=True):
    """Totals over the whole run."""

    algorithm: str  # the best one to have kept throughout
    fixed_cost: float
    low: float
    high: float
    exact: bool
    oracle_cost: float | None = None


def find_saving(
    summary: Summary, sample: Sample, instances: Indices, algorithms: Indices, prices: Prices
) -> Saving:
    if known := summary.baselines:
        cost = known.best_single_cost
        return Saving(known.best_single, cost, cost, cost, True, known.oracle_cost)

    rows = sample.rows[instances]
    weights, error = _calibrated(summary, sample, instances)
    totals = []
    for column, algorithm in enumerate(algorithms.tolist()):
        # Where it was chosen and succeeded, its cost is known. Only the rest needs a price.
        rest = (rows["algorithm"] != algorithm) | (rows["outcome"] != OK)
        own = sample.rows[sample.fair_runs_of(algorithm)]
        others = (own["flags"] & FIRST == 0) | (own["outcome"] != OK)
        name = sample.algorithms[algorithm]
        tally = summary.algorithms[name]
        known_cost = tally.cost - float(np.nansum(own["cost"][others])) * tally.runs / len(own)
        cost, low, high = (float(weights[rest] @ table[rest, column]) for table in prices[:3])
        under, over = math.hypot(cost - low, error * cost), math.hypot(high - cost, error * cost)
        total = known_cost + cost
        totals.append(Saving(name, total, total - under, total + over, exact=False))
    return min(totals, key=lambda saving: saving.fixed_cost)


def _calibrated(summary: Summary, sample: Sample, instances: Indices) -> tuple[Floats, float]:
    """Weights that make up for unusually easy or hard instances, and the doubt that is left.

    Each algorithm's true mean cost is known, so its sample's luck is too. More than luck can
    explain is something else, such as a first call that compiled.
    """
    rows, weights = sample.rows[instances], sample.weights[instances]
    doubts = np.zeros(len(rows))
    for algorithm, name in enumerate(sample.algorithms):
        own, tally = rows["algorithm"] == algorithm, summary.algorithms[name]
        costs = rows["cost"][own]
        comparable = tally.solved == tally.runs == tally.episodes > len(costs) > 0
        if comparable and costs.min() >= 0 and costs.mean() > 0:
            error = float((costs / costs.mean()).std() / np.sqrt(len(costs)))
            ratio = tally.cost / tally.runs / costs.mean()
            weights[own] *= np.clip(ratio, 1 / (1 + 3 * error), 1 + 3 * error)
            doubts[own] = 2 * error * _LUCK_LEFT
    return weights, float(np.average(doubts, weights=weights))
