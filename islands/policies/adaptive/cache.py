"""What makes a decision cheap: the model's choices, kept for cells of similar instances.

One rule says when the cache answers. Deliberating (fitting, weighing trials, learning from the run)
may take a small share of the work's own time, plus a few milliseconds each time the episodes have
grown e-fold. Its prices are estimates, not readings of a clock, so that choices repeat.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import eq, lt

import numpy as np

from yielory.islands.policies.adaptive.models.predictor import Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats
from yielory.islands.policies.base import Decision, Shortcut

CACHED = "the model's choice for such instances"

_SHARE, _SECONDS_PER_E_FOLD = 0.006, 3.5e-3
# Seconds, on a desktop core with cold caches.
_DECISION_PRICE, FIT_PRICE, RUGGED_PRICE = 70e-6, 900e-6, 500e-6
_LOOKUP_PRICE = 5e-6
_UNTIMED = 1e-3  # seconds that an episode is taken to last, if it is not timed
# Of the budget: after each deliberation, after a promising trial, and at the least.
_FADING, _REGROWTH, _LEAST_FACTOR = 0.95, 1.15, 0.1
_INSTALMENTS = 8
_MOST_SAVED = 1.0  # seconds of work
_CELLS, _MOST_INTERVALS = 600, 64
_PRIORITY, _MOST_STAKES, _RARE_STAKES = 1.3, 0.1, 3.0
_MARGIN = 0.3  # standard deviations by which an instance may lie outside what has been seen
OVERRUN = 1.0  # levels above the prediction, from which a run is learned though the cache chose it
_LEAST_LONG = 4 * _DECISION_PRICE  # a shorter delay is likelier the machine's doing
_UNTRIED = -100.0  # levels, so that it takes every cell where it applies
_TIE = 0.02  # levels: a smaller gain over the best fixed algorithm is taken for noise


# A decision, and the `left` below which it is worth a deliberation.
Cell = tuple[Decision | None, float]
_NO_CELL: Cell = None, 0.0


def is_untried(stats: AlgorithmStats, predictor: Predictor) -> bool:
    return stats.is_suspect or not predictor.known[stats.index]


def usual_choice(predictor: Predictor, indices: list[int], is_timed: bool) -> tuple[int, bool]:
    """The place of the best fixed algorithm, and whether it pays to look at each instance."""
    costs = predictor.sample_costs()[0][:, indices]
    usual = int(costs.mean(axis=0).argmin())
    if predictor.conditions:
        return usual, True
    gain = (costs[:, usual] - costs.min(axis=1) * math.exp(_TIE)).clip(0).mean()
    return usual, bool(gain > is_timed * _LOOKUP_PRICE / predictor.scale.unit)


class DecisionCache(Shortcut):
    def __init__(self, predictor: Predictor) -> None:
        self.runs: defaultdict[str, int] = defaultdict(int)
        self.left = self.total = self.allowance = self._debt = 0.0
        self._predictor = predictor
        self._priority = 0  # whether this interval may end early for an expensive instance
        self._budget_factor = 1.0  # falls while no run overturns a choice
        self.clear()

    def clear(self) -> None:
        self.fixed, self.long = None, math.inf
        self.is_filled = False
        self._cells: dict[tuple[int, ...], Cell] = {}
        self._edges: list[list[float]] = []
        self._log_costs: Callable[[Sequence[float]], list[float]] | None = None
        self._decisions: Sequence[Decision | None] = ()

    def charge(self, price: float) -> None:
        paid = min(price, max(-self.left * _SHARE, 0.0))  # from what earlier work has saved up
        self.left += paid / _SHARE
        self._debt += price - paid

    def start_interval(self, episodes: int, algorithms: int, is_timed: bool) -> None:
        """After a deliberation. A fit is paid off over several, or a change could go unseen."""
        instalment = self._debt / _INSTALMENTS
        self._debt -= instalment
        self.left = max(self.left, -_MOST_SAVED) + (_DECISION_PRICE + instalment) / _SHARE
        self._priority = 1 - self._priority
        self._budget_factor = max(self._budget_factor * _FADING, _LEAST_FACTOR)
        seconds = _SECONDS_PER_E_FOLD * max(1, algorithms / 4) / (episodes + 4)
        self.allowance = self._budget_factor * (seconds / _SHARE + (0.0 if is_timed else _UNTIMED))

    def note_promising_trial(self) -> None:
        """It is expected to pay for the deliberation that found it, and there may be more."""
        self.left -= _DECISION_PRICE / _SHARE
        self._budget_factor = min(self._budget_factor * _REGROWTH, 1.0)

    def restore_budget(self) -> None:
        """The best choice has changed somewhere, or may do, so there is more to learn."""
        self._budget_factor = 1.0

    def end_interval(self) -> None:
        """For a surprise, which is looked into at once."""
        self._debt += max(self.left, 0.0) * _SHARE
        self.left = min(self.left, 0.0)

    def can_afford(self, price: float, seconds: float) -> bool:
        """On every episode, if each takes so many seconds."""
        return price < _SHARE * seconds

    def decide(self, features: Sequence[float]) -> Decision | None:
        if len(features) != len(self._edges):
            return None
        key = tuple(map(bisect, self._edges, features))
        decision, least = self._cells.get(key) or self._add_cell(key, features)
        return decision if self.left > least * self._priority else None

    def count(self, algorithm: str, cost: float, seconds: float) -> None:
        self.runs[algorithm] += 1
        self.total += cost
        self.left -= self.allowance + seconds if seconds > 0 else self.allowance

    def take_runs(self) -> tuple[dict[str, int], float]:
        """How often each algorithm has run since the last call, and their total cost."""
        runs, total, self.runs, self.total = self.runs, self.total, defaultdict(int), 0.0
        return runs, total

    def fill(
        self,
        candidates: Sequence[AlgorithmStats],
        decisions: Sequence[Decision | None],
        is_timed: bool,
    ) -> None:
        """A candidate whose decision is None is left to deliberation."""
        predictor, indices = self._predictor, [stats.index for stats in candidates]
        self.clear()
        self._conditional = [i for i, k in enumerate(indices) if k in predictor.conditions]
        usual, features_pay = usual_choice(predictor, indices, is_timed)
        if features_pay:
            assert predictor.regression is not None
            offsets = _UNTRIED * np.array([is_untried(stats, predictor) for stats in candidates])
            self._draw_edges(predictor.regression.basis.columns)
            self._log_costs = predictor.compile(indices, offsets)
        else:
            self._draw_edges([])
            self.fixed = decisions[usual]
        longest = predictor.scale.cost(math.log(predictor.high_cost) + OVERRUN)
        self.long = max(longest, is_timed * _LEAST_LONG)
        self._decisions, self.is_filled = decisions, True

    def _draw_edges(self, columns: list[int]) -> None:
        """The outer ones keep instances that are unlike any seen out of the cache."""
        scale = self._predictor.feature_scale
        margin = _MARGIN / scale.gain * scale.varies + 1e-5
        count = min(_MOST_INTERVALS, max(4, round(_CELLS ** (1 / max(len(columns), 1)))))
        shares = np.linspace(0, 1, count + 1)[:, None]
        grid = np.sinh(scale.low - margin + shares * (scale.high - scale.low + 2 * margin))
        edges = (grid * scale.knee).T.tolist()
        self._edges = [all if j in columns else all[::count] for j, all in enumerate(edges)]
        for column in self._predictor.conditions.values():
            if column < len(edges):
                self._edges[column] = [-0.5, 0.5, 1.5]
        self._beyond = [len(edges) for edges in self._edges]

    def _add_cell(self, key: tuple[int, ...], features: Sequence[float]) -> Cell:
        # A missing value also sorts beyond the last edge.
        if (
            0 in key
            or not self._decisions
            or (
                any(map(eq, key, self._beyond))
                and any(map(lt, [e[-1] for e in self._edges], features))
            )
        ):
            return _NO_CELL
        cell = self.fixed, 0.0
        if self._log_costs:
            levels = self._log_costs(features)
            best = min(levels)
            stakes = math.exp(min(best - math.log(self._predictor.mean_cost), _MOST_STAKES))
            if any(levels[place] < math.inf for place in self._conditional):
                stakes = _RARE_STAKES  # or one that seldom applies would seldom be thought about
            # Expensive instances make up most of the total, so deliberation goes to them first.
            least = _PRIORITY * stakes * _DECISION_PRICE / _SHARE
            cell = self._decisions[levels.index(best)], least
        if len(self._cells) < 4 * _CELLS:
            self._cells[key] = cell
        return cell
