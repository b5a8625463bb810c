"""The cost model for rugged costs: one Gaussian process over all algorithms.

A run that timed out counts as the lower bound that it is.
"""

import math
from collections.abc import Sequence

import numpy as np

from yielory.islands.policies.adaptive.models import covariance, marginal
from yielory.islands.policies.adaptive.models.base import Prediction
from yielory.islands.policies.adaptive.models.blas import on_one_thread
from yielory.islands.policies.adaptive.models.evidence import OWN, Floats, Rows, representative
from yielory.islands.policies.adaptive.models.posterior import Posterior
from yielory.islands.policies.adaptive.models.scales import FeatureScale, relevance
from yielory.protocol.runs import OK, PENALTY_FACTOR

_BLOCK = 64
_FEW_FINISHED, _STEADY = 5, 1.0  # runs, and a variance of their levels
_ROWS_FOR_WEIGHTS = 192
_MAX_SCORE = 3.0
_RELEVANT = 0.5  # of the distance between points, at most, goes to features that prove to matter
# How far the weights may stray from their prior, as the variance of their logarithms. Lower
# bounds say little about them.
_STRAY_IF_CENSORED, _STRAY = 0.1, 3.0
# A timeout's bound is raised. Given one run only, it must weigh like its penalty. Otherwise a
# standard deviation or so makes up for run times' tails being heavier than a Gaussian's.
_RAISE_WITH_HANDOVER, _RAISE = 1.7, 2 * math.log(PENALTY_FACTOR)


class GaussianProcess:
    def __init__(
        self,
        rows: Rows,
        scores: Floats,
        levels: Floats,
        scale: FeatureScale,
        algorithms: int,
        capacity: int,
        handover: bool,
        in_slices: bool,
        previous: "GaussianProcess | None",
    ) -> None:
        self._scale, self._algorithms, self._in_slices = scale, algorithms, in_slices
        self._handover = handover
        on_one_thread(self._fit, rows, scores, levels, capacity, previous)

    def update(self, rows: Rows, scores: Floats, levels: Floats) -> None:
        on_one_thread(self._extend, rows, scores, levels)

    def predict(self, features: Sequence[float], tick: float) -> Prediction:
        scores = self._scale.scores(np.array([features], np.float64))
        return on_one_thread(self._predict, scores, tick)

    def _fit(
        self,
        rows: Rows,
        scores: Floats,
        levels: Floats,
        capacity: int,
        previous: "GaussianProcess | None",
    ) -> None:
        varies = self._scale.varies
        weight = np.full(len(varies), 1 / max(1, int(varies.sum())))
        clipped = np.clip(scores, -_MAX_SCORE, _MAX_SCORE)
        excess = np.maximum(relevance(clipped, rows["algorithm"], levels) - 4, 0.0) ** 2
        if len(varies) > 2 and excess.any():
            share = _RELEVANT * excess.sum() / (excess.sum() + 25)
            weight = (1 - share) * weight + share * excess / excess.sum()
        self._stretch = np.sqrt(weight)  # so that unrelated instances are about 1.4 apart

        prior = covariance.PRIOR_IN_SLICES if self._in_slices else covariance.PRIOR
        self._weights: Floats = previous._weights if previous else prior
        if len(rows) >= 4:
            chosen = representative(rows, _ROWS_FOR_WEIGHTS)
            self._reset(len(chosen))
            self._extend(sample := rows[chosen], scores[chosen], levels[chosen])
            stray = _STRAY_IF_CENSORED if (sample["outcome"] > OK).any() else _STRAY
            self._weights = covariance.learn_weights(
                self._weights, prior, stray, self._inputs, sample, self._posterior.targets,
                self._posterior.extra_noise + sample["doubt"], steps=2 if previous else 6,
            )  # fmt: skip
        self.noise = [float(self._weights[-1])] * self._algorithms
        self._reset(capacity)
        self._extend(rows, scores, levels)
        # The process has one noise for all, so a steady algorithm among erratic ones would be
        # given short slices like theirs. Its own record then predicts it better.
        self._steady: dict[int, tuple[float, float]] = {}
        for k in range(self._algorithms * self._in_slices):
            finished = rows["outcome"][mine := rows["algorithm"] == k] == OK
            if (count := int(finished.sum())) >= _FEW_FINISHED:
                mean, noise = marginal.fit(levels[mine], finished)
                if noise < min(self.noise[k] / 2, _STEADY):
                    self.noise[k], self._steady[k] = noise, (mean, noise / count)

    def _extend(self, rows: Rows, scores: Floats, levels: Floats) -> None:
        noise, first = float(self._weights[-1]), self._posterior.size
        new = slice(first, first + len(rows))
        added = covariance.inputs(self._points(scores), rows)
        self._inputs.points[new], self._inputs.context[:, new] = added
        self._algorithm[new] = rows["algorithm"]
        is_bound = rows["outcome"] > OK
        levels = levels + is_bound * (
            _RAISE_WITH_HANDOVER * noise**0.5 if self._handover else _RAISE
        )
        noises = noise * (1 / rows["count"] + 1e-3) + rows["doubt"]
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            known = slice(first + min(start + _BLOCK, len(rows)))
            matrices = covariance.kernels(added.part(block), self._inputs.part(known))
            common, own = covariance.combine(self._weights, matrices)
            common += own * (rows["algorithm"][block, None] == self._algorithm[known])
            self._posterior.extend(common, noises[block], levels[block], is_bound[block])

    def _predict(self, scores: Floats, tick: float) -> Prediction:
        point, size = self._points(scores), self._posterior.size
        here = covariance.Inputs(point, np.array([[np.vdot(point, point)], [tick], [OWN]]))
        matrices = covariance.kernels(here, self._inputs.part(slice(size)))
        common, own = covariance.combine(self._weights, matrices)
        same = np.arange(self._algorithms)[:, None] == self._algorithm[:size]
        mean, explained = self._posterior.project(common + same * own)
        shared_prior, own_prior = self._weights[:-1].reshape(2, -1).sum(axis=1).tolist()
        lengths = np.einsum("ij,ij->i", explained, explained)
        variance = shared_prior + own_prior - lengths
        total, pairs = explained.sum(axis=0), max(1, len(mean) * (len(mean) - 1))
        alike = max(shared_prior - float(total @ total - lengths.sum()) / pairs, 0.0)
        variances = np.maximum([variance, variance - alike], 1e-9)
        for k, steady in self._steady.items():
            mean[k], variances[:, k] = steady
        return Prediction(mean.tolist(), *variances.tolist())

    def _points(self, scores: Floats) -> Floats:
        points: Floats = np.minimum(np.maximum(scores, -_MAX_SCORE), _MAX_SCORE) * self._stretch
        return points

    def _reset(self, capacity: int) -> None:
        self._posterior, self._algorithm = Posterior(capacity), np.empty(capacity, np.int64)
        points = np.empty((capacity, len(self._stretch)))
        self._inputs = covariance.Inputs(points, np.empty((3, capacity)))
