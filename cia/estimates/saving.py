"""What selection saved against the best fixed algorithm, and where any excess went."""

from collections.abc import Iterator

import numpy as np

from yielory.cia.estimates.ranking import CostEstimate, Estimator, typical
from yielory.protocol.runs import DISCARDED, LAST, OK
from yielory.protocol.summary import Excess, Saving

_MAX_EXCESSES = 3
_LEAST_EXCESS = 0.1  # as a share of the largest


def estimate_saving(estimator: Estimator, best: str, estimate: CostEstimate) -> Saving:
    summary, sample = estimator.snapshot.summary, estimator.sample
    cost, unsolved_cost = summary.cost, estimator.predictions.unsolved_cost
    if summary.penalty is None and summary.unsolved:
        # The summary counts only what was spent, but the fixed algorithm's failures have a price.
        cost += summary.unsolved * unsolved_cost - _spent_in_vain(estimator)
    fixed, low, high = (figure * summary.episodes for figure in estimate[:3])
    excesses = []
    if cost > fixed and best in sample.algorithms:
        found = sorted(_excesses(estimator, sample.algorithms.index(best)), key=lambda e: -e.cost)
        excesses = [e for e in found[:_MAX_EXCESSES] if e.cost > _LEAST_EXCESS * found[0].cost > 0]
    known = summary.baselines
    return Saving(
        algorithm=best,
        episodes=summary.episodes,
        cost=cost,
        fixed_cost=fixed,
        low=low,
        high=high,
        exact=known is not None,
        oracle_cost=known.oracle_cost if known else None,
        unsolved_cost=unsolved_cost,
        excesses=tuple(excesses),
    )


def _spent_in_vain(estimator: Estimator) -> float:
    """On the last attempts of unsolved episodes."""
    rows = estimator.sample.rows
    ends = rows[(rows["outcome"] != OK) & (rows["flags"] & (LAST | DISCARDED) == LAST)]
    usual = float(np.nan_to_num(ends["cost"]).mean()) if len(ends) else 0.0
    return estimator.snapshot.summary.unsolved * usual


def _excesses(estimator: Estimator, best: int) -> Iterator[Excess]:
    summary, sample, predictions = (
        estimator.snapshot.summary,
        estimator.sample,
        estimator.predictions,
    )
    rows, names = sample.rows, sample.algorithms
    unsolved = summary.unsolved - float(predictions.unsolved[best] @ sample.weights)
    yield Excess("instances left unsolved", None, unsolved * predictions.unsolved_cost)
    yield Excess("slow first calls", None, float(rows["cost"][sample.is_warm_up].sum()))

    uniform = rows[sample.is_uniform]
    is_lost = (uniform["outcome"] != OK) & (uniform["flags"] & (LAST | DISCARDED) == 0)
    lost = np.bincount(uniform["algorithm"], np.nan_to_num(uniform["cost"]) * is_lost)
    runs = np.array([summary.algorithms[name].runs for name in names])
    total = float(lost / np.bincount(uniform["algorithm"]) @ runs)
    yield Excess("attempts that failed or were cut short, and were handed over", None, total)

    firsts = rows[sample.instances]
    is_kept = (firsts["outcome"] == OK) & (firsts["flags"] & DISCARDED == 0)
    extra = np.maximum(0, firsts["cost"] - typical(predictions.draws[best : best + 1])[0])
    extra = np.where(is_kept & ~sample.is_warm_up[sample.instances], extra * sample.weights, 0)
    for algorithm, total in enumerate(np.bincount(firsts["algorithm"], extra).tolist()):
        if algorithm != best:
            total += float(sample.surplus[algorithm] * runs[algorithm])
            yield Excess("trials and poor choices of", names[algorithm], total)
