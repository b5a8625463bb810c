"""The adaptive policy's decisions, from the first attempt on an instance to the last."""

import math
from collections import deque
from yielory.islands.policies.adaptive.evidence import Floats
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from yielory.islands.policies.adaptive.habit import CHECK_EVERY, ROUTINE, Habit
from yielory.islands.policies.adaptive.judge import Judge, Outlook
from yielory.islands.policies.adaptive.learner import Learner
from yielory.islands.policies.adaptive.model import CostModel
from yielory.islands.policies.adaptive.roster import Roster, Standing
from yielory.islands.policies.adaptive.yielory import FULL, Yielory
from yielory.islands.policies.base import Attempt, Decision, Experience, Policy, Setting
from yielory.protocol.errors import StoreError
from yielory.protocol.messages import View
from yielory.protocol.runs import OK

FORMAT = 1

BEST = "lowest expected cost"
PROMISING = "uncertain, and may be the best"
HOLDING = "the Yielory is not yet empty"
UNTRIED = "not tried yet"
RETRIAL = "due for a retrial"
LIKELIEST = "best chance per second"
UNDIVIDED = "slices have not been enough"
NEXT = "next best"

_CAPACITY = 0.4  # of the Yielory, in standard deviations of a run
_UNSOLVED_TO_STOP_SLICING = 3
_CHEAP = 0.1
_OPEN_OUTLOOKS = 64
_G_BOLDNESS = 1.5


class Adaptive(Policy):
    """Predicts each algorithm's cost from the instance's features. It has nothing to tune."""

    name = "adaptive"
    pools_experience = True
    yielons = FULL

    def start(self, setting: Setting) -> None:
        super().start(setting)
        self._model = CostModel(setting)
        self._roster = Roster(setting.notify)
        self._judge = Judge(setting, self._model)
        self._learner = Learner(setting, self._model, self._roster)
        self._habit = Habit(self._model, self._judge)
        self._yielory = Yielory()
        self._incumbent: Standing | None = None
        self._episodes = 0
        self._standing = 0  # decisions for which the last outlook without features still holds
        self._unsolved = 0  # episodes in a row
        self._undivided, self._streak = False, _UNSOLVED_TO_STOP_SLICING
        self._longest: dict[str, float] = {}  # seconds of an algorithm's recent successes
        self._recent: deque[Floats] = deque(maxlen=8)
        self._outlooks: dict[tuple[float, ...], Outlook] = {}
        if setting.g_island:
            self._judge.boldness, self._roster.patience = _G_BOLDNESS, 1 / _G_BOLDNESS

    def set_repertoire(self, held: Sequence[str], importable: Sequence[str]) -> None:
        super().set_repertoire(held, importable)
        self._settle()
        self._list_candidates()

    def choose(self, features: Sequence[float]) -> Decision:
        habit = self._habit
        if habit.left > 0:
            habit.left -= 1
            if decision := habit.choose(features) if features else habit.decision:
                return decision
        return self._deliberate(features)

    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        name, outcome, cost, _, reason = attempts[0]
        habit = self._habit
        if reason is not ROUTINE or outcome != OK:
            self._learn(features, attempts)
        elif name is not habit.algorithm:
            habit.tally[name] += 1
        else:
            habit.costs.append(cost)
            if not len(habit.costs) % CHECK_EVERY and habit.has_risen():
                habit.left = 0

    def hand_over(
        self, features: Sequence[float], attempts: Sequence[Attempt], remaining: float | None
    ) -> Decision | None:
        outlook = self._outlook(features)
        if self._model.harsh and remaining is not None:
            plan = self._judge.plan(outlook, attempts, remaining)
            place = int(plan.urgency.argmax())
            if not plan.seconds[place]:
                return None
            return outlook.candidates[place].name, float(plan.seconds[place]), LIKELIEST
        tried = {attempt.algorithm for attempt in attempts}
        ranked = [outlook.candidates[place] for place in outlook.scores.argsort(kind="stable")]
        left = [s.name for s in ranked[: np.isfinite(outlook.scores).sum()] if s.name not in tried]
        if not left:
            return None
        return left[0], self._limit(left[0], remaining) if left[1:] else None, NEXT

    def share(self, view: View, experience: Experience | None) -> None:
        if not self.setting.g_island:
            relieved = view.g_islands > 0
            self._roster.patience = _G_BOLDNESS if relieved else 1.0
        if experience is not None and (each := self._habit.appetite()):
            self._learner.absorb(experience, each)
            self._standing = 0
            if self.importable:
                self._list_candidates()

    def explain(self, features: Sequence[float]) -> Mapping[str, Any]:
        # On a copy, because the model's fits depend on when they happen.
        judge = Judge(self.setting, deepcopy(self._model))
        candidates = self._judge.candidates
        judge.consider(candidates[: self._judge.held], candidates[self._judge.held :])
        outlook = judge.assess(features, self._episodes)
        known = [place for place, standing in enumerate(candidates) if standing.known]
        best = min(known, key=lambda place: outlook.expected[place], default=None)
        algorithms = judge.describe(outlook)
        if self._habit.algorithm in algorithms:
            algorithms[self._habit.algorithm]["runs"] += len(self._habit.costs)
        return {
            "best": None if best is None else candidates[best].name,
            "algorithms": algorithms,
            "yielons": self.yielons,
        }

    def save(self) -> Mapping[str, Any]:
        return {
            "format": FORMAT,
            "model": self._model.save(),
            "roster": self._roster.save(),
            "episodes": self._episodes,
            "longest": dict(self._longest),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        if state.get("format") != FORMAT:
            raise StoreError(f"this state is in format {state.get('format')}, not {FORMAT}")
        self._model.restore(state["model"])
        self._roster.restore(state)
        self._episodes, self._longest = state["episodes"], dict(state["longest"])
        self._list_candidates()

    def _list_candidates(self) -> None:
        roster, before = self._roster, list(self._judge.candidates)
        self._judge.consider(
            [roster[name] for name in self.held], [roster[name] for name in self.importable]
        )
        if list(map(id, before)) != list(map(id, self._judge.candidates)):
            self._recent.clear()
            self._habit.drop()
        self._outlooks.clear()

    def _outlook(self, features: Sequence[float], fresh: bool = False) -> Outlook:
        """What was believed when the episode began, if that is still at hand."""
        key = tuple(features)
        if fresh or key not in self._outlooks:
            if len(self._outlooks) >= _OPEN_OUTLOOKS:
                self._outlooks.clear()
            self._outlooks[key] = self._judge.assess(features, self._episodes)
        return self._outlooks[key]

    def _deliberate(self, features: Sequence[float]) -> Decision:
        self._settle()
        self._habit.left = 0
        # Without features, a clear verdict stands for a while, unless something surprises.
        self._standing -= 1
        fresh = bool(features) or self._standing < 0 or () not in self._outlooks
        outlook = self._outlook(features, fresh)
        if fresh:
            self._standing = min(self._habit.calm // 2, 32) if self._judge.is_clear(outlook) else 0
        timeout = self.setting.timeout if self.setting.handover else None
        if timeout is not None and self._model.harsh and not self._undivided:
            plan = self._judge.plan(outlook, (), timeout)
            place, _ = self._weigh(outlook, -plan.urgency * URG)
            return outlook.candidates[place].name, float(plan.seconds[place]), LIKELIEST
        if timeout is not None and self._undivided:
            place, _ = self._weigh(outlook, outlook.scores)
            return outlook.candidates[place].name, None, UNDIVIDED
        if trial := self._trial(outlook):
            return trial.name, self._limit(trial.name, timeout), RETRIAL if trial.known else UNTRIED
        place, reason = self._weigh(outlook, outlook.scores)
        standing = outlook.candidates[place]
        held = outlook.candidates[: self._judge.held]
        quiet = min((s.due for s in held if s is not standing), default=math.inf) - self._episodes
        limit = self._limit(standing.name, timeout)
        if not features:
            self._habit.repeat(standing, limit, outlook.belief.mean[place], quiet)
        elif not self.setting.switch_cost or reason == BEST:
            self._habit.follow(
                self._episodes,
                [self._limit(s.name, timeout) for s in outlook.candidates],
                standing if self.setting.switch_cost else None,
            )
        return standing.name, limit, reason

    def _weigh(self, outlook: Outlook, scores: Any) -> tuple[int, str]:
        """The best-scored candidate, unless the Yielory keeps the incumbent."""
        place, values = int(scores.argmin()), scores.tolist()
        reason = BEST if outlook.expected[place] <= outlook.expected.min() else PROMISING
        seat = next((i for i, s in enumerate(outlook.candidates) if s is self._incumbent), None)
        if seat is not None and len(values) > 1:
            switch = 2 * self.setting.switch_cost / outlook.worth  # there and back
            shortfall = values[seat] - min(values[:seat] + values[seat + 1 :])
            if shortfall < 0 and not switch:
                shortfall *= REFILL
            dear = 1.0 if self._model.harsh else max(1.0, outlook.stakes)
            capacity = _CAPACITY * math.sqrt(self._model.noise) / dear + switch
            if self._yielory.holds(shortfall, capacity) and place != seat:
                place, reason = seat, HOLDING
            self.yielons = self._yielory.yielons
        self._incumbent = outlook.candidates[place]
        if reason == BEST:
            self._roster.won(self._incumbent)
        return place, reason

    def _trial(self, outlook: Outlook) -> Standing | None:
        """An algorithm whose trial is due, if this instance is a cheap one for it."""
        model, episodes, best = self._model, self._episodes, float(outlook.expected.min())
        recent, cost = self._recent, model.scale.cost
        recent.append(outlook.expected)
        if model.harsh or (model.evidence.features.size and len(recent) < 3):
            return None
        for place, standing in enumerate(outlook.candidates[: self._judge.held]):
            if standing.due > episodes:
                continue
            level = float(outlook.expected[place])
            if standing.known and level <= best:
                continue
            switch = 2 * self.setting.switch_cost / model.mean_cost
            standing.waste = min((cost(level) - cost(best)) / model.mean_cost, 30.0) + switch
            if standing.suspect:
                standing.waste = switch
            if standing.known and not standing.due:  # others have tried it
                self._roster.ran(standing, episodes, self._judge.held)
                continue
            worst = level + math.sqrt(outlook.belief.variance[place])
            # The longer it has waited for a cheap instance, the dearer a one will do.
            slack = (episodes - standing.due) / max(32, episodes / 8)
            if (
                not model.evidence.features.size
                or cost(worst) - cost(best) <= _CHEAP * model.mean_cost
                or level <= min(levels[place] for levels in recent) + min(slack, 1.0)
            ):
                standing.due = episodes + 1  # one trial at a time, should asks overlap
                return standing
        return None

    def _limit(self, name: str, remaining: float | None) -> float | None:
        """Where failures are rare, half is kept back in case of a hang, unless it may be needed."""
        if remaining is None or len(self.held) == 1:
            return None
        return None if self._longest.get(name, 0.0) > 0.4 * remaining else remaining / 2

    def _settle(self) -> None:
        """Learn from the runs that were made by habit."""
        habit = self._habit
        for name, count in habit.take_tally():
            self._episodes += count
            self._roster[name].uses += count
            self._roster.ran(self._roster[name], self._episodes, len(self.held))
        for name, cost, count in habit.take_stretches():
            attempt = Attempt(name, OK, cost, math.nan, ROUTINE)
            self._episodes += count
            if self._learner.learn((), [attempt], self._outlook(()), count):
                self._unsettle()
            self._roster.ran(self._roster[name], self._episodes, len(self.held))

    def _unsettle(self) -> None:
        self._habit.unsettle()
        self._standing = 0

    def _learn(self, features: Sequence[float], attempts: Sequence[Attempt]) -> None:
        self._settle()
        self._episodes += 1
        first, last = attempts[0], attempts[-1]
        outlook = self._outlook(features)
        if features:
            del self._outlooks[tuple(features)]
        if self._learner.learn(features, attempts, outlook) or first.outcome != OK:
            self._unsettle()
        else:
            self._habit.calm += 1
        for attempt in attempts:
            standing = self._roster[attempt.algorithm]
            if attempt.reason == RETRIAL and standing.alarm >= 0:
                self._roster.lost(standing)
            self._roster.ran(standing, self._episodes, len(self.held))
            # A slow first call, or a run far better than believed, is soon followed up.
            if standing.suspect or standing.alarm < 0:
                standing.due = self._episodes
        if self.setting.handover and self.setting.timeout is not None:
            self._review_slices(last, self.setting.timeout)

    def _review_slices(self, last: Attempt, timeout: float) -> None:
        """Slices that are all too short never show how long is enough, so try going without."""
        solved = last.outcome == OK
        if solved and last.seconds > 0:
            self._longest[last.algorithm] = max(
                last.seconds, 0.98 * self._longest.get(last.algorithm, 0.0)
            )
        self._unsolved = 0 if solved else self._unsolved + 1
        if last.reason == UNDIVIDED:
            needed = solved and last.seconds > timeout / 3
            doubled = min(2 * self._streak, 16 * _UNSOLVED_TO_STOP_SLICING)
            self._streak = _UNSOLVED_TO_STOP_SLICING if needed else doubled
        if solved:
            self._undivided = last.reason == UNDIVIDED and last.seconds > timeout / 3
        else:
            self._undivided = self._unsolved % self._streak == 0


URG = 4
REFILL = 0.0
HARSH_TRIALS = False
