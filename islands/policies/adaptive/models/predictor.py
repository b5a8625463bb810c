"""Keeps the evidence, fits the models to it, and turns their predictions into expected costs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from yielory.islands.policies.adaptive.models import marginal
from yielory.islands.policies.adaptive.models.base import CostModel
from yielory.islands.policies.adaptive.models.basis import Basis
from yielory.islands.policies.adaptive.models.evidence import (
    OWN,
    ROW,
    Evidence,
    Floats,
    Row,
    Rows,
    widened,
)
from yielory.islands.policies.adaptive.models.failures import FailureModel
from yielory.islands.policies.adaptive.models.gaussian_process import GaussianProcess
from yielory.islands.policies.adaptive.models.regression import Regression, inexperience
from yielory.islands.policies.adaptive.models.scales import MAX_LEVEL, RARE, CostScale, FeatureScale
from yielory.islands.policies.base import Setting
from yielory.protocol.runs import FAILED, OK, PENALTY_FACTOR, TIMED_OUT

_WINDOW, _WINDOW_WITH_TIMEOUTS, _LARGEST_WINDOW = 400, 1000, 1600
_ROWS_PER_ALGORITHM = 4
_GROWTH, _GROWTH_IF_RUGGED = 1.0, 0.3  # of the evidence, between two fits
_RUGGED_NOISE = 0.2  # what the regression leaves unexplained, as a variance of levels
# Slices need run times whose levels have this variance. If not, a restart loses more than it wins.
_WIDE, _FEW_FINISHED = 8.0, 4
_REACH = 3.0  # the highest score for the regression, whose doubt grows with its fourth power
_SAMPLE = 96
_FEW_ROWS = 8
# Differences in cost below this share of the mean are ignored. Slices need the finer view.
_DETAIL_IN_SLICES, _DETAIL = 0.0007, 0.005


class Forecast(NamedTuple):
    """For one instance, by algorithm. Costs are in `scale.unit`."""

    mean: list[float]  # the level of a run that succeeds
    variance: list[float]
    own_variance: list[float]
    expected: list[float]  # with doubt and failures counted; infinite if it does not apply
    failure: list[float]  # the chance of it
    least_failure: list[float]  # that is plausible
    failure_cost: list[float]  # the time lost, and the fallback or the penalty


class Predictor:
    model: CostModel
    feature_scale: FeatureScale
    # These are as of the last fit at which timeouts were not common.
    mean_cost: float  # of the best algorithm for each of some instances
    low_cost = 0.0  # the same, of a cheap one
    high_cost: float  # the same, of the most expensive one

    def __init__(self, setting: Setting) -> None:
        self.evidence = Evidence()
        self.tick = 0.0  # counts the instances that were learned from
        self.known: list[bool] = []  # for each algorithm, whether the model has seen it run
        self.conditions: dict[int, int] = {}  # as `Policy.conditions`, by the algorithm's index
        self.timeouts_are_common = self.slices_pay = False
        self.regression: Regression | None = None
        self.unfitted = self._rows_until_fit = 0
        self._handover = setting.handover
        # The regression takes no bounds, so a run that was cut short gets a likely cost.
        self._excess = 1.0 if setting.handover else math.log(PENALTY_FACTOR)
        self._timeout = setting.timeout if setting.cost_is_time else None
        self._process: GaussianProcess | None = None
        self.scale = CostScale(self.evidence.rows, self._timeout, 0.0)

    @property
    def is_rugged(self) -> bool:
        return self._process is not None

    def is_recent(self, algorithms: int) -> bool:
        """Whether the fit covers all the evidence, and has been due for a few runs at most."""
        known = np.bincount(self.evidence.rows["algorithm"], minlength=algorithms) > 0
        return (
            self.known == known.tolist()
            and self.evidence.features.shape[1] <= self.feature_scale.width
            and self._rows_until_fit > -_FEW_ROWS
        )

    def fit_within(self, rows: int) -> None:
        self._rows_until_fit = min(self._rows_until_fit, rows)

    def needs_fit(self, features: Sequence[float]) -> bool:
        """Also for an instance that lies far outside the scale."""
        if self._rows_until_fit <= 0 or len(features) > self.feature_scale.width:
            return True
        pairs = zip(features, self._bounds, strict=False)
        return any(x < low or x > high for x, (low, high) in pairs)

    def completed(self, features: Sequence[float]) -> list[float]:
        """With the missing values of features that have never varied filled in."""
        seen = self.evidence.features
        usual = dict(enumerate(np.where((seen == seen[0]).all(axis=0), seen[0], np.nan).tolist()))
        return [x if x == x else usual.get(j, x) for j, x in enumerate(features)]

    def add(self, rows: Sequence[Row], features: Sequence[Sequence[float]]) -> None:
        self.evidence.append(rows, features)
        self._rows_until_fit -= len(rows)
        if self.evidence.size > 2 * _LARGEST_WINDOW:
            self.evidence.trim(_LARGEST_WINDOW)
        for algorithm, _, outcome, _, cost, _, _, _ in rows:
            if algorithm >= len(self.known) or (outcome == OK and not self.scale.covers(cost)):
                self.fit_within(0)
            elif not self._process and (outcome == TIMED_OUT or not self.known[algorithm]):
                self.fit_within(self.evidence.size // 16)
        if self._process is None:
            self.unfitted += len(rows)
        elif self._rows_until_fit > 0:  # a fit is slow, so it takes runs in as they come
            timed = (table := np.array(rows, ROW))["outcome"] < FAILED
            scores = self.feature_scale.scores(np.array(features, np.float64)[timed])
            self._process.update(table[timed], scores, self.scale.levels(table["cost"][timed]))
            for row in rows:
                self.known[row[0]] = True

    def level(self, cost: float, outcome: int) -> float:
        return self.scale.level(cost) + self._excess * (outcome == TIMED_OUT)

    def start_era(self, since: float) -> None:
        """Costs have changed: this island's earlier runs now count as another island's."""
        rows = self.evidence.rows
        rows["source"][(rows["source"] == OWN) & (rows["tick"] < since)] = -1 - int(since)
        self.fit_within(0)

    def forecast(self, features: Sequence[float]) -> Forecast:
        mean, variance, own = self.model.predict(features, self.tick)
        cost = [_exp(level + doubt / 2) for level, doubt in zip(mean, variance, strict=True)]
        parts = [cost, *[[0.0] * len(mean)] * 3]
        if self._failures is not None:
            scores = self.feature_scale.scores(np.array([features], np.float64))
            parts = [part[0].tolist() for part in self._failures.price(scores, np.array([cost]))]
        for k, column in self.conditions.items():
            if column < len(features) and features[column] == 0:
                parts[0][k] = math.inf
        return Forecast(mean, variance, own, *parts)

    def share_declined(self, algorithm: int) -> float:
        """Of its predicted failures."""
        return float(self._failures.declined[algorithm]) if self._failures else 0.0

    def compile(
        self, algorithms: list[int], offsets: Floats
    ) -> Callable[[Sequence[float]], list[float]]:
        """A quick function for one instance's log expected costs, each plus its offset."""
        if self._failures or self.is_rugged:
            return lambda x: (np.log(self.forecast(x).expected)[algorithms] + offsets).tolist()
        assert self.regression is not None
        mean, variance, _ = self.regression.forms[:, algorithms]
        forms, basis = mean + variance / 2, self.regression.basis
        forms[:, 0, 0] += offsets
        flat, shape = forms.reshape(-1, forms.shape[1]), forms.shape[:2]
        flags = [(i, self.conditions[k]) for i, k in enumerate(algorithms) if k in self.conditions]

        def log_costs(features: Sequence[float]) -> list[float]:
            values = basis.at(features)
            levels: list[float] = flat.dot(values).reshape(shape).dot(values).tolist()
            for place, column in flags:
                if column < len(features) and features[column] == 0:
                    levels[place] = math.inf
            return levels

        return log_costs

    def sample_costs(self) -> tuple[Floats, Floats]:
        """On some of the evidence, by instance and algorithm: expected costs, and their doubt."""
        assert self.regression is not None
        features, scores, values = self._sample
        mean, variance = ((values @ self.regression.forms[:2]) * values).sum(axis=3).mT
        costs = np.exp(np.clip(mean + variance / 2, -MAX_LEVEL, MAX_LEVEL))
        if self._failures:
            costs = self._failures.price(scores, costs)[0]
        for k, column in self.conditions.items():
            if column < features.shape[1]:
                costs[features[:, column] == 0, k] = np.inf
        return costs, variance

    def fit(self, coming: Sequence[float], uses: Floats, can_afford_rugged: bool) -> None:
        """`coming` is the next instance, which the scale must cover. `uses` is by algorithm."""
        evidence, algorithms = self.evidence, len(uses)
        self.timeouts_are_common = self._count_timeouts()
        window = _WINDOW_WITH_TIMEOUTS if self.timeouts_are_common else _WINDOW
        evidence.trim(min(max(window, _ROWS_PER_ALGORITHM * algorithms), _LARGEST_WINDOW))
        every, width = evidence.rows, max(evidence.features.shape[1], len(coming))
        features = np.vstack(
            [widened(evidence.features, width), widened(np.array([coming], np.float32), width)]
        )
        self.scale = CostScale(
            every, self._timeout, _DETAIL_IN_SLICES if self._handover else _DETAIL
        )
        self.slices_pay = self._handover and self.timeouts_are_common and self._is_spread_widely()
        reach = math.inf if self.timeouts_are_common else _REACH
        self.feature_scale = scale = FeatureScale(features, reach)
        self._bounds = scale.bounds(2 * reach)
        self.known = (np.bincount(every["algorithm"], minlength=algorithms) > 0).tolist()
        scores, timed = scale.scores(features), every["outcome"] < FAILED
        self._failures = None
        if not timed.all():
            self._failures = FailureModel(
                every, scores[:-1], scale, self.scale, self.known, self._handover
            )
        rows = every[timed]

        # The one place where a model is chosen.
        is_rugged = self.timeouts_are_common
        if not is_rugged:
            # An algorithm that improves with use is judged as it would be after some more.
            novelty = inexperience(uses + uses.sum() / 4)
            self.model = regression = self._fit_regression(rows, features, scores, timed, novelty)
            is_rugged = (
                can_afford_rugged and scale.varies.any() and min(regression.noise) > _RUGGED_NOISE
            )
        growth = max(2, int(len(every) * (_GROWTH_IF_RUGGED if is_rugged else _GROWTH)))
        previous, self._process = self._process, None
        if is_rugged:
            self.model = self._process = GaussianProcess(
                rows, scores[:-1][timed], self.scale.levels(rows["cost"]), scale, algorithms,
                len(rows) + growth, self._handover, self.slices_pay,
                previous,
            )  # fmt: skip
        self.unfitted, self._rows_until_fit = 0, growth

    def _fit_regression(
        self, rows: Rows, features: Floats, scores: Floats, timed: Rows, novelty: Floats
    ) -> Regression:
        """`features` and `scores` are of all the evidence, and last of the coming instance."""
        levels = self.scale.levels(rows["cost"]) + self._excess * (rows["outcome"] == TIMED_OUT)
        basis = Basis(self.feature_scale, scores[:-1][timed], rows["algorithm"], levels)
        values = basis.expand(scores)
        previous = self.regression
        self.regression = Regression(basis, rows, values[:-1][timed], levels, novelty, previous)

        some = slice(None, None, -(-len(scores) // (_SAMPLE if basis.columns else 1)))
        self._sample = features[some], scores[some], values[some]
        costs, variance = self.sample_costs()
        best = np.arange(len(costs)), np.where(self.known, costs, np.inf).argmin(axis=1)
        lowest = costs[best]
        self.mean_cost = float((lowest * np.exp(-np.minimum(variance[best] / 2, MAX_LEVEL))).mean())
        self.low_cost = sorted(lowest.tolist())[len(lowest) // 5]
        self.high_cost = float(lowest.max())
        return self.regression

    def _is_spread_widely(self) -> bool:
        rows = self.evidence.rows[self.evidence.rows["outcome"] < FAILED]
        if (count := np.count_nonzero(finished := rows["outcome"] <= OK)) < _FEW_FINISHED:
            return True
        # Short slices hide the long tail that called for them, so they are not given up lightly.
        is_established = self.slices_pay and count >= 3 * _FEW_FINISHED
        least = _WIDE / 2 if is_established else _WIDE
        return marginal.fit(self.scale.levels(rows["cost"]), finished)[1] > least

    def _count_timeouts(self) -> bool:
        if self._timeout is None:
            return False
        rows = self.evidence.rows
        # A short slice that expired does not count: the policy chose to cut it.
        long = (rows["outcome"] == TIMED_OUT) & (rows["cost"] >= self._timeout / 8)
        share = RARE / 4 if self.timeouts_are_common else RARE
        return bool(np.count_nonzero(long) > max(share * rows["count"].sum(), self._handover))


def _exp(level: float) -> float:
    return math.exp(level if -MAX_LEVEL < level < MAX_LEVEL else math.copysign(MAX_LEVEL, level))
