"""Puts users' raw costs and features on the scales that the model works in."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.adaptive.evidence import Floats, Rows, widened
from yielory.protocol.runs import OK, TIMED_OUT

PENALTY = 10.0  # an unsolved instance counts as this many timeouts
RARE = 0.03  # failures below this share of the runs do not shape the policy
_LIMIT = 40.0  # of a level, so that its exponential stays finite
_CLIP = 3.0
_RELEVANT = 0.5  # of the distance between points, at most, goes to features that prove to matter


class CostScale:
    """Maps costs to levels, which have no unit. Level 0 is a typical run.

    Levels are logarithms, so that they compare algorithms by ratio. Where ratios mean nothing,
    because a cost that is not time has been zero or negative, they follow differences.
    """

    def __init__(self, rows: Rows, is_time: bool, timeout: float | None, detail: float) -> None:
        """With a timeout, differences below `detail` times the mean cost are ignored."""
        solved = rows["outcome"] == OK
        costs = rows["cost"][solved]
        self.timeout = timeout
        self.is_blank = not len(costs) and timeout is None  # nothing has shown the unit yet
        self.by_ratio = not len(costs) or costs.min() > 0 or (is_time and costs.min() == 0)
        self._origin = 0.0
        if not self.by_ratio:
            self._origin = float(np.median(costs))
            deviations = np.abs(costs - self._origin)
            self._unit = 3 * _median_positive(deviations, abs(self._origin) or 1.0)
        else:
            floor = costs[costs > 0].min() / 2 if costs.any() and not costs.all() else 0.0
            if timeout is not None and len(rows):
                charged = np.where(rows["outcome"] == TIMED_OUT, rows["cost"], timeout) * PENALTY
                charged = np.sort(np.where(solved, rows["cost"], charged))
                floor = max(floor, detail * charged[: math.ceil(len(rows) * (1 - RARE))].mean())
            self._origin = -float(floor)
            self._unit = _median_positive(costs + floor, timeout or 1.0)
        self._worst = float(self.level(costs.max())) if len(costs) else 0.0

    def level(self, cost: Any) -> Any:
        with np.errstate(over="ignore"):
            ratio = (np.asarray(cost) - self._origin) / self._unit
        level = np.log(np.maximum(ratio, 1e-300)) if self.by_ratio else np.arcsinh(ratio)
        return np.minimum(np.maximum(level, -_LIMIT), _LIMIT)

    def cost(self, level: float) -> float:
        level = min(max(level, -_LIMIT), _LIMIT)
        return self._origin + self._unit * (math.exp(level) if self.by_ratio else math.sinh(level))

    def slope(self, level: float) -> float:
        """What one level is worth here, in the cost's unit."""
        level = min(max(level, -_LIMIT), _LIMIT)
        return self._unit * (math.exp(level) if self.by_ratio else math.cosh(level))

    def suits(self, cost: float) -> bool:
        return not self.is_blank and (not self.by_ratio or cost > self._origin)

    def levels(self, rows: Rows) -> Floats:
        """A run that failed counts as one that timed out, or else as worse than any success."""
        known = rows["outcome"] == OK
        if self.timeout is None:
            return np.where(known, self.level(rows["cost"]), self._worst + math.log(PENALTY))
        known |= rows["outcome"] == TIMED_OUT
        levels: Floats = self.level(np.where(known, rows["cost"], self.timeout))
        return levels


def _median_positive(values: Floats, default: float) -> float:
    positive = np.sort(values[values > 0])
    return float(positive[len(positive) // 2]) if len(positive) else default


class FeatureScale:
    """Maps features to points, about 1.4 apart for two unrelated instances."""

    def __init__(self, features: NDArray[np.float32], algorithm: Rows, levels: Floats) -> None:
        values = np.arcsinh(features, dtype=np.float64)
        self.width = values.shape[1]
        known = ~np.isnan(values)
        count = np.maximum(known.sum(axis=0), 1)
        centre = np.where(known, values, 0.0).sum(axis=0) / count
        deviations = np.where(known, values - centre, 0.0)
        spread = np.sqrt((deviations**2).sum(axis=0) / count)
        # A feature that has never varied counts for nothing until it does, and then for much.
        varies = spread > 1e-6 * np.abs(centre)
        self._centre = centre
        # The first few values may differ by a trifle, which must not pass for the whole range.
        spread = np.hypot(spread, 0.5 * centre / count)
        self._gain = 1 / np.where(varies, spread, np.maximum(0.1 * np.abs(centre), 0.1))
        scores = np.clip(deviations * self._gain, -_CLIP, _CLIP)
        weight = np.full(self.width, 1 / max(1, int(varies.sum())))
        if self.width > 2 and (relevance := _relevance(scores, algorithm, levels)).any():
            share = _RELEVANT * relevance.sum() / (relevance.sum() + 25)
            weight = (1 - share) * weight + share * relevance / relevance.sum()
        self._weight = np.sqrt(weight)

    def points(self, features: NDArray[Any]) -> Floats:
        values = np.arcsinh(widened(features, self.width)[:, : self.width], dtype=np.float64)
        scores = np.minimum(np.maximum((values - self._centre) * self._gain, -_CLIP), _CLIP)
        scores[np.isnan(scores)] = 0.0
        points: Floats = scores * self._weight
        return points


def _relevance(scores: Floats, algorithm: Rows, levels: Floats) -> Floats:
    """How far beyond chance each feature is correlated with the algorithms' levels."""
    member = (algorithm == np.unique(algorithm)[:, None]).astype(np.float64)
    member = member[member.sum(axis=1) >= 8]
    if not len(member):
        return np.zeros(scores.shape[1])
    count = member.sum(axis=1, keepdims=True)
    residual = member * (levels - member @ levels[:, None] / count)
    chi_square, shapes = np.zeros(scores.shape[1]), (scores, np.abs(scores), np.sin(2.5 * scores))
    for shape in shapes:  # a trend, a valley and a wave
        variance = member @ shape**2 / count - (member @ shape / count) ** 2
        chance = (residual**2).sum(axis=1, keepdims=True) * variance
        chi_square += ((residual @ shape) ** 2 / (chance + 1e-9)).sum(axis=0)
    freedom = len(shapes) * len(member)
    excess = (chi_square - freedom) / math.sqrt(2 * freedom)
    relevance: Floats = np.maximum(excess - 4, 0.0) ** 2
    return relevance
