"""Turns runs into evidence: this island's own, and those that the CIA passes on."""

import math
from collections.abc import Sequence
from itertools import compress
from zlib import crc32

import numpy as np

from yielory.islands.policies.adaptive.cache import CACHED, OVERRUN, DecisionCache
from yielory.islands.policies.adaptive.exploration import RETRIAL
from yielory.islands.policies.adaptive.models.evidence import OVERRAN, OWN, ROW, Row, ages, newest
from yielory.islands.policies.adaptive.models.predictor import Forecast, Predictor
from yielory.islands.policies.adaptive.schedule import (
    ALARM,
    ALLOWANCE,
    AlgorithmStats,
    RetrialSchedule,
)
from yielory.islands.policies.base import Attempt, Experience, Setting
from yielory.protocol.runs import FAILED, FIRST, OK, TIMED_OUT

_MOST_SHARED = 2048
_FEW_SHARED, _PLENTY = 8, 200  # runs of each algorithm taken from a view, once it has plenty
_MOST_COUNTERS = 1 << 16
_FIRST_CALL_DOUBT = 25.0  # a variance, where there is nothing to compare the call with
_OUTLIER = 5.0  # standard deviations that a wild run is taken to lie out, as under Student's t
_UNFORESEEN = 0.03  # a chance
_OVERTURN = 0.1  # levels by which a run must overturn the choice, for the cache to be emptied
_INFORMATIVE = 0.1  # doubt, as a share of the noise
_UNLIKELY_STREAK = 1e-4  # the chance of failures in a row, or successes, that shows a change
_DOUBTED = 0.7  # the chance of a success that counts towards such a streak
_TELLING = -1.9  # standard deviations: a slice shorter than this was bound to expire


class Learning:
    def __init__(
        self,
        setting: Setting,
        predictor: Predictor,
        schedule: RetrialSchedule,
        cache: DecisionCache,
    ) -> None:
        self._setting, self._predictor, self._schedule = setting, predictor, schedule
        self._cache = cache
        self._shared_uses: dict[int, int] = {}  # by island and algorithm

    def learn(
        self, features: Sequence[float], attempts: Sequence[Attempt], forecast: Forecast | None
    ) -> None:
        """Take in an episode."""
        # Only an algorithm's last attempt on an instance counts: it was the longest.
        last = {attempt.algorithm: attempt for attempt in attempts}.values()
        rows = [row for attempt in last if (row := self._row(attempt, forecast))]
        for attempt in attempts:
            stats = self._schedule[attempt.algorithm]
            stats.note(attempt)
            if attempt.reason == RETRIAL and not stats.may_have_improved:
                self._schedule.lost(stats)
            self._schedule.postpone(stats)
        if rows:
            self._predictor.add(rows, [features] * len(rows))
            if forecast:
                self._update(features, rows, forecast)
        self._predictor.tick += 1

    def _update(self, features: Sequence[float], rows: list[Row], forecast: Forecast) -> None:
        """Let the regression learn from a trial before the next one is weighed."""
        predictor = self._predictor
        if predictor.is_rugged or predictor.regression is None or predictor.needs_fit(features):
            return
        for row in rows:
            k, _, outcome, _, cost, count, _, _ = row
            noise = predictor.model.noise[k] / count
            if outcome >= FAILED or forecast.own_variance[k] < _INFORMATIVE * noise:
                continue
            shift = predictor.regression.update(row, features, predictor.level(cost, outcome))
            others = [*forecast.expected[:k], math.inf, *forecast.expected[k + 1 :]]
            gap = math.log(forecast.expected[k]) - math.log(min(compress(others, predictor.known)))
            if gap + shift < -_OVERTURN < 0 < gap or gap < 0 < _OVERTURN < gap + shift:
                self._cache.clear()
                self._cache.restore_budget()
                self._cache.end_interval()

    def _row(self, attempt: Attempt, forecast: Forecast | None) -> Row | None:
        predictor, stats = self._predictor, self._schedule[attempt.algorithm]
        k, outcome, cost, doubt = stats.index, attempt.outcome, attempt.cost, 0.0
        if outcome == TIMED_OUT and not (cost >= 0 and predictor.scale.timeout):
            outcome = FAILED
        if forecast and k >= len(forecast.mean):
            forecast = None
        error, surprise = self._compare(stats, cost, forecast)
        if attempt.reason is CACHED and outcome == OK:
            if error < OVERRUN:  # the instance is harder than others of its cell
                return None
            outcome = OVERRAN
            self._cache.end_interval()  # only a run picked by chance can show a change
        if outcome == TIMED_OUT and self._setting.handover and surprise < _TELLING:
            return None
        failure = forecast.failure[k] if forecast else 0.0
        chance = max(failure if outcome >= FAILED else 1 - failure, 1e-6)  # of this outcome
        rarity = ALLOWANCE + ALARM * math.log(chance) / math.log(_UNLIKELY_STREAK)
        if outcome >= FAILED:
            self._check_for_change(stats, rarity)
            # The cache's successes are not learned from, so neither are the failures it expects.
            if attempt.reason is CACHED and chance >= _UNFORESEEN and predictor.feature_scale.width:
                return None
        elif chance < _DOUBTED:
            surprise = -rarity
        best = min(compress(forecast.mean, predictor.known), default=0.0) if forecast else 0.0
        if outcome < FAILED and not predictor.timeouts_are_common:
            is_patient = outcome == OK or stats.cut_off < 2
            if not stats.warm and self._setting.cost_is_time and is_patient:
                # A first call may compile or load something.
                excess = max(predictor.scale.level(cost) - best, 0.0)
                doubt = excess**2 if forecast else _FIRST_CALL_DOUBT
            elif outcome == OVERRAN:
                doubt = _outlier_doubt(error, surprise)
            elif outcome == OK and stats.warm:
                self._check_for_change(stats, surprise)
                doubt = _outlier_doubt(error, surprise)
        stats.is_suspect = not stats.warm and doubt > 1
        if forecast:
            hardness = predictor.scale.cost(best) - predictor.scale.origin
            stats.refusals *= hardness < 2 * stats.largest
            stats.largest = max(stats.largest, hardness)
        return k, OWN, outcome, predictor.tick, cost, 1, doubt, stats.uses

    def learn_mean(self, name: str, cost: float, count: int, forecast: Forecast) -> None:
        """Take in the mean of several runs without features."""
        stats, predictor = self._schedule[name], self._predictor
        error, surprise = self._compare(stats, cost, forecast)
        self._check_for_change(stats, surprise)
        uses = max(stats.uses - count / 2, 0)
        row = (
            stats.index,
            OWN,
            OK,
            predictor.tick,
            cost,
            count,
            _outlier_doubt(error, surprise),
            uses,
        )
        predictor.add([row], [()])
        self._update((), [row], forecast)
        predictor.tick += 1

    def note_fit(self) -> None:
        """An algorithm's own costs stand in for the hardness of instances that others gave it."""
        predictor = self._predictor
        rows = predictor.evidence.rows
        for stats in self._schedule.stats.values():
            if not stats.largest and predictor.known[stats.index]:
                mine = (rows["algorithm"] == stats.index) & (rows["outcome"] < FAILED)
                stats.largest = max(
                    rows["cost"][mine].max(initial=-math.inf) - predictor.scale.origin,
                    0.0 if mine.any() else predictor.low_cost * predictor.scale.unit,
                )

    def absorb(self, experience: Experience) -> None:
        predictor = self._predictor
        chosen = newest(experience.algorithm, _MOST_SHARED)
        if predictor.evidence.size > _PLENTY and not predictor.is_rugged:
            chosen = chosen[ages(experience.algorithm[chosen]) < _FEW_SHARED]
        numbers, algorithm = np.unique(experience.algorithm[chosen], return_inverse=True)
        algorithms = [self._schedule[experience.algorithms[number]] for number in numbers]
        sources = [
            OWN if island == self._setting.island else 1 + crc32(island.encode())
            for island in experience.islands
        ]
        rows = np.zeros(len(chosen), ROW)
        rows["algorithm"] = np.array([stats.index for stats in algorithms])[algorithm]
        rows["source"] = np.array(sources)[experience.island[chosen]]
        rows["cost"], rows["count"] = experience.cost[chosen], 1
        rows["outcome"] = np.where(np.isnan(rows["cost"]), FAILED, experience.outcome[chosen])
        rows["tick"] = predictor.tick + np.cumsum(experience.flags[chosen] & FIRST) - 1
        if len(self._shared_uses) > _MOST_COUNTERS:
            self._shared_uses.clear()
        keys, uses = (rows["source"] << 20 | rows["algorithm"]).tolist(), []
        for key in keys:
            uses.append(self._shared_uses.get(key, 0))
            self._shared_uses[key] = uses[-1] + 1
        rows["uses"] = uses
        predictor.tick = float(rows["tick"][-1]) + 1

        if self._setting.cost_is_time and not predictor.timeouts_are_common:
            rows["doubt"] = (rows["uses"] == 0) * (rows["outcome"] == OK) * _FIRST_CALL_DOUBT
        # As with its own runs, only an algorithm's last attempt on an instance counts.
        kept = ages(rows["tick"] * (1 << 20) + rows["algorithm"]) == 0
        kept |= rows["outcome"] == OK
        for stats in algorithms:
            if not stats.known:
                stats.known = True
                self._schedule.postpone(stats)
                predictor.fit_within(0)
            stats.uses = max(stats.uses, self._shared_uses.get(stats.index, 0))
        predictor.add(rows[kept].tolist(), experience.features[chosen[kept]].tolist())
        if not predictor.is_rugged:  # the regression takes in others' runs only when it is fitted
            predictor.fit_within(predictor.evidence.size // 4 - predictor.unfitted)

    def _compare(
        self, stats: AlgorithmStats, cost: float, forecast: Forecast | None
    ) -> tuple[float, float]:
        """By how much a cost exceeds the forecast: in levels, and in standard deviations."""
        predictor, k = self._predictor, stats.index
        if forecast is None or k >= len(forecast.mean) or not predictor.scale.covers(cost):
            return 0.0, 0.0
        error = predictor.scale.level(cost) - forecast.mean[k]
        return error, error / math.sqrt(abs(forecast.variance[k]) + predictor.model.noise[k])

    def _check_for_change(self, stats: AlgorithmStats, surprise: float) -> None:
        if has_changed := stats.has_changed(surprise, self._predictor.tick):
            self._predictor.start_era(stats.alarm_since)
            self._cache.restore_budget()
            stats.worsened = self._schedule.episodes if surprise > 0 else None
        if has_changed or stats.alarm:
            self._cache.end_interval()


def _outlier_doubt(error: float, surprise: float) -> float:
    return (error / _OUTLIER) ** 2 if abs(surprise) > 3 else 0.0
