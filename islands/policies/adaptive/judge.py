"""Turns the model's beliefs about one instance into a decision."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from yielory.islands.policies.adaptive import slices
from yielory.islands.policies.adaptive.blas import on_one_thread
from yielory.islands.policies.adaptive.evidence import Floats, Indices
from yielory.islands.policies.adaptive.model import Belief, CostModel
from yielory.islands.policies.adaptive.posterior import normal_cdf
from yielory.islands.policies.adaptive.roster import Roster, Standing
from yielory.islands.policies.base import Attempt, Setting
from yielory.protocol.runs import TIMED_OUT

_OPTIMISM = 1.5  # standard deviations
_OPTIMISM_AMID_FAILURES = 0.8
_OPTIMISM_IN_SLICES = 0.25
_HINDSIGHT = 0.3
_HIGHEST_STAKES = 30.0


class Outlook(NamedTuple):
    """The candidates' prospects on one instance."""

    candidates: Sequence[Standing]
    belief: Belief
    expected: Floats  # levels
    scores: Floats  # the lowest should run; infinite for one that may not
    worth: float  # of one level here, in the cost's unit
    stakes: float  # the same, relative to the average instance

    def ranked(self) -> list[Standing]:
        """Those that may run, the safest first."""
        order = np.argsort(self.expected + np.sqrt(self.belief.variance), kind="stable")
        return [self.candidates[place] for place in order if self.scores[place] < math.inf]


class Judge:
    def __init__(self, setting: Setting, model: CostModel, roster: Roster) -> None:
        self._setting, self._model, self._roster = setting, model, roster
        self.boldness = 1.0
        self.candidates: Sequence[Standing] = ()
        self.held = 0  # the candidates after these would have to be imported
        self.indices: Indices = np.zeros(0, np.intp)

    @property
    def leashes(self) -> bool:
        """Whether a doubtful run can be cut short once it has cost too much."""
        return self._setting.handover and self._model.scale.timeout is not None and self.held > 1

    def consider(self, held: Sequence[str], importable: Sequence[str]) -> bool:
        """Returns whether the candidates have changed."""
        roster, before = self._roster, (self.held, *map(id, self.candidates))
        self.candidates = [roster[name] for name in held]
        self.candidates += [roster[name] for name in importable if roster[name].known]
        self.held = len(held)
        self.indices = np.array([standing.index for standing in self.candidates], np.intp)
        return before != (self.held, *map(id, self.candidates))

    def practice(self) -> Floats:
        """An algorithm that improves with use is judged as it would be after some more."""
        more = self._roster.episodes / 4
        return np.array([standing.uses + more for standing in self.candidates])

    def assess(self, features: Sequence[float]) -> Outlook:
        model = self._model
        belief = on_one_thread(model.believe, features, self.indices, self.practice())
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
            bonus = _OPTIMISM * spread
            if not self.leashes:
                bonus = np.minimum(bonus, 1 / max(stakes, 1e-9))
                bonus -= model.scale.by_ratio * min(stakes, 1.0) * belief.variance / 2
            familiar = belief.variance[best] < model.noise
            for place, standing in enumerate(self.candidates):
                if self._roster.is_left_to_others(standing):
                    bonus[place] = -_HIGHEST_STAKES
                elif (standing.benched and familiar) or standing.cut_off > 2:
                    bonus[place] = min(bonus[place], 0.0)
        scores = expected - self.boldness * bonus
        if self.held < len(scores):
            unproven = expected + spread / 2 >= expected[best]
            unproven[: self.held] = False
            scores[unproven] = math.inf
        return Outlook(self.candidates, belief, expected, scores, worth, stakes)

    def next_trial(self, outlook: Outlook) -> tuple[int, float]:
        """The candidate whose trial comes first on such instances, and the episodes until then."""
        model, roster, first = self._model, self._roster, (0, math.inf)
        if model.harsh:  # its doubts alone keep every algorithm in play
            return first
        expected, variances = outlook.expected.tolist(), outlook.belief.variance.tolist()
        best, cost = min(expected[: self.held]), model.scale.cost
        for place, standing in enumerate(outlook.candidates[: self.held]):
            if standing.known and expected[place] <= best:
                continue
            if standing.known and not standing.due:  # other islands have tried it
                roster.put_off(standing)
            level = best if standing.suspect or not standing.known else expected[place]
            level += model.scale.by_ratio * min(variances[place], 8.0) / 2
            if self.leashes:
                # The leash bounds the waste, but grows while the algorithm never finishes.
                stuck = standing.cut_off and not standing.suspect
                level = best + 2 + 1.4 * standing.cut_off if stuck else min(level, best + 2)
            waste = (cost(level) - cost(best) + 2 * self._setting.switch_cost) / model.mean_cost
            wait = roster.ripe_at(standing, waste) - roster.episodes
            if wait < first[1]:
                first = place, wait
        return first

    def is_clear(self, outlook: Outlook) -> bool:
        """Whether one algorithm is the best beyond doubt."""
        spread, best = np.sqrt(outlook.belief.variance), outlook.expected.argmin()
        rivals = outlook.expected - 2 * spread <= outlook.expected[best] + spread[best]
        return not self._model.harsh and np.count_nonzero(rivals) == 1

    def plan(self, outlook: Outlook, attempts: Sequence[Attempt], remaining: float) -> slices.Plan:
        model, belief = self._model, outlook.belief
        own = np.maximum(belief.variance - belief.common, 1e-9)
        mean = belief.mean - self.boldness * _OPTIMISM_IN_SLICES * np.sqrt(own)
        # How the time is divided matters only if the instance proves harder than it looks.
        mean += _HINDSIGHT * max(float(model.scale.level(remaining / 5)) - mean.min(), 0.0)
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
