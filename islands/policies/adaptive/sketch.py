"""A linear stand-in for the cost model, which answers in microseconds where it can be trusted."""

from collections.abc import Sequence
from operator import le
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.adaptive.evidence import Floats

_TOLERANCE = 0.004  # of the mean level that may be lost by not asking the model
_MARGIN = 0.05  # of a feature's range, by which an instance may lie outside what has been seen


class Sketch:
    """It is fitted to the model's own answers, and checked against them.

    It answers only inside the range of the features that it was checked on, and only where its
    winner leads by enough for the check to have found next to no loss.
    """

    def __init__(self, features: NDArray[Any], levels: Floats, stakes: Floats) -> None:
        """`levels` has a line for each instance, and `stakes` says how much each one matters."""
        values = np.arcsinh(features, dtype=np.float64)
        self._columns = np.flatnonzero(~np.isnan(values).any(axis=0))
        self._width = values.shape[1]
        self._whole = len(self._columns) == self._width
        values = values[:, self._columns]
        low, high = values.min(axis=0), values.max(axis=0)
        margin = _MARGIN * (high - low) + 1e-6 * np.abs(high)
        self._low, self._high = np.sinh(low - margin).tolist(), np.sinh(high + margin).tolist()

        best = levels.argmin(axis=1)
        self.winners: list[int] = np.unique(best).tolist()
        losses = levels[:, self.winners] - levels.min(axis=1, keepdims=True)
        centre, span = values.mean(axis=0), np.where(high > low, high - low, 1.0)
        basis = (values - centre) / span
        # Few instances for so many features would pass any check: the ridge then flattens it.
        ridge = 0.01 + len(basis) * (4 * basis.shape[1] > len(basis))
        solver = np.linalg.solve(basis @ basis.T + ridge * np.eye(len(basis)), basis).T
        slopes = solver @ (losses - losses.mean(axis=0))
        self._slopes = slopes / span[:, None]
        self._offsets = losses.mean(axis=0) - centre @ self._slopes

        guesses = values @ self._slopes + self._offsets
        lost = losses[np.arange(len(losses)), guesses.argmin(axis=1)] * (1 + stakes) / 2
        self._lead = 0.0
        if len(self.winners) > 1:
            ranked = np.sort(guesses, axis=1)
            leads = ranked[:, 1] - ranked[:, 0]
            order = np.argsort(-leads)
            safe = int(np.searchsorted(np.cumsum(lost[order]), _TOLERANCE * len(lost)))
            if safe < len(lost):
                self._lead = float(leads[order[safe]]) if 2 * safe > len(lost) else np.inf

    def choose(self, features: Sequence[float]) -> int:
        """The winner's column in `levels`, or -1 if the model must be asked."""
        if len(features) != self._width:
            return -1
        if not self._whole:
            features = [features[column] for column in self._columns]
        if not (all(map(le, self._low, features)) and all(map(le, features, self._high))):
            return -1
        if len(self.winners) == 1:
            return self.winners[0]
        guesses = (np.arcsinh(features).dot(self._slopes) + self._offsets).tolist()
        first, second = sorted(guesses)[:2]
        return self.winners[guesses.index(first)] if second - first >= self._lead else -1
