"""A Gaussian process's posterior that grows by blocks and takes lower bounds as observations."""

import math

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows

_ROOT_2 = math.sqrt(2)


def normal_cdf(x: float) -> float:
    return 0.5 * math.erfc(-x / _ROOT_2)


class Posterior:
    """Holds the inverse of the covariance's Cholesky factor, to which a run only adds a row."""

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self._root = np.zeros((capacity, capacity))
        self._whitened = np.zeros(capacity)
        # Each bound stands as an exact target with some noise on top.
        self.targets, self.extra_noise = np.zeros(capacity), np.zeros(capacity)

    def project(self, covariance: Floats) -> tuple[Floats, Floats]:
        """From queries' covariance with the runs: their means, and what the runs explain."""
        n, half = self.size, self.size // 2
        if n < 256:
            explained = covariance @ self._root[:n, :n].T
        else:  # a quarter of the triangle's square is zeros
            upper = covariance[:, :half] @ self._root[:half, :half].T
            explained = np.hstack([upper, covariance @ self._root[half:n, :n].T])
        return explained @ self._whitened[:n], explained

    def extend(self, covariance: Floats, noise: Floats, levels: Floats, bounded: Rows) -> None:
        """`covariance` is the new runs' with all runs, themselves last."""
        n, end = self.size, self.size + len(levels)
        mean, explained = self.project(covariance[:, :n])
        left = covariance[:, n:] - explained @ explained.T + np.diag(noise)
        targets, extra = levels, np.zeros(len(levels))
        if bounded.any():
            targets, extra = _match_moments(mean.copy(), left.copy(), levels, bounded)
            left += np.diag(extra)
        root = left**-0.5 if len(left) == 1 else np.linalg.inv(np.linalg.cholesky(left))
        self._root[n:end, :n] = -(root @ explained) @ self._root[:n, :n]
        self._root[n:end, n:end] = root
        self._whitened[n:end] = root @ (targets - mean)
        self.targets[n:end], self.extra_noise[n:end] = targets, extra
        self.size = end


def _match_moments(
    mean: Floats, covariance: Floats, levels: Floats, bounded: Rows
) -> tuple[Floats, Floats]:
    """Replace each bound by a noisy target with the same effect (assumed density filtering)."""
    targets, extra = levels.copy(), np.zeros(len(levels))
    for i in range(int(np.flatnonzero(bounded)[-1]) + 1):
        variance = covariance[i, i]
        if bounded[i]:
            spread = math.sqrt(variance)
            z = max((levels[i] - mean[i]) / spread, -6.0)
            hazard = z + 1 / z if z > 20 else math.exp(-z * z / 2) / 2.5066283 / normal_cdf(-z)
            shrink = min(max(hazard * (hazard - z), 1e-3), 0.999)
            targets[i] = mean[i] + spread * hazard / shrink
            extra[i] = variance * (1 / shrink - 1)
        gain = covariance[i, i + 1 :] / (variance + extra[i])
        mean[i + 1 :] += gain * (targets[i] - mean[i])
        covariance[i + 1 :, i + 1 :] -= gain[:, None] * covariance[i, i + 1 :]
    return targets, extra
