"""Feature selection. Irrelevant features would make the nearest neighbours meaningless."""

import numpy as np

from yielory.cia.estimates.basis import Indices
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import FIRST, OK, Features, Rows

_ALWAYS_KEPT = 2
_MAX_COST_FEATURES = 8
_MAX_CHOICE_FEATURES = 4
_MAX_BINS = 12
_RUNS_PER_BIN = 20
_STANDARD_ERRORS = 3.0
_MAX_CHOICES = 4
_MAX_VALUES = 150_000  # runs times features, which bounds the time taken


def relevant_features(rows: Rows, features: Features) -> list[int]:
    """The columns that predict what a run costs, or which algorithm was chosen."""
    if features.shape[1] <= _ALWAYS_KEPT:
        return list(range(features.shape[1]))
    step = -(-features.size // _MAX_VALUES)
    rows, features = rows[::step], features[::step]
    count = min(_MAX_BINS, max(2, len(rows) // _RUNS_PER_BIN))
    bins = np.array([_binned(column, count) for column in features.T])
    algorithm = rows["algorithm"].astype(np.intp)
    # With many algorithms, those that ran least are grouped as one.
    usual = np.argsort(np.argsort(-np.bincount(algorithm), kind="stable"))
    kinds = np.minimum(usual[algorithm], _MAX_CHOICES)

    level = _levels(rows)
    level -= _means(algorithm, level[:, None])[:, 0]
    for_cost = _select(level[:, None], bins + (count + 1) * kinds, _MAX_COST_FEATURES)
    firsts = rows["flags"] & FIRST > 0
    choices = (kinds[firsts, None] == np.unique(kinds[firsts])[:-1]).astype(float)
    for_choice = _select(choices - choices.mean(axis=0), bins[:, firsts], _MAX_CHOICE_FEATURES)
    return list(dict.fromkeys(for_cost + for_choice))


def _binned(values: Features, count: int) -> Indices:
    """Bins of about equal size, and one more for missing values."""
    known = np.sort(values[~np.isnan(values)])
    edges = known[np.arange(1, count) * len(known) // count] if len(known) else known
    return np.where(np.isnan(values), count, np.searchsorted(edges, values))


def _levels(rows: Rows) -> Floats:
    """Costs on a scale where the small ones count too. Not solving is the worst."""
    solved = rows["outcome"] == OK
    costs = np.where(solved, rows["cost"], 0.0)
    sizes = np.abs(costs[costs != 0])
    levels = np.arcsinh(costs / (np.quantile(sizes, 0.05) if len(sizes) else 1.0))
    return np.where(solved, levels, levels.max() + 1)


def _means(cells: Indices, targets: Floats) -> Floats:
    """Each target's mean over the runs in the same cell."""
    sizes = np.bincount(cells)[cells]
    return np.column_stack([np.bincount(cells, target)[cells] / sizes for target in targets.T])


def _select(targets: Floats, cells: Indices, most: int) -> list[int]:
    """Forward selection: add the feature that explains most of what is left, beyond chance."""
    chosen: list[int] = []
    width = int(cells.max(initial=0)) + 1
    flat = (cells + width * np.arange(len(cells))[:, None]).ravel()
    sizes = np.bincount(flat, minlength=width * len(cells))
    freedom = np.maximum(1, np.count_nonzero(sizes.reshape(-1, width), axis=1) - 1)
    while (
        len(chosen) < most and len(targets) and (noise := (targets**2).mean(axis=0).sum()) > 1e-12
    ):
        sums = (np.bincount(flat, np.tile(t, len(cells)), sizes.size) for t in targets.T)
        explained = (sum(s**2 for s in sums) / sizes.clip(1)).reshape(-1, width).sum(axis=1)
        # By chance alone this is a chi-square, whose cube root is close to normal.
        scores = (np.cbrt(explained / noise / freedom) - 1) * np.sqrt(4.5 * freedom)
        scores[chosen] = 0
        if scores.max() < _STANDARD_ERRORS:
            break
        chosen.append(int(scores.argmax()))
        targets = targets - _means(cells[chosen[-1]], targets)
    return chosen
