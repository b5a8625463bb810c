"""The adaptive policy's decisions, from the first attempt on an instance to the last."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar, cast

from yielory.islands.policies.adaptive.blas import on_one_thread
from yielory.islands.policies.adaptive.evidence import Floats
from yielory.islands.policies.adaptive.habit import CHECK_EVERY, ROUTINE, Habit
from yielory.islands.policies.adaptive.judge import Judge, Outlook
from yielory.islands.policies.adaptive.learner import Learner
from yielory.islands.policies.adaptive.limits import UNDIVIDED, Limits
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
NEXT = "next best"

# The Yielory's capacity, in standard deviations of a run. Without features a switch is never
# owed to the instance, and a schedule of slices will switch whichever comes first.
_CAPACITY, _CAPACITY_WITHOUT_FEATURES, _CAPACITY_IN_SLICES = 0.5, 2.0, 0.05
_OPEN_OUTLOOKS = 64
_G_BOLDNESS = 1.5

Method = TypeVar("Method", bound=Callable[..., Any])


def _recovering(method: Method) -> Method:
    """For a method that an exception, such as KeyboardInterrupt, could leave half done.

    What `save` returns is valid at every moment, and all the rest can be derived from it. So the
    next such method rebuilds the rest. Habit's short path needs no guard, and pays for none.
    """

    @wraps(method)
    def guarded(self: "Adaptive", *args: Any, **kwargs: Any) -> Any:
        if self._is_changing:
            self._rebuild()
        self._is_changing = True
        result = method(self, *args, **kwargs)
        self._is_changing = False
        return result

    return cast(Method, guarded)


class Adaptive(Policy):
    """Predicts each algorithm's cost from the instance's features. It has nothing to tune."""

    name = "adaptive"
    pools_experience = True
    yielons = FULL

    def start(self, setting: Setting) -> None:
        super().start(setting)
        self._model = CostModel(setting)
        self._roster = Roster(setting.notify)
        self._limits = Limits(setting.timeout) if setting.handover and setting.timeout else None
        self._yielory = Yielory()
        self._incumbent: Standing | None = None
        self._is_changing = False
        self._assemble()
        if setting.g_island:
            self._roster.patience = 1 / _G_BOLDNESS

    def _assemble(self) -> None:
        self._judge = Judge(self.setting, self._model, self._roster)
        self._learner = Learner(self.setting, self._model, self._roster)
        self._habit = Habit(self._model, self._judge)
        self._outlooks: dict[tuple[float, ...], Outlook] = {}
        self._reuses = 0  # decisions for which the last outlook without features still holds
        if self.setting.g_island:
            self._judge.boldness = _G_BOLDNESS

    def _rebuild(self) -> None:
        model = CostModel(self.setting)
        model.restore(self._model.save(), len(self._roster))
        self._model = model
        self._assemble()
        self._list_candidates()

    @_recovering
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

    def observe_part(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        start: int,
        ended: bool,
        credit: float | None,
    ) -> None:
        self._learn(features, attempts[start:], not start, ended)

    @_recovering
    def hand_over(
        self, features: Sequence[float], attempts: Sequence[Attempt], remaining: float | None
    ) -> Decision | None:
        outlook = self._outlook(features)
        if self._model.harsh and remaining is not None:
            plan = self._judge.plan(outlook, attempts, remaining)
            place = int(plan.urgency.argmax())
            seconds = float(plan.seconds[place])
            return (outlook.candidates[place].name, seconds, LIKELIEST) if seconds else None
        ranked = outlook.ranked()
        if self._limits and remaining is not None:
            following = self._limits.next_attempt(ranked, attempts, remaining)
            return following and (*following, NEXT)
        tried = {attempt.algorithm for attempt in attempts}
        return next(((s.name, None, NEXT) for s in ranked if s.name not in tried), None)

    @_recovering
    def share(self, view: View, experience: Experience | None) -> None:
        roster = self._roster
        roster.position, roster.islands = view.position, max(view.islands, 1)
        if not self.setting.g_island:
            roster.patience = _G_BOLDNESS if view.g_islands else 1.0
        if experience is not None and (each := self._habit.appetite()):
            self._learner.absorb(experience, each)
            self._reuses = 0
            if self.importable:
                self._list_candidates()

    @_recovering
    def explain(self, features: Sequence[float]) -> Mapping[str, Any]:
        # On a copy, because the model's fits depend on when they happen.
        judge = Judge(self.setting, deepcopy(self._model), self._roster)
        judge.consider(self.held, self.importable)
        algorithms = judge.describe(judge.assess(features))
        for name, runs in (
            *self._habit.tally.items(),
            (self._habit.algorithm, len(self._habit.costs)),
        ):
            if name in algorithms:
                algorithms[name]["runs"] += runs
        known = [name for name, belief in algorithms.items() if belief["cost"] is not None]
        best = min(known, key=lambda name: algorithms[name]["cost"], default=None)
        return {"best": best, "algorithms": algorithms, "yielons": self.yielons}

    def save(self) -> Mapping[str, Any]:
        return {
            "format": FORMAT,
            "model": self._model.save(),
            "roster": self._roster.save(),
            "episodes": self._roster.episodes,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        if state.get("format") != FORMAT:
            raise StoreError(f"this state is in format {state.get('format')}, not {FORMAT}")
        self._roster.restore(state["roster"])
        self._model.restore(state["model"], len(self._roster))
        self._roster.episodes = int(state["episodes"])
        self._list_candidates()

    def _list_candidates(self) -> None:
        self._roster.rivals = len(self.held)
        if self._judge.consider(self.held, self.importable):
            self._habit.drop()
            self._outlooks.clear()

    def _outlook(self, features: Sequence[float], fresh: bool = False) -> Outlook:
        """What was believed when the episode began, if that is still at hand."""
        key = tuple(features)
        if fresh or key not in self._outlooks:
            if len(self._outlooks) >= _OPEN_OUTLOOKS:
                self._outlooks.clear()
            self._outlooks[key] = self._judge.assess(features)
        return self._outlooks[key]

    @_recovering
    def _deliberate(self, features: Sequence[float]) -> Decision:
        self._settle()
        judge, habit, limits = self._judge, self._habit, self._limits
        habit.left = 0
        # Without features, a clear verdict stands for a while, unless something surprises.
        self._reuses -= 1
        fresh = bool(features) or self._reuses < 0 or () not in self._outlooks
        outlook = self._outlook(features, fresh)
        if fresh:
            self._reuses = min(habit.calm // 2, 32) if judge.is_clear(outlook) else 0

        if limits and limits.undivided:
            place, _ = self._weigh(outlook, outlook.scores, _CAPACITY)
            return outlook.candidates[place].name, None, UNDIVIDED
        if limits and self._model.harsh:
            plan = judge.plan(outlook, (), limits.timeout)
            place, _ = self._weigh(outlook, -plan.urgency, _CAPACITY_IN_SLICES)
            return outlook.candidates[place].name, float(plan.seconds[place]), LIKELIEST
        place, quiet = judge.next_trial(outlook)
        if quiet <= 0:
            standing = outlook.candidates[place]
            standing.due = self._roster.episodes + 1  # one trial at a time, should asks overlap
            return (
                standing.name,
                self._limit(outlook, place),
                RETRIAL if standing.known else UNTRIED,
            )
        capacity = _CAPACITY if features or self._model.harsh else _CAPACITY_WITHOUT_FEATURES
        place, reason = self._weigh(outlook, outlook.scores, capacity)
        standing = outlook.candidates[place]
        if not features:
            habit.repeat(standing, self._trusted(standing), outlook.belief.mean[place], quiet)
        elif habit.is_ready(self._roster.episodes):
            on_one_thread(
                habit.follow,
                self._roster.episodes,
                [self._trusted(candidate) for candidate in outlook.candidates],
                standing if self.setting.switch_cost else None,
            )
        return standing.name, self._limit(outlook, place), reason

    def _weigh(self, outlook: Outlook, scores: Floats, capacity: float) -> tuple[int, str]:
        """The best-scored candidate, unless the Yielory keeps the incumbent."""
        place, values = int(scores.argmin()), scores.tolist()
        reason = BEST if outlook.expected[place] <= outlook.expected.min() else PROMISING
        seat = next((i for i, s in enumerate(outlook.candidates) if s is self._incumbent), None)
        if seat is not None and len(values) > 1:
            switch = 2 * self.setting.switch_cost / outlook.worth  # there and back
            shortfall = values[seat] - min(values[:seat] + values[seat + 1 :])
            capacity *= math.sqrt(self._model.noise)
            if not self._model.harsh:
                capacity /= max(1.0, outlook.stakes)
            if self._yielory.holds(shortfall, capacity + switch) and place != seat:
                place, reason = seat, HOLDING
            self.yielons = self._yielory.yielons
        self._incumbent = outlook.candidates[place]
        if reason == BEST:
            self._roster.won(self._incumbent)
        return place, reason

    def _trusted(self, standing: Standing) -> float | None:
        if self._limits is None or len(self.held) == 1:
            return None
        return self._limits.trusted(standing, self._limits.timeout)

    def _limit(self, outlook: Outlook, place: int) -> float | None:
        standing, model = outlook.candidates[place], self._model
        best = int(outlook.expected.argmin())
        doubtful = place != best or outlook.belief.variance[place] > model.noise
        if self._limits and self._judge.leashes and doubtful and model.evidence.size:
            return self._limits.doubted(standing, model.scale.cost(outlook.expected[best]))
        return self._trusted(standing)

    def _settle(self) -> None:
        """Learn from the runs that were made by habit."""
        roster = self._roster
        for name, count in self._habit.take_tally():
            roster.episodes += count
            roster[name].uses += count
            roster.put_off(roster[name])
        for name, cost, count in self._habit.take_stretches():
            attempt = Attempt(name, OK, cost, math.nan, ROUTINE)
            roster.episodes += count
            if self._learner.learn((), [attempt], self._outlook(()), count):
                self._unsettle()
            roster.put_off(roster[name])

    def _unsettle(self) -> None:
        self._habit.unsettle()
        self._reuses = 0

    @_recovering
    def _learn(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        began: bool = True,
        ended: bool = True,
    ) -> None:
        self._settle()
        roster, outlook = self._roster, self._outlook(features)
        roster.episodes += began
        self._habit.timed = self.setting.cost_is_time and attempts[-1].seconds >= 0
        if features:
            del self._outlooks[tuple(features)]
        if self._learner.learn(features, attempts, outlook) or attempts[0].outcome != OK:
            self._unsettle()
        else:
            self._habit.calm += 1
        for attempt in attempts:
            standing = roster[attempt.algorithm]
            if attempt.reason == RETRIAL and standing.alarm >= 0:
                roster.lost(standing)
            roster.put_off(standing)
        if self._limits and ended:
            self._limits.review(attempts[-1])
