"""The chance that an algorithm fails on an instance: a Bayesian logistic regression on `Basis`."""

import numpy as np

from yielory.islands.policies.adaptive.basis import Basis
from yielory.islands.policies.adaptive.evidence import Floats, Rows
from yielory.protocol.runs import FAILED

# Prior variances of the log odds: of the constant, slopes, products and bumps.
_PRIOR = np.array([9.0, 9.0, 1.0, 2.0])
_NEWTON_STEPS = 6
_OPTIMISM = 1.5  # standard deviations


class FailureModel:
    """An algorithm that has never failed is taken never to fail."""

    def __init__(self, rows: Rows, scores: Floats, varies: Rows, algorithms: int) -> None:
        failed = (rows["outcome"] == FAILED).astype(np.float64)
        self._basis = basis = Basis(scores, varies, rows["algorithm"], failed)
        self._algorithms = algorithms
        self._failing = np.unique(rows["algorithm"][failed > 0])
        design, prior = basis.expand(scores), np.diag(1 / (_PRIOR[basis.groups] * basis.shares))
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

    def predict(self, scores: Floats) -> tuple[Floats, Floats]:
        """The chance of failure, and the least that is plausible, by instance and algorithm."""
        x = self._basis.expand(scores)
        odds, variance = x @ self._weights.T, np.einsum("kij,ij->ik", x @ self._covariance, x)
        chance, least = np.zeros((2, len(scores), self._algorithms))
        chance[:, self._failing] = _logistic(odds / np.sqrt(1 + np.pi / 8 * variance))
        least[:, self._failing] = _logistic(odds - _OPTIMISM * np.sqrt(np.abs(variance)))
        return chance, least


def _logistic(odds: Floats) -> Floats:
    chance: Floats = (1 + np.tanh(odds / 2)) / 2
    return chance
