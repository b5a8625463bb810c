"""What selection saved against the best fixed algorithm."""

import math

import msgspec
import numpy as np

from yielory.cia.advice.prices import Prices
from yielory.cia.trend import Floats
from yielory.protocol.runs import FIRST, OK
from yielory.protocol.summary import Summary

# The algorithms find much the same instances hard, so making up for one's luck removes most of all.
_LUCK_LEFT = 0.3


class Saving(msgspec.Struct, frozen=True):
    """Totals over the whole run."""

    algorithm: str  # the best one to have kept throughout
    fixed_cost: float
    low: float
    high: float
    exact: bool
    oracle_cost: float | None = None


def find_saving(summary: Summary, prices: Prices) -> Saving:
    if known := summary.baselines:
        cost = known.best_single_cost
        return Saving(known.best_single, cost, cost, cost, True, known.oracle_cost)

    sample = prices.sample
    rows = sample.rows[prices.instances]
    weights, error = _calibrated(summary, prices)
    totals = []
    for algorithm, name in enumerate(sample.algorithms):
        # Where it was chosen and succeeded, its cost is known. Only the rest needs a price.
        rest = (rows["algorithm"] != algorithm) | (rows["outcome"] != OK)
        own = sample.rows[sample.runs_of(algorithm)]
        others = (own["flags"] & FIRST == 0) | (own["outcome"] != OK)
        tally = summary.algorithms[name]
        known_cost = tally.cost - np.nansum(own["cost"][others]) * tally.runs / len(own)
        cost, low, high = (
            float(weights[rest] @ table[rest, algorithm])
            for table in (prices.costs, prices.low, prices.high)
        )
        margin = error * abs(cost) if rest.any() else 0.0
        under, over = math.hypot(cost - low, margin), math.hypot(high - cost, margin)
        total = float(known_cost) + cost
        totals.append(Saving(name, total, total - under, total + over, exact=False))
    return min(totals, key=lambda saving: saving.fixed_cost)


def _calibrated(summary: Summary, prices: Prices) -> tuple[Floats, float]:
    """Weights that make up for unusually easy or hard instances, and the doubt that is left.

    Each algorithm's true mean cost is known, so its sample's luck is too. More than luck can
    explain is something else, such as a first call that compiled.
    """
    sample = prices.sample
    rows = sample.rows[prices.instances]
    weights, doubts = prices.weights.copy(), np.zeros(len(rows))
    for algorithm, name in enumerate(sample.algorithms):
        own, tally = rows["algorithm"] == algorithm, summary.algorithms[name]
        costs = rows["cost"][own]
        comparable = tally.solved == tally.runs == tally.episodes > len(costs) > 0
        if comparable and costs.min() >= 0 and costs.mean() > 0:
            luck = 2 * float((costs / costs.mean()).std() / np.sqrt(len(costs)))
            ratio = tally.cost / tally.runs / costs.mean()
            weights[own] *= np.clip(ratio, 1 / (1 + 1.5 * luck), 1 + 1.5 * luck)
            doubts[own] = luck * _LUCK_LEFT
    return weights, float(np.average(doubts, weights=weights))
