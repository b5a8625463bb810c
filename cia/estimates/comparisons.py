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
    relative["cost"] = np.where(compared, LEAST_GAP + gap_of(rows["credit"]), np.nan)
    return relative


def as_costs(predicted: Floats, instances: Rows, runs: Rows) -> Floats:
    """From what was predicted of `as_gaps`' costs, with a column for each of these instances."""
    answers = runs["cost"][runs["outcome"] == OK]
    costs = np.where(instances["outcome"] == OK, instances["cost"], np.median(answers))
    is_compared = (instances["flags"] & COMPARED > 0) & (instances["outcome"] == OK)
    kept = 1 - np.where(is_compared, gap_of(instances["credit"]), 0.0)
    best = np.where(costs > 0, costs * kept, costs / np.maximum(kept, 1 - _WIDEST_GAP))
    gaps = np.clip(predicted - LEAST_GAP, 0.0, _WIDEST_GAP)
    # A gap is a share of the larger magnitude, which is unknown where the best answer is 0.
    magnitude = np.where(best > 0, best / (1 - gaps), np.where(best, -best, np.abs(answers).mean()))
    found: Floats = best + gaps * magnitude
    return found
