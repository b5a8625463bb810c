"""The chance that an algorithm fails on an instance, and what that would cost.

The chance is a Bayesian logistic regression on `Basis`. The cost is the time lost, plus that of
the algorithm that takes over, or a penalty if none does. Declining an instance is modelled in the
same way, but another algorithm always takes over.
"""

import numpy as np

from yielory.islands.policies.adaptive.models.basis import Basis
from yielory.islands.policies.adaptive.models.evidence import Floats, Rows, by_source
from yielory.islands.policies.adaptive.models.scales import CostScale, FeatureScale
from yielory.islands.policies.base import DECLINED
from yielory.protocol.runs import FAILED, PENALTY_FACTOR

# Prior variances of the log odds: of the constant, slopes, products and bumps.
_PRIOR = np.array([5.0, 9.0, 1.0, 2.0])
_PRIOR_OF_SOURCE = 4.0
_NEWTON_STEPS = 10
_OPTIMISM = 1.5  # standard deviations


class FailureModel:
    """An algorithm that has never failed is taken never to fail."""

    def __init__(
        self,
        rows: Rows,
        scores: Floats,
        feature_scale: FeatureScale,
        cost_scale: CostScale,
        known: list[bool],
        handover: bool,
    ) -> None:
        failed = (rows["outcome"] >= FAILED).astype(np.float64)
        self._basis = basis = Basis(feature_scale, scores, rows["algorithm"], failed)
        self._known, self._scale = known, cost_scale
        failures = np.bincount(rows["algorithm"], failed, len(known))
        lost = np.bincount(rows["algorithm"], failed * np.fmax(rows["cost"], 0.0), len(known))
        self._time_lost = lost / np.maximum(failures, 1) / cost_scale.unit
        declines = np.bincount(rows["algorithm"], rows["outcome"] == DECLINED, len(known))
        self.declined = declines / np.maximum(failures, 1)  # as a share of each one's failures
        self._taken_over = np.maximum(self.declined, handover)
        self._failing = np.flatnonzero(failures)
        # The last weights are for islands and eras, in any of which things may have broken.
        design = np.hstack([basis.expand(scores), offsets := by_source(rows)])
        self._here = np.eye(offsets.shape[1])[0]
        variances = _PRIOR[basis.groups] * basis.shares, [_PRIOR_OF_SOURCE] * len(self._here)
        prior = np.diag(1 / np.concatenate(variances))
        self._weights = np.zeros((len(self._failing), len(prior)))
        self._covariance = np.zeros((len(self._failing), *prior.shape))
        for k, weights, covariance in zip(
            self._failing, self._weights, self._covariance, strict=True
        ):
            mine = rows["algorithm"] == k
            x, y, count = design[mine], failed[mine], rows["count"][mine]
            for _ in range(_NEWTON_STEPS):
                chance = _logistic(x @ weights)
                covariance[:] = np.linalg.inv((x.T * count * chance * (1 - chance)) @ x + prior)
                weights += covariance @ ((count * (y - chance)) @ x - prior @ weights)

    def price(self, scores: Floats, cost: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """From the cost of a success, by instance and algorithm: the last four of a `Forecast`."""
        x = np.hstack([self._basis.expand(scores), np.tile(self._here, (len(scores), 1))])
        odds, variance = x @ self._weights.T, np.einsum("kij,ij->ik", x @ self._covariance, x)
        chance, least = np.zeros((2, *cost.shape))
        chance[:, self._failing] = _logistic(odds / np.sqrt(1 + np.pi / 8 * variance))
        least[:, self._failing] = _logistic(odds - _OPTIMISM * np.sqrt(np.abs(variance)))
        known = np.where(self._known, cost, np.nan)
        penalty: Floats = PENALTY_FACTOR * np.fmax.reduce(known, axis=1, keepdims=True)
        fallback = penalty
        if self._scale.timeout is not None:
            penalty[:] = PENALTY_FACTOR * self._scale.timeout / self._scale.unit
        if self._taken_over.any() and len(self._known) > 1:  # by the best of the others, if any
            alone = np.fmin(known + chance * (penalty - known), penalty)
            ranked: Floats = np.sort(alone, axis=1)
            first, second = ranked[:, :1], ranked[:, 1:2]
            fallback = np.where(alone > first, first, second)
            fallback += (1 - self._taken_over) * (penalty - fallback)
        price = np.minimum(self._time_lost, cost) + fallback
        return cost + chance * (price - cost), chance, least, price


def _logistic(odds: Floats) -> Floats:
    chance: Floats = (1 + np.tanh(odds / 2)) / 2
    return chance
