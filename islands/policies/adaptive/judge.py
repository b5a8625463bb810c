"""Turns the model's beliefs about one instance into a decision."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from yielory.islands.policies.adaptive import slices
from yielory.islands.policies.adaptive.evidence import Floats, Indices
from yielory.islands.policies.adaptive.model import Belief, CostModel
from yielory.islands.policies.adaptive.posterior import normal_cdf
from yielory.islands.policies.adaptive.roster import Standing
from yielory.islands.policies.base import Attempt, Setting
from yielory.protocol.runs import TIMED_OUT

_OPTIMISM = 1.5  # standard deviations
_OPTIMISM_AMID_FAILURES = 0.8
_OPTIMISM_IN_SLICES = 0.4
_HIGHEST_STAKES = 30.0


class Outlook(NamedTuple):
    """The candidates' prospects on one instance."""

    candidates: Sequence[Standing]
    belief: Belief
    expected: Floats  # levels
    scores: Floats  # the lowest should run; infinite for one that may not
    worth: float  # of one level here, in the cost's unit
    stakes: float  # the same, relative to the average instance


class Judge:
    def __init__(self, setting: Setting, model: CostModel) -> None:
        self._setting, self._model = setting, model
        self.boldness = 1.0
        self.candidates: Sequence[Standing] = ()
        self.held = 0  # the candidates after these would have to be imported
        self.indices: Indices = np.zeros(0, np.intp)

    def consider(self, held: Sequence[Standing], importable: Sequence[Standing]) -> None:
        self.candidates = [*held, *(standing for standing in importable if standing.known)]
        self.held = len(held)
        self.indices = np.array([standing.index for standing in self.candidates], np.intp)

    def practice(self, episodes: int) -> Floats:
        """An algorithm that improves with use is judged as it would be after some more."""
        return np.array([standing.uses for standing in self.candidates]) + episodes / 4

    def assess(self, features: Sequence[float], episodes: int) -> Outlook:
        model = self._model
        belief = model.believe(features, self.indices, self.practice(episodes))
        expected, spread = belief.mean + model.tails(self.indices), np.sqrt(belief.variance)
        best = int(expected[: self.held].argmin())
        worth = model.scale.slope(float(expected[best]))
        stakes = min(worth / model.mean_cost, _HIGHEST_STAKES)
        if model.harsh:
            # Where even the best is likely to time out, there is little to lose by exploring.
            margin = expected[best] - float(model.scale.level(model.scale.timeout))
            risk = normal_cdf(margin / math.sqrt(belief.variance[best] + model.noise))
            bonus = _OPTIMISM_AMID_FAILURES * (max(risk, 0.01) / 0.1) ** 0.35 * spread
        else:
            # Doubt is a chance to learn, which is worth one mean episode at most, and it raises
            # the expected cost. So doubtful algorithms get the cheap instances.
            bonus = np.minimum(_OPTIMISM * spread, 1 / max(stakes, 1e-9))
            bonus -= model.scale.by_ratio * min(stakes, 1.0) * belief.variance / 2
            if belief.variance[best] < model.noise:  # the instance is of a familiar kind
                bonus[[standing.benched for standing in self.candidates]] = 0.0
        scores = expected - self.boldness * bonus
        if self.held < len(scores):
            unproven = expected + spread / 2 >= expected[best]
            unproven[: self.held] = False
            scores[unproven] = math.inf
        return Outlook(self.candidates, belief, expected, scores, worth, stakes)

    def is_clear(self, outlook: Outlook) -> bool:
        """Whether one algorithm is the best beyond doubt."""
        spread, best = np.sqrt(outlook.belief.variance), outlook.expected.argmin()
        rivals = outlook.expected - 2 * spread <= outlook.expected[best] + spread[best]
        return not self._model.harsh and np.count_nonzero(rivals) == 1

    def plan(self, outlook: Outlook, attempts: Sequence[Attempt], remaining: float) -> slices.Plan:
        model, belief = self._model, outlook.belief
        own = np.maximum(belief.variance - belief.common, 1e-9)
        mean = belief.mean - self.boldness * _OPTIMISM_IN_SLICES * np.sqrt(own)
        outlasted = np.zeros(len(mean))
        barred = np.isinf(outlook.scores)
        places = {standing.name: place for place, standing in enumerate(outlook.candidates)}
        for attempt in attempts:
            if (place := places.get(attempt.algorithm)) is None:
                continue
            if attempt.outcome == TIMED_OUT and attempt.seconds < remaining:
                outlasted[place] = max(outlasted[place], attempt.seconds)
            else:
                barred[place] = True
        plan = slices.Plan(np.zeros(len(mean)), np.full(len(mean), -math.inf))
        if not barred.all():
            free = ~barred
            plan.seconds[free], plan.urgency[free] = slices.plan(
                mean[free], np.sqrt(own + model.noise)[free], outlasted[free], remaining,
                model.scale, self._setting.switch_cost,
            )  # fmt: skip
        return plan

    def describe(self, outlook: Outlook) -> dict[str, dict[str, Any]]:
        cost = self._model.scale.cost
        spreads = np.sqrt(outlook.belief.variance)
        return {
            standing.name: {
                "cost": cost(level) if standing.known else None,
                "low": cost(level - 2 * spread) if standing.known else None,
                "high": cost(level + 2 * spread) if standing.known else None,
                "runs": standing.uses,
                "benched": standing.benched,
            }
            for standing, level, spread in zip(
                outlook.candidates, outlook.expected.tolist(), spreads.tolist(), strict=True
            )
        }
