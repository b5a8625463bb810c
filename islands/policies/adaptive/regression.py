"""The cost model for smooth costs: a hierarchical Bayesian linear regression on `Basis`.

An algorithm's weights are weights that all share, plus its own. So a run of one also tells how
hard the instance is for the others. Each source of runs (an island, or this one before a change)
has an offset, which is likewise partly shared.
"""

from collections import Counter

import numpy as np

from yielory.islands.policies.adaptive.basis import GROUPS, Basis
from yielory.islands.policies.adaptive.evidence import OWN, Floats, Rows
from yielory.islands.policies.adaptive.model import Prediction, inexperience
from yielory.protocol.runs import OK

# Prior variances: of the constant, slopes, products, bumps, inexperience and sources' offsets.
_SHARED = np.array([4.0, 4.0, 0.2, 0.2, 0.3, 1.0])
_OWN = np.array([1.0, 0.7, 0.06, 0.1, 0.05, 0.15])
_NOISE, _LEAST_NOISE = 0.05, 1e-3
_PRIOR_WEIGHT = 3.0  # how many observations each of those is worth
_INEXPERIENCE, _SOURCE = len(GROUPS), len(GROUPS) + 1
_MOST_SOURCES = 5


class Regression:
    def __init__(
        self,
        basis: Basis,
        rows: Rows,
        scores: Floats,
        levels: Floats,
        algorithms: int,
        previous: "Regression | None",
    ) -> None:
        self.basis = basis
        others = [source for source, _ in Counter(rows["source"].tolist()).most_common() if source]
        self._sources = np.array([OWN, *others][:_MOST_SOURCES] if others else [], np.int64)
        self._groups = np.append(basis.groups, [_INEXPERIENCE] + [_SOURCE] * len(self._sources))
        self._shares = np.append(basis.shares, np.ones(1 + len(self._sources)))
        self.variances: Floats = previous.variances if previous else _OWN
        self.noise: Floats = np.full(algorithms, _NOISE)
        if previous:
            self.noise[: len(previous.noise)] = previous.noise
        design = self._design(scores, rows)
        for _ in range(1 if previous or len(rows) < 8 else 3):
            self._fit(rows, design, levels)
            self._learn_variances(rows, design, levels)

    def update(self, rows: Rows, scores: Floats, levels: Floats) -> None:
        """Two Kalman steps: for the shared weights, then for the algorithm's given those."""
        noises = self._noises(rows).tolist()
        for k, x, y, noise in zip(
            rows["algorithm"].tolist(),
            self._design(scores, rows),
            levels.tolist(),
            noises,
            strict=True,
        ):
            spread = self._covariance[k] @ x
            variance, error = noise + spread @ x, y - self._weights[k] @ x
            loading = spread * self._precision
            shared_spread = self._shared_covariance @ loading
            gain = shared_spread / (variance + shared_spread @ loading)
            self._shared += gain * (error - loading @ self._shared)
            self._shared_covariance -= gain[:, None] * shared_spread
            self._weights[k] += spread * (error / variance)
            self._covariance[k] -= spread[:, None] * (spread / variance)

    def predict(self, scores: Floats, tick: float, novelty: Floats) -> Prediction:
        width = len(self.basis.groups)
        x = np.zeros((len(novelty), len(scores), len(self._groups)))
        x[:, :, :width] = self.basis.expand(scores)
        x[:, :, width] = novelty[:, None]
        x[:, :, width + 1 : width + 2] = 1.0  # this island's offset
        spread = x @ self._covariance
        loading = spread * self._precision
        mean = (x @ self._weights[:, :, None])[:, :, 0] + loading @ self._shared
        own = np.einsum("kij,kij->ki", spread, x)
        shared = loading @ self._shared_covariance
        variance = own + np.einsum("kij,kij->ki", shared, loading)
        # Of the shared part, only what differs from the best-known algorithm's bears on a choice.
        known = variance.argmin(axis=0), np.arange(len(scores))
        own += np.einsum("kij,kij->ki", shared - shared[known], loading - loading[known])
        return Prediction(mean.T, variance.T, own.T)

    def _design(self, scores: Floats, rows: Rows) -> Floats:
        offsets = rows["source"][:, None] == self._sources
        return np.hstack([self.basis.expand(scores), inexperience(rows["uses"])[:, None], offsets])

    def _noises(self, rows: Rows) -> Floats:
        # Even the mean of many runs says only so much about the next.
        noises: Floats = self.noise[rows["algorithm"]] * (1 / rows["count"] + 0.002) + rows["doubt"]
        return noises

    def _fit(self, rows: Rows, design: Floats, levels: Floats) -> None:
        """An algorithm's weights are `_weights + _covariance * _precision @ _shared`."""
        precision = self._precision = 1 / (self.variances[self._groups] * self._shares)
        weighted = design / self._noises(rows)[:, None]
        grams = np.tile(np.diag(precision), (len(self.noise), 1, 1))
        targets = np.zeros((len(self.noise), len(precision), 1))
        for k in set(rows["algorithm"].tolist()):
            mine = rows["algorithm"] == k
            grams[k] += (part := weighted[mine].T) @ design[mine]
            targets[k, :, 0] = part @ levels[mine]
        self._covariance = np.linalg.inv(grams)
        self._weights = (self._covariance @ targets)[:, :, 0]
        prior = 1 / (_SHARED[self._groups] * self._shares) + len(grams) * precision
        explained = precision[:, None] * self._covariance.sum(axis=0) * precision
        self._shared_covariance = np.linalg.inv(np.diag(prior) - explained)
        self._shared = self._shared_covariance @ (precision * self._weights.sum(axis=0))

    def _learn_variances(self, rows: Rows, design: Floats, levels: Floats) -> None:
        """One of MacKay's fixed-point steps, for the next fit, and each algorithm's `tails`."""
        weights = self._weights + self._covariance @ (self._precision * self._shared)
        determined = 1 - self._covariance.diagonal(axis1=1, axis2=2) * self._precision
        squares = ((weights - self._shared) ** 2).sum(axis=0) / self._shares
        self.variances = (np.bincount(self._groups, squares, len(_OWN)) + _PRIOR_WEIGHT * _OWN) / (
            np.bincount(self._groups, determined.sum(axis=0), len(_OWN)) + _PRIOR_WEIGHT
        )
        k, size = rows["algorithm"], len(self.noise)
        errors = levels - np.einsum("ij,ij->i", design, weights[k])
        finished = rows["outcome"] == OK
        runs = np.bincount(k, finished, size)
        # The fit has used up some of each algorithm's runs.
        free = np.maximum(runs - determined.sum(axis=1), 0.2 * runs)
        squares = np.bincount(k, finished * errors**2 * self.noise[k] / self._noises(rows), size)
        pooled = (squares.sum() + _PRIOR_WEIGHT * _NOISE) / (free.sum() + _PRIOR_WEIGHT)
        self.noise = (squares + _PRIOR_WEIGHT * pooled) / (free + _PRIOR_WEIGHT) + _LEAST_NOISE
        # Duan's smearing estimate: rare slow runs must count as they do in a total. Each
        # algorithm's worst is left out, since it may be a first call or the machine's doing.
        errors = np.minimum(errors, 5.0) * finished
        excess, worst = rows["count"] * (np.exp(errors) - errors - 1), np.zeros(size)
        np.maximum.at(worst, k, excess)
        totals = np.bincount(k, excess, size) - worst
        self.tails: Floats = np.log1p(totals / (np.bincount(k, rows["count"], size) + 10))
