"""The adaptive policy: `Predictor` predicts, this decides, and `DecisionCache` makes it cheap."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from yielory.islands.policies.adaptive import cache, exploration, inspection, limits, timeouts
from yielory.islands.policies.adaptive.cache import CACHED, DecisionCache, is_untried
from yielory.islands.policies.adaptive.learning import Learning
from yielory.islands.policies.adaptive.models.predictor import Forecast, Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats, RetrialSchedule
from yielory.islands.policies.adaptive.yielory import FULL, SwitchYielory
from yielory.islands.policies.base import Attempt, Decision, Experience, Policy, Ranking, Setting
from yielory.islands.policies.beliefs import Beliefs
from yielory.protocol.errors import StoreError
from yielory.protocol.messages import View
from yielory.protocol.runs import OK

FORMAT = 2

NEXT = "next best"

# The Yielory's, in standard deviations of a run. Slices will switch whichever comes first.
_CAPACITY, _CAPACITY_IN_SLICES = 0.5, 0.05
_OPEN_FORECASTS = 64
_G_BOLDNESS = 1.5
_OVERDUE = 0.7  # levels: twice the expected cost
_MOST_IMPORTED_FAILURE = 0.03  # a chance

Method = TypeVar("Method", bound=Callable[..., Any])


def recovering(method: Method) -> Method:
    """For a method that an exception, such as KeyboardInterrupt, could leave half done.

    What `save` returns is valid at every moment, and the rest is derived from it again.
    """

    @wraps(method)
    def guarded(self: "Adaptive", *args: Any) -> Any:
        if self._is_changing:
            self._forget_fit()
        self._is_changing = True
        result = method(self, *args)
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
        self._predictor = Predictor(setting)
        self._schedule = RetrialSchedule(setting.notify)
        self.shortcut = self._cache = DecisionCache(self._predictor)
        self._learning = Learning(setting, self._predictor, self._schedule, self._cache)
        self._yielory = SwitchYielory(self._predictor, self._schedule, setting.switch_cost)
        self._boldness = _G_BOLDNESS if setting.g_island else 1.0
        self._schedule.patience = 1 / self._boldness
        self._timeout = setting.timeout if setting.handover else None  # if it can be divided
        self._guard = timeouts.SlicingGuard(setting.timeout or math.inf)
        self._forecasts: dict[tuple[float, ...], Forecast] = {}  # of the episodes under way
        self._seconds = 0.0  # that a recent episode took, if that is known
        self._runs_are_timed = False  # whether costs are seconds by the clock
        self._fitted_copy: tuple[float, Predictor] | None = None  # with its tick
        self._is_changing = False

    @recovering
    def set_repertoire(self, held: Sequence[str], importable: Sequence[str]) -> None:
        super().set_repertoire(held, importable)
        self._collect()
        self._forget_fit()

    @recovering
    def set_conditions(self, conditions: Mapping[str, int]) -> None:
        super().set_conditions(conditions)
        self._forget_fit()

    def choose(self, features: Sequence[float]) -> Decision:
        cache = self._cache
        decision = cache.left > 0 and (cache.decide(features) if features else cache.fixed)
        if not decision:
            decision = self._deliberate(features)
            self.yielons = self._yielory.yielons
        return decision

    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        name, outcome, cost, seconds, reason = attempts[0]
        cache = self._cache
        if reason is not CACHED or outcome or cost > cache.long:
            self._learn(features, attempts, True, True)
        else:
            cache.count(name, cost, seconds)

    def observe_part(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        start: int,
        ended: bool,
        credit: float | None,
    ) -> None:
        self._learn(features, attempts[start:], not start, ended)

    def observe_decline(self, features: Sequence[float], attempt: Attempt) -> None:
        # The cache's successes are not learned from either. Deliberations sample both.
        if attempt.reason is not CACHED:
            self._learn(features, [attempt], False, False)

    def observe_cancel(self, features: Sequence[float], attempt: Attempt) -> None:
        """If it had already cost too much, that counts, or one that hangs would never be left."""
        predictor = self._predictor
        if attempt.cost > 0 and (forecast := self._recovered_forecast(features)):
            stats = self._schedule[attempt.algorithm]
            peers = [s.index for s in ([stats] if stats.known else self._held)]
            least = min((forecast.mean[k] for k in peers if predictor.known[k]), default=math.inf)
            if predictor.scale.level(attempt.cost) > least + _OVERDUE:
                self._learn(features, [attempt._replace(outcome=OK)], True, False)

    @recovering
    def hand_over(
        self, features: Sequence[float], attempts: Sequence[Attempt], remaining: float | None
    ) -> Decision | None:
        ranked = self._applicable(features)
        if forecast := self._forecast(features):
            ranked = self._eligible(ranked, forecast)
            if self._predictor.slices_pay and remaining is not None:
                plan = self._plan(ranked, forecast, attempts, remaining)
                place = int(plan.urgency.argmax())
                seconds = float(plan.seconds[place])
                return (ranked[place].name, seconds, timeouts.LIKELIEST) if seconds else None
            ranked = sorted(ranked, key=lambda stats: forecast.expected[stats.index])
        if remaining is not None:
            following = limits.next_attempt(ranked, attempts, remaining)
            return following and (*following, NEXT)
        tried = {attempt.algorithm for attempt in attempts}
        return next(((stats.name, None, NEXT) for stats in ranked if stats.name not in tried), None)

    @recovering
    def share(self, view: View, experience: Experience | None) -> None:
        schedule = self._schedule
        schedule.position, schedule.islands = view.position, max(view.islands, 1)
        if not self.setting.g_island:
            schedule.patience = _G_BOLDNESS if view.g_islands else 1.0
        if experience is not None:
            self._learning.absorb(experience)
            if self._predictor.needs_fit(()):
                self._cache.end_interval()

    @recovering
    def explain(self, features: Sequence[float]) -> Mapping[str, Any]:
        candidates = [*self._held, *(stats for stats in self._importable if stats.known)]
        found = inspection.explain(self._fitted(), candidates, features, self._cache.runs)
        return {**found, "yielons": self.yielons}

    @recovering
    def freeze(self) -> Ranking:
        return inspection.ranking(self._fitted(), self._held, self._runs_are_timed)

    def beliefs(self) -> Beliefs:
        names = [*self.held, *self.importable]
        return inspection.beliefs(self._fitted(), self._schedule, names, self._cache.runs)

    def save(self) -> Mapping[str, Any]:
        return {
            "format": FORMAT,
            "model": {**self._predictor.evidence.save(), "tick": self._predictor.tick},
            "roster": self._schedule.save(uncounted := dict(self._cache.runs)),
            "episodes": self._schedule.episodes + sum(uncounted.values()),
            "timed": self._runs_are_timed,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        if state.get("format") not in (1, FORMAT):  # the first also held what is now derived
            raise StoreError(f"this state is in format {state.get('format')}, not {FORMAT}")
        self._schedule.restore(state["roster"])
        self._predictor.evidence.restore(state["model"], len(self._schedule.stats))
        self._predictor.tick = float(state["model"]["tick"])
        self._schedule.episodes = int(state["episodes"])
        self._runs_are_timed = bool(state.get("timed"))
        self._forget_fit()

    def _forget_fit(self) -> None:
        self._held = [self._schedule[name] for name in self.held]
        self._importable = [self._schedule[name] for name in self.importable]
        self._predictor.conditions = {
            self._schedule[name].index: column for name, column in self.conditions.items()
        }
        self._schedule.rivals = max(1, len(self.held) - 1)
        self._predictor.fit_within(0)
        self._cache.clear()
        self._forecasts.clear()
        self._fitted_copy = None

    def _fitted(self) -> Predictor:
        """If a fit cannot wait, it is made on a copy, since later fits depend on this one."""
        predictor = self._predictor
        if not predictor.evidence.size or predictor.is_recent(len(self._schedule.stats)):
            return predictor
        if self._fitted_copy is None or self._fitted_copy[0] != predictor.tick:
            predictor = copy.copy(predictor)
            predictor.evidence = copy.deepcopy(predictor.evidence)
            self._fit(predictor, ())
            self._fitted_copy = predictor.tick, predictor
        return self._fitted_copy[1]

    def _fit(self, predictor: Predictor, features: Sequence[float]) -> None:
        uses = np.array([stats.uses for stats in self._schedule.stats.values()], float)
        predictor.fit(features, uses, self._cache.can_afford(cache.RUGGED_PRICE, self._seconds))

    def _forecast(self, features: Sequence[float], fresh: bool = False) -> Forecast | None:
        """Unless `fresh`, what was predicted when the episode began, if that is still at hand."""
        key, predictor = tuple(features), self._predictor
        if not predictor.evidence.size:
            return None
        if fresh or key not in self._forecasts:
            if predictor.needs_fit(features):
                self._fit(predictor, features)
                self._learning.note_fit()
                self._cache.charge(cache.FIT_PRICE)
                self._cache.clear()
                self._forecasts.clear()
            if len(self._forecasts) >= _OPEN_FORECASTS:
                self._forecasts.clear()
            self._forecasts[key] = predictor.forecast(features)
        return self._forecasts[key]

    _recovered_forecast = recovering(_forecast)

    def _applicable(self, features: Sequence[float]) -> list[AlgorithmStats]:
        if not self.conditions:
            return self._held
        return [stats for stats in self._held if self.applies(stats.name, features)]

    def _eligible(self, held: list[AlgorithmStats], forecast: Forecast) -> list[AlgorithmStats]:
        """These, and the algorithms that are clearly worth importing."""
        if not self._importable:
            return held
        best = min(forecast.mean[stats.index] for stats in held)
        return held + [
            stats
            for stats in self._importable
            if self._predictor.known[k := stats.index]
            and forecast.expected[k] < math.inf
            and forecast.failure[k] < _MOST_IMPORTED_FAILURE
            and forecast.mean[k] + math.sqrt(abs(forecast.variance[k])) / 2 < best
        ]

    def _plan(
        self,
        candidates: Sequence[AlgorithmStats],
        forecast: Forecast,
        attempts: Sequence[Attempt],
        remaining: float,
    ) -> Any:
        boldness, switch_cost = self._boldness, self.setting.switch_cost
        return timeouts.plan_slices(
            candidates, forecast, self._predictor, attempts, remaining, boldness, switch_cost
        )

    @recovering
    def _deliberate(self, features: Sequence[float]) -> Decision:
        self._collect()
        forecast = self._forecast(features, fresh=True)
        held = self._applicable(features)
        candidates = self._eligible(held, forecast) if forecast else held
        if forecast and self._predictor.timeouts_are_common:
            self._cache.clear()
            return self._choose_to_finish(candidates, forecast)
        if forecast and (known := [s for s in candidates if self._predictor.known[s.index]]):
            scores = [math.log(forecast.expected[stats.index]) for stats in known]
            best, reason = self._yielory.choose(known, scores, forecast, _CAPACITY)
            self._renew_cache(features, known, best)
            limit = None if self._guard.is_undivided else self._usual_limit(best)
            return self._trial(held, best, forecast) or (best.name, limit, reason)
        stats = min(held, key=lambda stats: stats.trials_begun)
        stats.trials_begun += 1
        return stats.name, self._usual_limit(stats), exploration.UNTRIED

    def _choose_to_finish(self, candidates: list[AlgorithmStats], forecast: Forecast) -> Decision:
        predictor = self._predictor
        if self._timeout and predictor.slices_pay and not self._guard.is_undivided:
            plan = self._plan(candidates, forecast, (), self._timeout)
            scores = (-plan.urgency).tolist()
            stats, _ = self._yielory.choose(candidates, scores, forecast, _CAPACITY_IN_SLICES)
            return stats.name, float(plan.seconds[candidates.index(stats)]), timeouts.LIKELIEST
        every = timeouts.single_run_scores(forecast, predictor, self._boldness)
        scores = [every[stats.index] for stats in candidates]
        stats, reason = self._yielory.choose(candidates, scores, forecast, _CAPACITY)
        return stats.name, None, timeouts.UNDIVIDED if predictor.slices_pay else reason

    def _trial(
        self, held: list[AlgorithmStats], best: AlgorithmStats, forecast: Forecast
    ) -> Decision | None:
        predictor, unit = self._predictor, self._predictor.scale.unit
        trial_limits: Sequence[float | None] = [None] * len(held)
        if self._timeout and self.setting.cost_is_time:
            seconds = predictor.scale.cost(forecast.mean[best.index])
            trial_limits = [limits.trial_limit(stats, seconds, self._timeout) for stats in held]
        most_waste = [(limit or math.inf) / unit for limit in trial_limits]
        switch_cost = self.setting.switch_cost / unit
        trial = exploration.choose_trial(
            held, best, forecast, predictor, self._schedule, most_waste, switch_cost
        )
        if trial is None:
            rivals_wait = any(s.may_have_improved for s in held if s is not best)
            if rivals_wait or any(stats.promise > predictor.mean_cost for stats in held):
                self._cache.end_interval()  # to find an instance for its next step
            return None
        stats, reason = trial
        stats.trials_begun += 1
        if reason != exploration.RETRIAL:
            self._cache.note_promising_trial()
        if stats.known:
            self._schedule.postpone(stats)  # one retrial at a time, should asks overlap
        else:
            self._cache.restore_budget()
        return stats.name, trial_limits[held.index(stats)] or self._usual_limit(stats), reason

    def _usual_limit(self, stats: AlgorithmStats) -> float | None:
        return limits.usual_limit(stats, self._timeout) if self._timeout and self.held[1:] else None

    def _renew_cache(
        self, features: Sequence[float], known: list[AlgorithmStats], best: AlgorithmStats
    ) -> None:
        predictor, cache = self._predictor, self._cache
        cache.start_interval(self._schedule.episodes, len(self._held), self._seconds > 0)
        if best.alarm:
            cache.end_interval()
        # One that applies only to some instances holds up only those until it has been tried.
        untried = [stats for stats in self._held if is_untried(stats, predictor)]
        if predictor.is_rugged or any(stats.name not in self.conditions for stats in untried):
            cache.clear()
        elif not features:
            cache.clear()
            cache.fixed = best.name, self._usual_limit(best), CACHED
        elif cache.left > 0 and (self.setting.switch_cost or not cache.is_filled):
            candidates = self._held + [stats for stats in known if stats.name not in self.held]
            decisions = [
                (stats.name, self._usual_limit(stats), CACHED)
                if stats.name in self.held
                and not is_untried(stats, predictor)
                and (stats is best or not self.setting.switch_cost)
                else None
                for stats in candidates
            ]
            cache.fill(candidates, decisions, self._runs_are_timed)

    def _collect(self) -> None:
        """Take account of the runs that the cache chose."""
        runs, total = self._cache.take_runs()
        for name, count in runs.items():
            self._schedule.episodes += count
            self._schedule[name].uses += count
            self._schedule.postpone(self._schedule[name])
        # Without features their mean cost is evidence. With features, only a sample is.
        if len(runs) == 1 and () in self._forecasts:
            self._learning.learn_mean(name, total / count, count, self._forecasts[()])

    @recovering
    def _learn(
        self, features: Sequence[float], attempts: Sequence[Attempt], began: bool, ended: bool
    ) -> None:
        self._collect()
        forecast = self._forecast(features)
        if features:
            self._forecasts.pop(tuple(features), None)
        self._schedule.episodes += began
        seconds = sum(attempt.seconds for attempt in attempts if attempt.seconds > 0)
        self._seconds += (seconds - self._seconds) / min(self._schedule.episodes + 1, 16)
        self._runs_are_timed = self.setting.cost_is_time and self._seconds > 0
        self._cache.left -= seconds + self._cache.allowance
        if ended:
            self._guard.review(attempts[-1])
        self._learning.learn(features, attempts, forecast)
