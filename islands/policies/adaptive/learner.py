"""Decides which runs become evidence: this island's own, and those that the CIA passes on."""

import math
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from yielory.islands.policies.adaptive.evidence import OWN, ROW, ages, newest
from yielory.islands.policies.adaptive.judge import Outlook
from yielory.islands.policies.adaptive.model import CostModel
from yielory.islands.policies.adaptive.roster import Roster, Standing
from yielory.islands.policies.base import Attempt, Experience, Setting
from yielory.protocol.runs import FAILED, FIRST, OK, TIMED_OUT

_MOST_SHARED = 2048
_MOST_COUNTERS = 1 << 16
_BLIND_EXCESS = 2.0  # levels: how slow a first call must be to call for a second
_TELLING = -1.9  # standard deviations: a slice shorter than this was bound to expire


class Learner:
    def __init__(self, setting: Setting, model: CostModel, roster: Roster) -> None:
        self._setting, self._model, self._roster = setting, model, roster
        self._shared_uses: dict[int, int] = {}  # by island and algorithm

    def learn(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        outlook: Outlook,
        count: int = 1,
    ) -> bool:
        """Take in an episode, or the mean of `count`. Returns whether it was a surprise."""
        model, rows, surprised = self._model, [], False
        places = {standing.name: place for place, standing in enumerate(outlook.candidates)}
        # Only an algorithm's last attempt on an instance counts: it was the longest.
        for name, attempt in {attempt.algorithm: attempt for attempt in attempts}.items():
            standing, outcome, cost = self._roster[name], attempt.outcome, attempt.cost
            if outcome == TIMED_OUT and not cost >= 0:
                outcome = FAILED
            surprise, excess, doubt = 0.0, _BLIND_EXCESS, 0.0
            if name in places and outcome != FAILED and not model.scale.is_blank:
                belief, place = outlook.belief, places[name]
                level = float(model.scale.level(cost))
                surprise = (level - belief.mean[place]) / math.sqrt(
                    belief.variance[place] + model.noise
                )
                if model.evidence.size:
                    excess = max(level - float(belief.mean[place]), 0.0)
            uses = standing.uses + count / 2
            standing.uses += count
            standing.suspect = False
            if model.harsh:
                if outcome != OK and self._setting.handover and surprise < _TELLING:
                    continue
            elif not standing.warm and self._setting.cost_is_time and outcome != FAILED:
                # A first call may compile or load something.
                patient = outcome == OK or (self._setting.handover and standing.cut_off < 2)
                if patient:
                    doubt, standing.suspect = excess**2, excess >= _BLIND_EXCESS or outcome != OK
            elif outcome == OK:
                surprised |= self._check(standing, surprise, features)
            standing.known = True
            rows.append((standing.index, OWN, outcome, model.tick, cost, count, doubt, uses))
        for attempt in attempts:
            self._roster[attempt.algorithm].note(attempt)
        if rows:
            model.add(np.array(rows, ROW), [features] * len(rows))
        model.tick += 1
        return surprised

    def absorb(self, experience: Experience, each: int) -> None:
        """Take in other islands' runs: at most the newest `each` of an algorithm."""
        model = self._model
        chosen = np.arange(len(experience.algorithm))
        if len(chosen) > each:
            chosen = np.flatnonzero(ages(experience.algorithm) < each)
            chosen = chosen[newest(experience.algorithm[chosen], _MOST_SHARED)]
        numbers, algorithm = np.unique(experience.algorithm[chosen], return_inverse=True)
        standings = [self._roster[experience.algorithms[number]] for number in numbers]
        sources = [
            OWN if island == self._setting.island else 1 + crc32(island.encode())
            for island in experience.islands
        ]
        rows = np.zeros(len(chosen), ROW)
        rows["algorithm"] = np.array([standing.index for standing in standings])[algorithm]
        rows["source"] = np.array(sources)[experience.island[chosen]]
        rows["cost"], rows["count"] = experience.cost[chosen], 1
        rows["outcome"] = np.where(np.isnan(rows["cost"]), FAILED, experience.outcome[chosen])
        rows["tick"] = model.tick + np.cumsum(experience.flags[chosen] & FIRST) - 1
        if len(self._shared_uses) > _MOST_COUNTERS:
            self._shared_uses.clear()
        keys, uses = (rows["source"] << 20 | rows["algorithm"]).tolist(), []
        for key in keys:
            uses.append(self._shared_uses.get(key, 0))
            self._shared_uses[key] = uses[-1] + 1
        rows["uses"] = uses
        model.tick = float(rows["tick"][-1]) + 1

        if self._setting.cost_is_time and not model.harsh:
            rows["doubt"] = (rows["uses"] == 0) * (rows["outcome"] == OK) * _BLIND_EXCESS**2
        # As with its own runs, only an algorithm's last attempt on an instance counts.
        kept = ages(rows["tick"] * (1 << 20) + rows["algorithm"]) == 0
        kept |= rows["outcome"] == OK
        for standing in standings:
            standing.known = True
            standing.uses = max(standing.uses, self._shared_uses.get(standing.index, 0))
        model.add(rows[kept], experience.features[chosen[kept]])

    def _check(self, standing: Standing, surprise: float, features: Sequence[float]) -> bool:
        if standing.is_changed(surprise, self._model.tick):
            self._model.forget(standing.index, standing.alarm_since, features)
            return True
        return standing.alarm != 0
