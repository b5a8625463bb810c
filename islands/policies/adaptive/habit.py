"""Skips the model while its answer is certain.

The longer the model has gone without a surprise, the more episodes pass between two
consultations. Without features, habit repeats one algorithm and reports the mean cost of the
stretch. With features it follows the model's stand-ins, and the model learns from the episodes
on which it is consulted.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yielory.islands.policies.adaptive.judge import Judge
from yielory.islands.policies.adaptive.model import CostModel
from yielory.islands.policies.adaptive.roster import Standing
from yielory.islands.policies.adaptive.sketch import Range, Sketch, Surface
from yielory.islands.policies.base import Decision

ROUTINE = "the model's answer has been steady"

CHECK_EVERY = 64  # runs of a stretch
_LONGEST_STRETCH, _LONGEST_SKIP = 8192, 2048
_LEAST_USES = 12
_LEAST_CALM = 8
_SKETCHED_ROWS = 192
_FRESH = 24  # ticks for which the stand-ins serve

_SETTLED = 16  # episodes between two consultations
_ALL, _FEW = 1 << 20, 8


class Pace(NamedTuple):
    """How much the model is consulted when there are features."""

    least_episodes: int  # before habit begins
    consultations: int  # while the number of episodes grows e times
    dear: float  # times the mean cost
    attention: float  # episodes by which a dear instance hastens the next one, per mean cost
    tolerance: float  # of the mean level that may be lost by asking the sketch
    caution: int  # how slowly consultations thin out after a surprise


_THOROUGH, _HURRIED = Pace(300, 48, 1.5, 40.0, 0.005, 32), Pace(40, 10, 3.0, 1.0, 0.02, 4)
# Runs known to be shorter than this do not pay for the model's 0.2 ms on each.
_SHORT_SECONDS = 2e-3


class Habit:
    def __init__(self, model: CostModel, judge: Judge) -> None:
        self._model, self._judge = model, judge
        self.left = 0.0  # decisions that it may still make
        self.calm = 0  # episodes learned from, discounted at each surprise
        # Without features: the stretch.
        self.decision: Decision | None = None
        self.algorithm = ""
        self.costs: list[float] = []
        self._ceiling = math.inf
        # With features.
        self.tally: defaultdict[str, int] = defaultdict(int)
        self._stand_ins: tuple[Range, Sketch, Surface] | None = None
        self._range: Range | None = None
        self._sketched_at, self._sketched_tick = -1, 0.0
        self._decisions: list[Decision | None] = []
        self._stride = self._wary_until = 0
        self._shared_at = -math.inf
        self.timed = False  # whether costs are known to be seconds

    @property
    def _pace(self) -> Pace:
        return _HURRIED if self.timed and self._model.mean_cost < _SHORT_SECONDS else _THOROUGH

    def choose(self, features: Sequence[float]) -> Decision | None:
        if self._stand_ins is None:
            return None
        seen, sketch, surface = self._stand_ins
        if seen.holds_all(features):
            place = sketch.only
            if place >= 0 or (place := sketch.choose(features)) >= 0:
                return self._decisions[place]
        elif not seen.holds(features):
            return None
        levels = surface.levels(np.array([features]))[0].tolist()
        best = min(levels)
        # A few dear instances can make up most of the total, so the model sees more of those.
        stakes = self._model.scale.slope(best) / self._model.mean_cost
        pace = self._pace
        self.left -= pace.attention * max(0.0, stakes - pace.dear)
        return self._decisions[levels.index(best)] if self.left > 0 else None

    def has_risen(self) -> bool:
        """Whether the stretch's latest runs cost far more than they should."""
        return sum(self.costs[-CHECK_EVERY:]) > self._ceiling

    def repeat(self, standing: Standing, limit: float | None, level: float, quiet: float) -> None:
        """Stay with an algorithm, for no longer than the `quiet` episodes until a retrial."""
        model = self._model
        self.drop()
        if standing.uses < _LEAST_USES or standing.alarm or model.harsh:
            return
        self._stride = min(standing.uses // 4, self.calm**2 // 2, _LONGEST_STRETCH)
        self.left = min(self._stride, quiet)
        self.algorithm, self.decision = standing.name, (standing.name, limit, ROUTINE)
        self._ceiling = CHECK_EVERY * model.scale.cost(level + 0.1 + 2 * math.sqrt(model.noise))

    def is_ready(self, episodes: int) -> bool:
        """Whether it may follow the model's stand-ins."""
        self._stride, self.decision, self.algorithm = 0, None, ""
        settled = episodes >= self._pace.least_episodes and self.calm >= max(
            _LEAST_CALM, self._wary_until
        )
        return settled and not self._model.harsh and self._model.evidence.features.size > 0

    def follow(self, episodes: int, limits: Sequence[float | None], only: Standing | None) -> None:
        """`only` is the one algorithm that habit may choose, where switches have a price."""
        model, judge, features = self._model, self._judge, self._model.evidence.features
        if self._sketched_at != model.fits or model.tick > self._sketched_tick + _FRESH:
            held = slice(judge.held)
            surface = model.surface(judge.indices[held], judge.practice()[held])
            sample = features[:: -(-len(features) // _SKETCHED_ROWS)]
            levels = surface.levels(sample)
            stakes = np.exp(levels.min(axis=1) * model.scale.by_ratio)
            self._range = Range(features, self._range)
            dear = float(model.scale.level(model.mean_cost)) if model.scale.by_ratio else math.inf
            sketch = Sketch(
                sample,
                levels,
                stakes / stakes.mean(),
                dear + math.log(self._pace.dear),
                self._pace.tolerance,
            )
            self._stand_ins = self._range, sketch, surface
            self._sketched_at, self._sketched_tick = model.fits, model.tick
        self._decisions = [
            (standing.name, limit, ROUTINE) if only is None or only is standing else None
            for standing, limit in zip(judge.candidates, limits, strict=True)
        ]
        self.left = self._stride = min(
            episodes // self._pace.consultations, self.calm**2 // self._pace.caution, _LONGEST_SKIP
        )

    def appetite(self) -> int:
        """How many of each algorithm's runs are worth taking from a view of the archipelago."""
        if self._model.harsh or self._model.evidence.size < _SKETCHED_ROWS:
            return _ALL
        if self._stride < _SETTLED:
            return _FEW
        # Only a few, and only once it has made more of its own.
        if self._model.tick < self._shared_at + 32:
            return 0
        self._shared_at = self._model.tick
        return 2

    def take_tally(self) -> list[tuple[str, int]]:
        tally = list(self.tally.items())
        self.tally.clear()
        return tally

    def take_stretches(self) -> list[tuple[str, float, int]]:
        """The algorithm, mean cost and length of what has run since the last call."""
        costs = self.costs
        if not costs:
            return []
        self.calm += 1
        # If it was cut short by a rise in cost, the end must not be lost in the mean.
        risen = len(costs) > CHECK_EVERY and self.has_risen()
        parts = [costs[:-CHECK_EVERY], costs[-CHECK_EVERY:]] if risen else [costs]
        self.costs = []
        return [(self.algorithm, sum(part) / len(part), len(part)) for part in parts]

    def unsettle(self) -> None:
        self.left = self._stride = 0
        self.calm = self.calm * 3 // 4
        self._wary_until = self.calm + 2

    def drop(self) -> None:
        self.left = self._stride = 0
        self._stand_ins, self._sketched_at = None, -1
