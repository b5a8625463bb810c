"""What makes a decision cheap: the model's choices, kept for cells of similar instances.

One rule says when the cache answers. Deliberating (fitting, weighing trials, learning from the run)
may take a small share of the work's own time, plus a few milliseconds each time the episodes have
grown e-fold. Its prices are estimates, not readings of a clock, so that choices repeat.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from operator import le

import numpy as np

from yielory.islands.policies.adaptive.predictor import Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats
from yielory.islands.policies.base import Decision, Shortcut

CACHED = "the model's choice for such instances"

_SHARE, _SECONDS_PER_E_FOLD = 0.012, 2.5e-3
# Seconds, on a desktop core with cold caches.
_DECISION_PRICE, FIT_PRICE, RUGGED_PRICE = 80e-6, 600e-6, 500e-6
_FILL_PRICE, _LOOKUP_PRICE = 200e-6, 3e-6
_INSTALMENTS = 8
_MOST_SAVED = 1.0  # seconds of work
_MOST_CELLS = 1024
_INTERVALS = (1, 64, 24, 12, 8)  # along each feature, by how many features there are
_MARGIN = 0.3  # standard deviations by which an instance may lie outside what has been seen
_TIE = 1.02  # a rival must be better by this factor than the best fixed algorithm


class DecisionCache(Shortcut):
    def __init__(self, predictor: Predictor) -> None:
        self.left = 0.0
        self.runs: defaultdict[str, int] = defaultdict(int)
        self.total = self.allowance = self._debt = 0.0
        self._predictor = predictor
        self._instances: list[Sequence[float]] = []  # one from each cell
        self.clear()

    def clear(self) -> None:
        self.fixed = None
        self.age = math.inf  # runs learned from since it was filled
        self._cells: dict[tuple[int, ...], Decision | None] = {}
        self._edges: list[list[float]] = []
        self._decisions: list[Decision | None] = []

    def charge(self, price: float) -> None:
        self._debt += price

    def start_interval(self, episodes: int, algorithms: int) -> None:
        """After a deliberation. A fit is paid off over several, or a change could go unseen."""
        instalment = self._debt / _INSTALMENTS
        self._debt -= instalment
        self.left = max(self.left, -_MOST_SAVED) + (_DECISION_PRICE + instalment) / _SHARE
        self.allowance = _SECONDS_PER_E_FOLD / _SHARE * max(1, algorithms / 4) / (episodes + 4)

    def end_interval(self) -> None:
        """For a surprise, which is looked into at once."""
        self._debt += max(self.left, 0.0) * _SHARE
        self.left, self.age = min(self.left, 0.0), math.inf

    def can_afford(self, price: float, seconds: float) -> bool:
        """On every episode, if each takes so many seconds."""
        return price < _SHARE * seconds

    def decide(self, features: Sequence[float]) -> Decision | None:
        if len(features) != len(self._edges):
            return None
        key = tuple(map(bisect, self._edges, features))
        return self._cells.get(key) or self._decide_anew(key, features)

    def count(self, algorithm: str, cost: float, seconds: float) -> None:
        self.runs[algorithm] += 1
        self.total += cost
        self.left -= self.allowance + seconds if seconds > 0 else self.allowance

    def take_runs(self) -> tuple[dict[str, int], float]:
        """How often each algorithm has run since the last call, and their total cost."""
        runs, total, self.runs, self.total = self.runs, self.total, defaultdict(int), 0.0
        return runs, total

    def keep(self, decision: Decision) -> None:
        """Without features there is one cell, which holds the last deliberate choice."""
        self.fixed, self._cells, self._edges = decision, {(): decision}, []

    def fill(
        self,
        candidates: Sequence[AlgorithmStats],
        decisions: Sequence[Decision | None],
        is_timed: bool,
    ) -> None:
        """A candidate whose decision is None is left to deliberation."""
        predictor = self._predictor
        self.clear()
        self._indices = np.array([stats.index for stats in candidates])
        costs = predictor.forecast_all(predictor.sample).expected[:, self._indices]
        usual = int(costs.mean(axis=0).argmin())
        self._handicaps = np.where(np.arange(len(candidates)) == usual, 1.0, _TIE)
        best = (costs * self._handicaps).min(axis=1)
        # Where the cost is time, looking at the instance must pay for itself.
        price = is_timed * _LOOKUP_PRICE / predictor.scale.unit
        pays = (costs[:, usual] - best).mean() > price
        columns = predictor.regression.basis.columns.tolist() if pays else []
        self.fixed = None if columns else decisions[usual]
        self._draw_edges(columns)
        self._decisions, self.age = list(decisions), 0
        instances = [x for x in self._instances if len(x) == len(self._edges)]
        self._instances = []
        if columns and instances:
            given = np.array(instances, np.float64)
            keys = (
                np.searchsorted(e, x, "right").tolist()
                for e, x in zip(self._edges, given.T, strict=True)
            )
            choices = map(self._decisions.__getitem__, self._choose(given))
            cells = dict(
                zip(zip(*keys, strict=True), zip(choices, instances, strict=True), strict=True)
            )
            self._cells = {key: cell[0] for key, cell in cells.items()}
            self._instances = [cell[1] for cell in cells.values()]
        self.charge(_FILL_PRICE * (1 + len(instances) / 200))

    def _draw_edges(self, columns: list[int]) -> None:
        """The outer ones keep instances that are unlike any seen out of the cache."""
        scale, seen = self._predictor.feature_scale, self._predictor.evidence.features
        seen = np.vstack([scale.transform(seen), scale.centre])
        margin = _MARGIN / scale.gain * scale.varies + 1e-5
        low, high = np.fmin.reduce(seen) - margin, np.fmax.reduce(seen) + margin
        self._low, self._high = (np.sinh([low, high]) * scale.knee).tolist()
        edges = [list(ends) for ends in zip(self._low, self._high, strict=True)]
        count = _INTERVALS[min(len(columns), len(_INTERVALS) - 1)]
        for j in columns:
            edges[j] = (np.sinh(np.linspace(low[j], high[j], count + 1)) * scale.knee[j]).tolist()
        self._edges = edges

    def _decide_anew(self, key: tuple[int, ...], features: Sequence[float]) -> Decision | None:
        if (
            not self._decisions
            or any(map(le, features, self._low))
            or any(map(le, self._high, features))
        ):
            return None
        decision = self.fixed or self._decisions[self._choose(np.array([features], np.float64))[0]]
        if len(self._instances) < _MOST_CELLS:
            self._cells[key] = decision
            self._instances.append(features)
        return decision

    def _choose(self, features: np.ndarray) -> list[int]:  # type: ignore[type-arg]
        costs = self._predictor.forecast_all(features).expected[:, self._indices]
        places: list[int] = (costs * self._handicaps).argmin(axis=1).tolist()
        return places
