"""Keeps the evidence, fits the models to it, and turns their predictions into expected costs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.adaptive.basis import Basis
from yielory.islands.policies.adaptive.blas import on_one_thread
from yielory.islands.policies.adaptive.evidence import OWN, Evidence, Floats, Rows, widened
from yielory.islands.policies.adaptive.failures import FailureModel
from yielory.islands.policies.adaptive.gaussian_process import GaussianProcess
from yielory.islands.policies.adaptive.model import CostModel, inexperience
from yielory.islands.policies.adaptive.regression import Regression
from yielory.islands.policies.adaptive.scales import MAX_LEVEL, RARE, CostScale, FeatureScale
from yielory.islands.policies.base import Setting
from yielory.protocol.runs import FAILED, OK, PENALTY_FACTOR, TIMED_OUT

_WINDOW, _WINDOW_WITH_TIMEOUTS, _LARGEST_WINDOW = 400, 1000, 1600
_ROWS_PER_ALGORITHM = 4
_GROWTH, _GROWTH_IF_RUGGED = 0.6, 0.3  # of the evidence, between two fits
_RUGGED_NOISE = 0.2  # what the regression leaves unexplained, as a variance of levels
_SAMPLE = 128
# Differences in cost below this share of the mean are ignored. Slices need the finer view.
_DETAIL_IN_SLICES, _DETAIL = 0.0007, 0.005


class Forecast(NamedTuple):
    """By instance and algorithm, or for one instance by algorithm. Costs are in `scale.unit`."""

    mean: Floats  # the level of a run that succeeds
    variance: Floats
    own_variance: Floats
    expected: Floats  # the cost, with doubt and failures counted
    failure: Floats  # the chance of it
    least_failure: Floats  # that is plausible
    failure_cost: Floats  # the time lost, and the fallback or the penalty


class Predictor:
    model: CostModel
    feature_scale: FeatureScale
    # These describe the evidence as of the last fit, unless `timeouts_are_common`.
    regression: Regression
    sample: NDArray[np.float32]  # the features of some instances
    mean_cost: float  # of the best algorithm for each
    low_cost: float  # the same, of a cheap instance

    def __init__(self, setting: Setting) -> None:
        self.evidence = Evidence()
        self.tick = 0.0  # counts the instances that were learned from
        self.uses: Floats = np.zeros(0)  # for each algorithm; the policy keeps it up to date
        self.known: NDArray[np.bool_] = np.zeros(0, bool)
        self.timeouts_are_common = False
        self._handover = setting.handover
        self._timeout = setting.timeout if setting.cost_is_time else None
        self._regression: Regression | None = None
        self._process: GaussianProcess | None = None
        self._rows_until_fit = 0
        self.scale = CostScale(self.evidence.rows, self._timeout, 0.0)

    @property
    def is_rugged(self) -> bool:
        return self._process is not None

    def invalidate(self) -> None:
        self._rows_until_fit = 0

    def needs_fit(self, features: Sequence[float]) -> bool:
        """Also if a feature that has never varied does so now."""
        if self._rows_until_fit <= 0 or len(features) > self.feature_scale.width:
            return True
        size = len(features)
        return any(j < size and abs(features[j] - v) > 1e-5 * abs(v) for j, v in self._constants)

    def add(self, rows: Rows, features: NDArray[Any]) -> None:
        self.evidence.append(rows, features)
        self._rows_until_fit -= len(rows)
        if self.evidence.size > 2 * _LARGEST_WINDOW:
            self.evidence.trim(_LARGEST_WINDOW)
        for algorithm, _, outcome, _, cost, *_ in rows.tolist():
            if algorithm >= len(self.known) or not self.known[algorithm]:
                self._rows_until_fit = min(self._rows_until_fit, self.evidence.size // 4)
            if outcome == OK and not self.scale.covers(cost):
                self.invalidate()
            elif outcome == TIMED_OUT and not self.timeouts_are_common:
                self._rows_until_fit = min(self._rows_until_fit, self.evidence.size // 16)
        if self._rows_until_fit > 0 and rows["algorithm"].max() < len(self.known):
            self.known[rows["algorithm"]] = True
            if self._process is None and (rows["source"] != OWN).any():
                return  # other islands' runs come many at a time, and can wait for the next fit
            timed = rows["outcome"] != FAILED
            rows, scores = rows[timed], self.feature_scale.scores(features[timed])
            if self._process:
                on_one_thread(self._process.update, rows, scores, self.scale.levels(rows["cost"]))
            else:
                self.model.update(rows, scores, self._imputed_levels(rows))
        else:
            self.invalidate()

    def start_era(self, since: float) -> None:
        """Costs have changed: this island's earlier runs now count as another island's."""
        rows = self.evidence.rows
        rows["source"][(rows["source"] == OWN) & (rows["tick"] < since)] = -1 - int(since)
        self.invalidate()

    def forecast(self, features: Sequence[float]) -> Forecast:
        given = np.array([features], np.float64)
        if self._process:
            return Forecast(*(part[0] for part in on_one_thread(self.forecast_all, given)))
        return Forecast(*(part[0] for part in self.forecast_all(given)))

    def forecast_all(self, features: NDArray[Any]) -> Forecast:
        scores = self.feature_scale.scores(features)
        mean, variance, own = self.model.predict(scores, self.tick, self._novelty)
        mean = mean + self._tails
        cost = np.exp(np.minimum(np.maximum(mean + variance / 2, -MAX_LEVEL), MAX_LEVEL))
        if self._failures is None:
            never = np.zeros(mean.shape)
            return Forecast(mean, variance, own, cost, never, never, never)
        chance, least = self._failures.predict(scores)
        known = np.where(self.known, cost, np.nan)
        penalty = PENALTY_FACTOR * np.fmax.reduce(known, axis=1, keepdims=True)
        if self._timeout is not None:
            penalty[:] = PENALTY_FACTOR * self._timeout / self.scale.unit
        fallback = penalty
        if self._handover and len(self.known) > 1:  # to the best of the others, if there is one
            alone = np.fmin(known + chance * (penalty - known), penalty)
            first, second = np.sort(alone, axis=1)[:, :2].T[:, :, None]
            fallback = np.where(alone > first, first, second)
        price = np.minimum(self._time_lost, cost) + fallback
        return Forecast(mean, variance, own, cost + chance * (price - cost), chance, least, price)

    def fit(self, features: Sequence[float], can_afford_rugged: bool) -> None:
        """`features` are the next instance's, which the scale must cover."""
        on_one_thread(self._fit, np.array([features], np.float32), can_afford_rugged)

    def _fit(self, coming: NDArray[np.float32], can_afford_rugged: bool) -> None:
        evidence, algorithms = self.evidence, len(self.uses)
        self.timeouts_are_common = self._count_timeouts()
        window = _WINDOW_WITH_TIMEOUTS if self.timeouts_are_common else _WINDOW
        evidence.trim(min(max(window, _ROWS_PER_ALGORITHM * algorithms), _LARGEST_WINDOW))
        every, width = evidence.rows, max(evidence.features.shape[1], coming.shape[1])
        features = np.vstack([widened(evidence.features, width), widened(coming, width)])
        detail = _DETAIL_IN_SLICES if self._handover else _DETAIL
        self.scale = CostScale(every, self._timeout, detail)
        self.feature_scale = scale = FeatureScale(features)
        constant = np.flatnonzero(~scale.varies)
        values = np.nan_to_num(features[-1, constant]).tolist()
        self._constants = list(zip(constant.tolist(), values, strict=True))
        self.known = np.bincount(every["algorithm"], minlength=algorithms) > 0
        # An algorithm that improves with use is judged as it would be after some more.
        self._novelty = inexperience(self.uses + self.uses.sum() / 4)
        self._tails, self._failures = np.zeros(algorithms), None
        scores, failed = scale.scores(features)[:-1], every["outcome"] == FAILED
        if failed.any():
            self._failures = FailureModel(every, scores, scale.varies, algorithms)
            lost = np.fmax(every["cost"][failed], 0.0) / self.scale.unit
            which = every["algorithm"][failed]
            counts = np.maximum(np.bincount(which, minlength=algorithms), 1)
            self._time_lost = np.bincount(which, lost, algorithms) / counts
        rows, scores = every[~failed], scores[~failed]

        # The one place where a model is chosen.
        is_rugged = self.timeouts_are_common
        if not is_rugged:
            self._fit_regression(rows, scores, features)
            noise = np.average(self.regression.noise, weights=self.known + 1e-9)
            is_rugged = can_afford_rugged and scale.varies.any() and noise > _RUGGED_NOISE
        growth = max(2, int(len(every) * (_GROWTH_IF_RUGGED if is_rugged else _GROWTH)))
        if is_rugged:
            in_slices = self._handover and self.timeouts_are_common
            self.model = self._process = GaussianProcess(
                rows, scores, scale.varies, self.scale.levels(rows["cost"]), len(rows) + growth,
                algorithms, in_slices, self._process,
            )  # fmt: skip
            self._tails = np.zeros(algorithms)
        else:
            self._process = None
        self._rows_until_fit = growth

    def _fit_regression(self, rows: Rows, scores: Floats, features: NDArray[np.float32]) -> None:
        levels = self._imputed_levels(rows)
        basis = Basis(scores, self.feature_scale.varies, rows["algorithm"], levels)
        regression = Regression(basis, rows, scores, levels, len(self.uses), self._regression)
        self.model = self.regression = self._regression = regression
        self._tails = regression.tails
        self.sample = (
            features[:: -(-len(features) // _SAMPLE)] if len(basis.columns) else features[-1:]
        )
        forecast = self.forecast_all(self.sample)
        typical = forecast.expected * np.exp(np.maximum(-forecast.variance / 2, -MAX_LEVEL))
        best = np.where(self.known, forecast.expected, np.inf).argmin(axis=1)
        chosen = np.arange(len(best)), best
        self.mean_cost = float(typical[chosen].mean())
        self.low_cost = float(np.sort(forecast.expected[chosen])[len(best) // 5])

    def _imputed_levels(self, rows: Rows) -> Floats:
        """The regression takes no bounds, so a run that was cut short gets a likely cost."""
        excess = 1.0 if self._handover else math.log(PENALTY_FACTOR)
        levels: Floats = self.scale.levels(rows["cost"]) + excess * (rows["outcome"] != OK)
        return levels

    def _count_timeouts(self) -> bool:
        if self._timeout is None:
            return False
        rows = self.evidence.rows
        # A short slice that expired does not count: the policy chose to cut it.
        long = (rows["outcome"] == TIMED_OUT) & (rows["cost"] >= self._timeout / 8)
        share = RARE / 4 if self.timeouts_are_common else RARE
        return bool(np.count_nonzero(long) > max(share * rows["count"].sum(), self._handover))
