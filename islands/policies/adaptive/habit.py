"""Skips the model while its answer is certain.

The longer the model has gone without a surprise, the more episodes pass between two
consultations. Without features, habit repeats one algorithm and reports the mean cost of the
stretch. With features, it follows a sketch of the model, which learns from the episodes between.
"""

import math
from collections.abc import Sequence

import numpy as np

from yielory.islands.policies.adaptive.judge import Judge
from yielory.islands.policies.adaptive.model import CostModel
from yielory.islands.policies.adaptive.roster import Standing
from yielory.islands.policies.adaptive.sketch import Sketch
from yielory.islands.policies.base import Attempt, Decision

ROUTINE = "no rival is in sight"

_LONGEST_STRETCH, _LONGEST_SKIP = 8192, 256
_CHECK_EVERY = 64  # runs of a stretch
_LEAST_USES = 16
_LEAST_EPISODES, _LEAST_CALM = 200, 8
_SKETCHED_ROWS = 192
_ALL = 1 << 20


class Habit:
    def __init__(self, model: CostModel, judge: Judge) -> None:
        self._model, self._judge = model, judge
        self.left = 0  # decisions that it may still make
        self.calm = 0  # episodes learned from, discounted at each surprise
        self.algorithm = ""  # of the stretch
        self.costs: list[float] = []
        self._decision: Decision | None = None
        self._ceiling = math.inf
        self._sketch: Sketch | None = None
        self._sketched_at = -1
        self._decisions: list[Decision | None] = []
        self._tally: dict[str, int] = {}
        self._stride = 0
        self._shared_at = -1.0

    def choose(self, features: Sequence[float]) -> Decision | None:
        self.left -= 1
        if not features:
            return self._decision
        return self._decisions[self._sketch.choose(features)] if self._sketch else None

    def note(self, attempt: Attempt) -> bool:
        """Count a successful run that habit chose. False if the model should see it."""
        name = attempt.algorithm
        if name is not self.algorithm:
            self._tally[name] = self._tally.get(name, 0) + 1
            return True
        costs = self.costs
        costs.append(attempt.cost)
        if not len(costs) % _CHECK_EVERY and sum(costs[-_CHECK_EVERY:]) > self._ceiling:
            self.left = 0
        return True

    def repeat(self, standing: Standing, limit: float | None, level: float, quiet: float) -> None:
        """Stay with an algorithm, for no longer than the `quiet` episodes until a retrial."""
        model = self._model
        self._stride = 0
        if standing.uses < _LEAST_USES or standing.alarm or model.harsh:
            return
        self._stride = min(standing.uses // 4, self.calm**2 // 8, _LONGEST_STRETCH)
        self.left = int(min(self._stride, quiet - 1))
        self.algorithm, self._decision = standing.name, (standing.name, limit, ROUTINE)
        self._ceiling = _CHECK_EVERY * model.scale.cost(level + 0.1 + 2 * math.sqrt(model.noise))
        self._sketch, self._sketched_at = None, -1

    def follow_sketch(
        self, episodes: int, limits: Sequence[float | None], only: Standing | None
    ) -> None:
        """`only` is the one algorithm that habit may choose, where switches have a price."""
        model, judge = self._model, self._judge
        self._stride, self._decision, self.algorithm = 0, None, ""
        if episodes < _LEAST_EPISODES or self.calm < _LEAST_CALM or model.harsh:
            return
        if self._sketched_at != model.fits:
            features = model.evidence.features
            features = features[:: max(1, len(features) // _SKETCHED_ROWS)]
            if not features.size:
                return
            levels = model.means(features, judge.indices, judge.practice(episodes))
            levels = (levels + model.tails(judge.indices))[:, : judge.held]
            stakes = np.exp(levels.min(axis=1) * model.scale.by_ratio)
            self._sketch = Sketch(features, levels, stakes / stakes.mean())
            self._sketched_at = model.fits
        self._decisions = [
            (standing.name, limit, ROUTINE) if only is None or only is standing else None
            for standing, limit in zip(judge.candidates, limits, strict=True)
        ]
        self._decisions.append(None)
        self.left = self._stride = min(episodes // 64, self.calm, _LONGEST_SKIP)

    def appetite(self) -> int:
        """How many of each algorithm's runs are worth taking from a view of the archipelago."""
        if self._stride < 16:
            return _ALL
        # Settled: a few, and only once it has looked at the last few.
        fresh, self._shared_at = self._model.tick >= self._shared_at + 16, self._shared_at
        if fresh:
            self._shared_at = self._model.tick
        return 2 if fresh else 0

    def take_tally(self) -> list[tuple[str, int]]:
        tally, self._tally = self._tally, {}
        return list(tally.items())

    def take_stretches(self) -> list[tuple[str, float, int]]:
        """The algorithm, mean cost and length of what has run since the last call."""
        costs, self.costs = self.costs, []
        if not costs:
            return []
        self.calm += 1
        # If it was cut short by a rise in cost, the end must not be lost in the mean.
        risen = len(costs) > _CHECK_EVERY and sum(costs[-_CHECK_EVERY:]) > self._ceiling
        parts = [costs[:-_CHECK_EVERY], costs[-_CHECK_EVERY:]] if risen else [costs]
        return [(self.algorithm, sum(part) / len(part), len(part)) for part in parts]

    def unsettle(self) -> None:
        self.left = self._stride = 0
        self.calm = self.calm * 3 // 4

    def drop(self) -> None:
        """The candidates have changed."""
        self.left = self._stride = 0
        self._sketch, self._sketched_at = None, -1
