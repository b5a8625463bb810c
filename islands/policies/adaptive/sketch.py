"""Stand-ins for the cost model, which answer in microseconds. Neither explores."""

import math
from collections.abc import Sequence
from operator import le, mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.adaptive import covariance
from yielory.islands.policies.adaptive.evidence import Floats
from yielory.islands.policies.adaptive.scales import FeatureScale

_WIDEST = 32  # features; beyond that the surface is as quick
_MARGIN = 0.05  # of a feature's range, by which an instance may lie outside what has been seen


class Surface:
    """The model's mean levels as they stand, as a function of the features alone."""

    def __init__(self, scale: FeatureScale, points: Floats, pulls: Floats) -> None:
        """`pulls` weighs each likeness with each run, for each algorithm."""
        self._scale = scale
        self._doubled, self._squares = -2 * points.T, (points * points).sum(axis=1)
        self._offsets, self._slopes = pulls[0].sum(axis=0), points.T @ pulls[1]
        self._pulls = pulls[2:].reshape(-1, pulls.shape[2])

    def levels(self, features: NDArray[Any]) -> Floats:
        """One line for each instance."""
        points = self._scale.points(features)
        squared = points.dot(self._doubled) + self._squares
        squared += (points * points).sum(axis=1, keepdims=True)
        alike = covariance.closeness(squared).swapaxes(0, 1).reshape(len(points), len(self._pulls))
        levels: Floats = alike.dot(self._pulls) + points.dot(self._slopes) + self._offsets
        return levels


class Range:
    """The features that the model has been asked about. A missing value is a kind of its own."""

    def __init__(self, features: NDArray[Any], earlier: "Range | None") -> None:
        self.width = features.shape[1]
        low, high = np.fmin.reduce(features), np.fmax.reduce(features)
        self._gaps = np.isnan(features).any(axis=0)
        if earlier is not None and earlier.width == self.width:
            low, high = np.fmin(low, earlier._ends[0]), np.fmax(high, earlier._ends[1])
        self._ends: Floats = np.array([low, high], np.float64)
        low, high = np.arcsinh(self._ends)
        margin = _MARGIN * (high - low) + 1e-6 * np.abs(high)
        self._low, self._high = np.sinh(low - margin).tolist(), np.sinh(high + margin).tolist()

    def holds_all(self, features: Sequence[float]) -> bool:
        """False if one is missing."""
        return (
            len(features) == self.width
            and all(map(le, self._low, features))
            and all(map(le, features, self._high))
        )

    def holds(self, features: Sequence[float]) -> bool:
        if len(features) != self.width:
            return False
        values = np.array(features)
        inside = (values >= self._low) & (values <= self._high)
        return bool((inside | (np.isnan(values) & self._gaps)).all())


class Sketch:
    """A linear fit to the surface, checked against it.

    It answers only where its winner leads by enough for the check to have found next to no loss.
    """

    def __init__(
        self, features: NDArray[Any], levels: Floats, stakes: Floats, dear: float, tolerance: float
    ) -> None:
        """`levels` has a line for each instance, and `stakes` says how much each one matters.

        Instances above the level `dear` are left to the surface.
        """
        self._dear = dear
        weights = (1 + stakes) / 2 / len(stakes)
        losses = levels - levels.min(axis=1, keepdims=True)
        fixed = weights @ losses
        # The algorithm that will do for every instance, or -1.
        self.only = int(fixed.argmin()) if fixed.min() <= tolerance else -1
        self._lead = np.inf
        if (
            self.only >= 0
            or features.shape[1] > min(len(features) // 4, _WIDEST)
            or np.isnan(features).any()
        ):
            return
        self._winners: list[int] = np.unique(levels.argmin(axis=1)).tolist()
        losses, values = losses[:, self._winners], np.arcsinh(features, dtype=np.float64)
        wanted = np.column_stack([losses, levels.min(axis=1)])
        # The fit matters most near the borders between winners.
        nearness = 1 / (0.3 + np.sort(losses, axis=1)[:, 1:2])
        basis = np.column_stack([values - values.mean(axis=0), np.ones(len(values))])
        fit = np.linalg.lstsq(basis * nearness, wanted * nearness, 1e-9)[0]
        offsets = fit[-1] - values.mean(axis=0) @ fit[:-1]
        self._lines = list(zip(offsets.tolist(), fit[:-1].T.tolist(), strict=True))

        guesses = (basis @ fit)[:, :-1]
        ranked = np.sort(guesses, axis=1)
        leads = ranked[:, 1] - ranked[:, 0]
        order = np.argsort(-leads)
        lost = losses[np.arange(len(losses)), guesses.argmin(axis=1)] * weights
        safe = int(np.searchsorted(np.cumsum(lost[order]), tolerance))
        if safe == len(lost):
            self._lead = 0.0
        elif 3 * safe > len(lost):
            self._lead = float(leads[order[safe]])

    def choose(self, features: Sequence[float]) -> int:
        """The winner's column in `levels`, or -1 if the surface must be asked."""
        if self._lead == np.inf:
            return -1
        # At this size plain Python beats NumPy, the more so once a run has emptied the caches.
        values = list(map(math.asinh, features))
        guesses = [sum(map(mul, slopes, values), offset) for offset, slopes in self._lines]
        if guesses.pop() > self._dear:
            return -1
        first, second = sorted(guesses)[:2]
        return self._winners[guesses.index(first)] if second - first >= self._lead else -1
