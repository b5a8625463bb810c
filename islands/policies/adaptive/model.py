"""What each algorithm would cost on an instance, and how sure that is.

One Gaussian process covers all algorithms, so a run of one also tells how hard the instance is
for the others, and a run that timed out counts as the lower bound that it is.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.adaptive import covariance
from yielory.islands.policies.adaptive.evidence import OWN, Evidence, Floats, Indices, Rows
from yielory.islands.policies.adaptive.posterior import Posterior
from yielory.islands.policies.adaptive.scales import PENALTY, RARE, CostScale, FeatureScale
from yielory.islands.policies.adaptive.sketch import Surface
from yielory.islands.policies.base import Setting
from yielory.protocol.runs import FAILED, OK

_WINDOW, _WINDOW_WITH_FAILURES, _LARGEST_WINDOW = 320, 1280, 2048
_ROWS_PER_ALGORITHM = 5
_GROWTH = 1.3  # of the evidence, between two fits
_BLOCK = 64
_RUINOUS = 20.0  # times the mean cost
_ROWS_FOR_WEIGHTS = 192
# How far the weights may stray from their prior, as the variance of their logarithms.
_DOUBT_IF_HARSH, _DOUBT = 0.1, 3.0
# Differences in cost below this share of the mean are ignored. Slices need the finer view.
_DETAIL_IN_SLICES, _DETAIL = 0.0007, 0.005
# A timeout's bound is raised. Given one run only, it must weigh like its penalty. In slices, a
# standard deviation or so makes up for run times' tails being heavier than a Gaussian's.
_RAISE_IN_SLICES, _RAISE = 1.7, 2 * math.log(PENALTY)


class Belief(NamedTuple):
    """Levels on one instance, for each algorithm asked about."""

    mean: Floats
    variance: Floats  # of the mean; a run adds the model's noise
    common: float  # the part of the variance that moves all algorithms alike


class CostModel:
    def __init__(self, setting: Setting) -> None:
        self.evidence = Evidence()
        self.tick = 0.0
        self.fits = 0
        # Whether failures are common enough to matter more than speed.
        self.harsh = False
        self.mean_cost = 0.0  # what one level is worth on the average instance
        self._is_time, self._handover = setting.cost_is_time, setting.handover
        self._timeout = setting.timeout if setting.cost_is_time else None
        self._weights = covariance.SMOOTH
        self._is_new = True
        self._fit_after = 0  # more rows
        self._posterior = Posterior(0)
        self._tails = np.zeros(0)
        self.scale = self._cost_scale()

    @property
    def noise(self) -> float:
        """The variance of one run's level around its mean."""
        return float(self._weights[-1])

    @property
    def window(self) -> int:
        algorithms = int(np.count_nonzero(np.bincount(self.evidence.rows["algorithm"])))
        usual = _WINDOW_WITH_FAILURES if self.harsh else _WINDOW
        return min(max(usual, _ROWS_PER_ALGORITHM * algorithms), _LARGEST_WINDOW)

    def add(self, rows: Rows, features: NDArray[Any] | Sequence[Sequence[float]]) -> None:
        """Only stores them. The work is done when a belief is next needed."""
        self.evidence.append(rows, features)
        self._fit_after -= len(rows)
        if not self.scale.suits(rows["cost"].min(initial=math.inf, where=rows["outcome"] == OK)):
            self._fit_after = 0
        if not self.harsh and self._timeout is not None and (rows["outcome"] != OK).any():
            self._fit_after = min(self._fit_after, self.evidence.size // 16)
        if self.evidence.size > 2 * _LARGEST_WINDOW:
            self.evidence.keep(self.evidence.foremost(_LARGEST_WINDOW))
            self._fit_after = 0

    def forget(self, algorithm: int, before: float, features: Sequence[float]) -> None:
        """Drop an algorithm's earlier runs, but for ruinous ones on instances unlike this one."""
        rows = self.evidence.rows
        stale = np.flatnonzero((rows["algorithm"] == algorithm) & (rows["tick"] < before))
        if len(stale):
            points = self._features.points(self.evidence.features[stale])
            distance = ((points - self._features.points(np.array([features]))) ** 2).sum(axis=1)
            ruinous = rows["cost"][stale] > _RUINOUS * self.mean_cost
            stale = stale[(distance <= np.median(distance)) | ~ruinous]
            self.evidence.keep(np.delete(np.arange(len(rows)), stale))
            self._fit_after = 0

    def believe(self, features: Sequence[float], algorithms: Indices, uses: Floats) -> Belief:
        """For a run here and now, by algorithms that have had so many uses."""
        self.catch_up()
        n = self._posterior.size
        point = self._features.points(np.array([features], np.float64))
        square = float(np.vdot(point, point))
        here = covariance.Sites(point, np.array([[square], [self.tick], [OWN], [0.0]]))
        known = self._sites.part(slice(n))
        common, own = covariance.weigh(self._weights, covariance.likenesses(here, known))
        same = algorithms[:, None] == self.evidence.rows["algorithm"]
        shared, single = self._weights[:-1].reshape(2, -1).tolist()
        novice = covariance.inexperience(uses)
        practice = novice[:, None] * known.traits[3]
        mean, explained = self._posterior.project(
            common + shared[-1] * practice + same * (own + single[-1] * practice)
        )
        shared_prior, own_prior = (sum(w[:-1]) + w[1] * (square - 1) for w in (shared, single))
        lengths = np.einsum("ij,ij->i", explained, explained)
        variance = shared_prior + own_prior + (shared[-1] + single[-1]) * novice**2 - lengths
        total, pairs = explained.sum(axis=0), max(1, len(mean) * (len(mean) - 1))
        overlap = float(total @ total - lengths.sum()) / pairs
        return Belief(mean, np.maximum(variance, 1e-9), max(shared_prior - overlap, 0.0))

    def surface(self, algorithms: Indices, uses: Floats) -> Surface:
        self.catch_up()
        runs = self._sites.part(slice(self._posterior.size))
        shared, single = self._weights[:-1].reshape(2, -1, 1, 1)
        same = self.evidence.rows["algorithm"][:, None] == algorithms
        pulls = (shared + single * same) * self._posterior.pull()[:, None]
        pulls = covariance.as_of(self.tick, runs, pulls, uses)
        pulls[0, 0] += self.tails(algorithms)
        return Surface(self._features, runs.points, pulls)

    def tails(self, algorithms: Indices) -> Floats:
        """What to add to a mean level, so that rare slow runs count as they do in a total."""
        return self._tails[np.minimum(algorithms, len(self._tails) - 1)]

    def catch_up(self) -> None:
        if self._fit_after <= 0:
            self._fit()
        elif self._posterior.size < self.evidence.size:
            self._absorb()

    def save(self) -> dict[str, Any]:
        return {
            **self.evidence.save(),
            "tick": self.tick,
            "weights": self._weights.tolist(),
            "harsh": self.harsh,
        }

    def restore(self, state: Mapping[str, Any], algorithms: int) -> None:
        self.evidence.restore(state)
        rows, weights = self.evidence.rows, np.array(state["weights"], float)
        possible = (
            (rows["algorithm"] >= 0) & (rows["algorithm"] < algorithms),
            (rows["outcome"] >= OK) & (rows["outcome"] <= FAILED),
            np.isfinite(rows["cost"]) | (rows["outcome"] != OK),
            (rows["count"] >= 1) & (rows["doubt"] >= 0) & (rows["uses"] >= 0),
            (weights >= 0) & (weights.shape == self._weights.shape),
        )
        if not all(map(np.all, possible)):
            raise ValueError("the model holds impossible values")
        self.harsh = state["harsh"]
        self.tick, self._weights, self._fit_after = float(state["tick"]), weights, 0

    def _cost_scale(self) -> CostScale:
        detail = _DETAIL_IN_SLICES if self._handover else _DETAIL
        return CostScale(self.evidence.rows, self._is_time, self._timeout, detail)

    def _fit(self) -> None:
        """Rescale, relearn the weights and rebuild the posterior."""
        evidence, was_harsh = self.evidence, self.harsh
        self.harsh = self._timeout is not None and self._are_failures_common(self._timeout)
        window = self.window
        if evidence.size * _GROWTH > window:
            evidence.keep(evidence.foremost(int(window / _GROWTH), self._importance()))
        rows, size = evidence.rows, evidence.size
        self.fits += 1
        self._fit_after = max(2, int(size * (_GROWTH - 1)))
        self.scale = self._cost_scale()
        levels = self.scale.levels(rows)
        self._features = FeatureScale(evidence.features, rows["algorithm"], levels)
        rugged = covariance.RUGGED_IN_SLICES if self._handover else covariance.RUGGED
        prior = rugged if self.harsh else covariance.SMOOTH
        if self.harsh != was_harsh:
            self._weights = prior
        if size >= 4:
            self._learn_weights(prior, levels)
        capacity = size + self._fit_after
        self._posterior = Posterior(capacity)
        self._sites = covariance.Sites(
            np.empty((capacity, self._features.width)), np.empty((4, capacity))
        )
        self._absorb()
        self._measure_tails()
        self.mean_cost = self.scale.slope(self._mean_level(levels))

    def _are_failures_common(self, timeout: float) -> bool:
        rows = self.evidence.rows
        # A short slice that expired is no failure: the policy chose to cut it.
        failed = (rows["outcome"] != OK) & ~(rows["cost"] < timeout / 8) | (
            rows["outcome"] == FAILED
        )
        share = RARE / 4 if self.harsh else RARE
        return bool(np.count_nonzero(failed) > max(share * rows["count"].sum(), self._handover))

    def _mean_level(self, levels: Floats) -> float:
        """Of the best algorithm's mean cost. The runs' own mean would count the blunders."""
        if not len(levels) or not self.scale.by_ratio:
            return 0.0
        if not self.harsh:
            rows, step = self.evidence.rows, -(-len(levels) // _ROWS_FOR_WEIGHTS)
            known = np.unique(rows["algorithm"])
            surface = self.surface(known, np.full(len(known), math.inf))
            levels = surface.levels(self.evidence.features[::step]).min(axis=1)
        return math.log(np.exp(np.clip(levels, -40, 40)).mean())

    def _importance(self) -> Floats | float:
        """Dear instances are rare, but make up most of the total, so they are kept for longer."""
        if self.harsh or not (self.mean_cost and self.evidence.features.size):
            return 1.0
        costs = np.fmin(np.fmax(self.evidence.rows["cost"], self.mean_cost / 7), 7 * self.mean_cost)
        importance: Floats = np.sqrt(costs / self.mean_cost)
        return importance

    def _learn_weights(self, prior: Floats, levels: Floats) -> None:
        every = self.evidence.rows
        chosen = self.evidence.foremost(_ROWS_FOR_WEIGHTS)
        rows, targets = every[chosen], levels[chosen]
        at = covariance.sites(self._features.points(self.evidence.features[chosen]), rows)
        sample = Posterior(len(rows))
        if self.harsh:
            for start in range(0, len(rows), _BLOCK):
                self._extend(sample, at, rows, min(start + _BLOCK, len(rows)))
            targets = sample.targets
        doubt = _DOUBT_IF_HARSH if self.harsh else _DOUBT
        extra_noise = sample.extra_noise + rows["doubt"]
        # The first fit may face all of a pool's evidence. Later ones go on from the last.
        steps = 6 if self._is_new else 3 if len(rows) < 128 else 2
        self._weights = covariance.learn_weights(
            self._weights, prior, doubt, at, rows, targets, extra_noise, steps
        )
        self._is_new = False

    def _absorb(self) -> None:
        rows, start = self.evidence.rows, self._posterior.size
        new = covariance.sites(self._features.points(self.evidence.features[start:]), rows[start:])
        self._sites.points[start : len(rows)] = new.points
        self._sites.traits[:, start : len(rows)] = new.traits
        for first in range(start, len(rows), _BLOCK):
            self._extend(self._posterior, self._sites, rows, min(first + _BLOCK, len(rows)))

    def _extend(self, posterior: Posterior, at: covariance.Sites, rows: Rows, end: int) -> None:
        block = slice(posterior.size, end)
        new = rows[block]
        alike = covariance.likenesses(at.part(block), at.part(slice(end)))
        common, own = covariance.weigh(self._weights, alike)
        common += own * (new["algorithm"][:, None] == rows["algorithm"][:end])
        levels = self.scale.levels(new)
        bounded = (new["outcome"] != OK) & (self._timeout is not None)
        levels += bounded * (_RAISE_IN_SLICES * math.sqrt(self.noise) if self._handover else _RAISE)
        # Even the mean of a long stretch says only so much about the next.
        noise = self.noise * (1 / new["count"] + 1e-3) + new["doubt"]
        posterior.extend(common, noise, levels, bounded)

    def _measure_tails(self) -> None:
        """Duan's smearing estimate for each algorithm, drawn towards that of all."""
        rows = self.evidence.rows
        self._tails = np.zeros(1)
        # With handover, a limit cuts the tail off.
        sliced = self._handover and self._timeout is not None
        if self.harsh or sliced or not self.scale.by_ratio or len(rows) < 16:
            return
        surprises = np.clip(self._posterior.surprises(), -5.0, 5.0) * (rows["doubt"] == 0)
        counts = np.bincount(rows["algorithm"], rows["count"])
        totals = np.bincount(rows["algorithm"], rows["count"] * (np.exp(surprises) - surprises))
        usual = float(np.median(np.exp(surprises) - surprises))
        self._tails = np.append(np.log((totals + 20 * usual) / (counts + 20) / usual), 0.0)
