"""Puts users' raw costs and features on the scales that the models work in."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows, widened
from yielory.protocol.runs import OK, PENALTY_FACTOR, TIMED_OUT

RARE = 0.03  # timeouts below this share of the runs do not shape the policy
MAX_LEVEL = 40.0  # so that its exponential stays finite
_MAX_SCORE = 6.0
_FEW = 16
_DECILES = np.array([[0.1], [0.5], [0.9]])


class CostScale:
    """Maps a cost to its level, log((cost - origin) / unit). Level 0 is a typical run.

    The origin is 0 unless costs reach it, so levels compare algorithms by ratio.
    """

    def __init__(self, rows: Rows, timeout: float | None, detail: float) -> None:
        """With a timeout, differences below `detail` times the mean cost are ignored."""
        solved = rows["outcome"] <= OK
        costs = rows["cost"][solved]
        self.timeout = timeout
        self._is_blank = not len(costs) and timeout is None  # nothing has shown the unit yet
        lowest, margin = min(float(costs.min(initial=0.0)), 0.0), 0.0
        if timeout is not None and len(rows):
            charged = np.where(rows["outcome"] == TIMED_OUT, rows["cost"], timeout) * PENALTY_FACTOR
            charged = np.sort(np.where(solved, rows["cost"], charged))
            margin = detail * float(charged[: math.ceil(len(rows) * (1 - RARE))].mean())
        if not margin and (at_most_zero := np.count_nonzero(costs <= 0)):
            # Ratios mean little here. With this much room below, levels nearly follow differences.
            spread = float((costs - lowest).mean()) or -lowest or 1.0
            margin = spread * min(1.0, 10 * at_most_zero / len(costs))
        self.origin, self._floor = lowest - margin, lowest - margin / 2
        typical = np.sort(costs)[len(costs) // 2] if len(costs) else timeout or 1.0
        self.unit = float(typical) - self.origin

    def level(self, cost: float) -> float:
        ratio = (cost - self.origin) / self.unit
        return min(max(math.log(ratio), -MAX_LEVEL), MAX_LEVEL) if ratio > 0 else -MAX_LEVEL

    def levels(self, costs: Floats) -> Floats:
        shifted = np.log(np.fmax(costs - self.origin, 1e-300)) - math.log(self.unit)
        levels: Floats = np.minimum(np.maximum(shifted, -MAX_LEVEL), MAX_LEVEL)
        return levels

    def cost(self, level: float) -> float:
        return self.origin + self.unit * math.exp(min(level, MAX_LEVEL))

    def covers(self, cost: float) -> bool:
        return not self._is_blank and cost > self._floor


class FeatureScale:
    """Maps features to standard scores, in the same way whatever their units.

    Each goes through asinh(x / knee), which is a logarithm above the knee and linear below it.
    """

    def __init__(self, features: NDArray[Any], reach: float = math.inf) -> None:
        """No score of these features will exceed `reach`."""
        self.width = features.shape[1]
        sizes = np.where(features == 0, np.nan, np.abs(features)).astype(np.float64)
        low, high = np.nan_to_num([np.fmin.reduce(sizes), np.fmax.reduce(sizes)], nan=1.0)
        # The least of a few is near the least of all for a size, but not for a share or a level.
        least = np.fmax(np.fmin.reduce(sizes[:_FEW]), low)
        places = (np.count_nonzero(sizes > 0, axis=0) * _DECILES).astype(int)
        first, median, last = np.take_along_axis(np.sort(sizes, axis=0), places, 0)
        # A logarithm would crowd values that are spread evenly into one end.
        is_even = (last < 2.5 * median) & (median < 10 * first) & (len(sizes) >= _FEW)
        self.knee = np.where(is_even, 2 * median, least / 2)
        # A flag that is missing is off: its category had not been met when the run was made.
        self._missing = np.where(low == high, 0.0, np.nan)
        values = self._transform(features)
        known = ~np.isnan(values)
        count = np.maximum(known.sum(axis=0), 1)
        self.centre = np.where(known, values, 0.0).sum(axis=0) / count
        spread = np.sqrt((np.where(known, values - self.centre, 0.0) ** 2).sum(axis=0) / count)
        self.low, self.high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.varies = spread > 1e-6
        spread = np.fmax(spread, np.fmax(self.high - self.centre, self.centre - self.low) / reach)
        # A rare flag must not lie many deviations out, where a model knows nothing.
        spread = np.where(low == high, np.nan_to_num(self.high - self.low) / 2, spread)
        # The first few values may differ by a trifle, which must not pass for the whole range.
        self.gain = 1 / np.hypot(spread, 1 / count)

    def bounds(self, score: float) -> list[list[float]]:
        """For each feature, the values at minus and plus that score, or around its only value."""
        margin = np.where(self.varies, score / self.gain, 1e-5)
        ends = np.clip([self.centre - margin, self.centre + margin], -200, 200)
        bounds: list[list[float]] = (np.sinh(ends) * self.knee).T.tolist()
        return bounds

    def scores(self, features: NDArray[Any]) -> Floats:
        """A missing value scores 0."""
        scores = (self._transform(features) - self.centre) * self.gain
        scores[np.isnan(scores)] = 0.0
        clipped: Floats = np.minimum(np.maximum(scores, -_MAX_SCORE), _MAX_SCORE)
        return clipped

    def scorer(self, columns: list[int]) -> Callable[[Sequence[float]], list[float]]:
        """Gives 1 and then these columns' scores, not clipped, for one instance."""
        missing = np.where(self._missing == 0, -self.centre * self.gain, 0.0)
        table = np.array([1 / self.knee, self.gain, self.centre * self.gain, missing]).T[columns]
        terms, asinh = list(zip(columns, *table.T.tolist(), strict=True)), math.asinh
        return lambda x: (
            [1.0]
            + [
                asinh(x[j] * shrink) * gain - shift if x[j] == x[j] else missing
                for j, shrink, gain, shift, missing in terms
            ]
        )

    def _transform(self, features: NDArray[Any]) -> Floats:
        given = widened(features, self.width)[:, : self.width]
        values: Floats = np.arcsinh(np.where(given == given, given, self._missing) / self.knee)
        return values


def relevance(scores: Floats, algorithm: Rows, levels: Floats) -> Floats:
    """How many standard deviations beyond chance each feature is correlated with the levels."""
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
    excess: Floats = (chi_square - freedom) / math.sqrt(2 * freedom)
    return excess
