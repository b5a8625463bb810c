"""Where algorithms were compared on the same instances, they are ranked by their gaps there.

Objectives may differ so much between instances that no other run says anything.
"""

import numpy as np

from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import COMPARED, LEAST_GAP, OK, Rows, gap_of

_WIDEST_GAP = 0.99


def as_gaps(rows: Rows) -> Rows | None:
    """A copy with gaps for costs, and NaN where there is none.

    None unless each algorithm that has given an answer has been compared.
    """
    compared, solved = rows["flags"] & COMPARED > 0, rows["outcome"] == OK
    if (
        not solved.any()
        or np.setdiff1d(*(rows["algorithm"][s] for s in (solved, solved & compared))).size
    ):
        return None
    relative = rows.copy()
    # As odds, which grow in step with the cost: a gap near 1 would hide a factor of ten.
    gaps = np.minimum(gap_of(rows["credit"]), _WIDEST_GAP)
    relative["cost"] = np.where(compared, LEAST_GAP + gaps / (1 - gaps), np.nan)
    return relative


def as_costs(predicted: Floats, instances: Rows, runs: Rows) -> Floats:
    """From what was predicted of `as_gaps`' costs, by algorithm, draw and instance."""
    odds = np.maximum(predicted - LEAST_GAP, 0.0)
    gaps = np.minimum(odds / (1 + odds), _WIDEST_GAP)
    answers, solved = runs["cost"][runs["outcome"] == OK], instances["outcome"] == OK
    costs = np.where(solved, instances["cost"], np.median(answers))
    # A run that was not compared need not have been the best: its gap is predicted too.
    own = gaps[instances["algorithm"], :, np.arange(len(instances))].T
    kept = 1 - solved * np.where(instances["flags"] & COMPARED, gap_of(instances["credit"]), own)
    best = np.where(costs > 0, costs * kept, costs / np.maximum(kept, 1 - _WIDEST_GAP))
    # A gap is a share of the larger magnitude, which is unknown where the best answer is 0.
    magnitude = np.where(best > 0, best / (1 - gaps), np.where(best, -best, np.abs(answers).mean()))
    found: Floats = best + gaps * magnitude
    return found
