"""Decisions where timeouts are common, so that finishing matters more than speed."""

import math
from collections.abc import Sequence

import numpy as np

from yielory.islands.policies.adaptive import slices
from yielory.islands.policies.adaptive.models.evidence import Floats
from yielory.islands.policies.adaptive.models.posterior import normal_cdf
from yielory.islands.policies.adaptive.models.predictor import Forecast, Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats
from yielory.islands.policies.base import Attempt
from yielory.protocol.runs import OK, PENALTY_FACTOR, TIMED_OUT

UNDIVIDED = "slices have not been enough"
LIKELIEST = "best chance per second"

_OPTIMISM, _OPTIMISM_IN_SLICES = 0.8, 0.25  # standard deviations
_UNSOLVED_TO_STOP_SLICING = 3


def single_run_scores(forecast: Forecast, predictor: Predictor, boldness: float) -> Floats:
    """By algorithm. The lowest should have the whole timeout."""
    assert predictor.scale.timeout is not None
    limit, noise = predictor.scale.level(predictor.scale.timeout), predictor.model.noise[0]
    failed = limit + 2 * math.log(PENALTY_FACTOR)
    mean = np.array(forecast.mean)
    mean += forecast.failure * (failed - mean)
    best = int(mean.argmin())
    # Where even the best is likely to time out, there is little to lose by exploring.
    risk = normal_cdf((mean[best] - limit) / math.sqrt(forecast.variance[best] + noise))
    optimism = boldness * _OPTIMISM * (max(risk, 0.01) / 0.1) ** 0.35
    scores: Floats = mean - optimism * np.sqrt(forecast.variance)
    return scores


def plan_slices(
    candidates: Sequence[AlgorithmStats],
    forecast: Forecast,
    predictor: Predictor,
    attempts: Sequence[Attempt],
    remaining: float,
    boldness: float,
    switch_cost: float,
) -> slices.Schedule:
    """Each candidate's next attempt."""
    indices = [stats.index for stats in candidates]
    parts = [forecast.mean, forecast.own_variance, predictor.model.noise, forecast.failure]
    mean, own, noise, failure = np.array(parts)[:, indices]
    mean -= boldness * _OPTIMISM_IN_SLICES * np.sqrt(own)
    outlasted, free = np.zeros(len(mean)), np.ones(len(mean), bool)
    places = {stats.name: place for place, stats in enumerate(candidates)}
    for attempt in attempts:
        if (place := places.get(attempt.algorithm)) is None:
            continue
        if attempt.outcome == TIMED_OUT and attempt.seconds < remaining:
            outlasted[place] = max(outlasted[place], attempt.seconds)
        else:
            free[place] = False
    schedule = slices.Schedule(np.zeros(len(mean)), np.full(len(mean), -math.inf))
    if free.any():
        schedule.seconds[free], schedule.urgency[free] = slices.plan(
            mean[free], np.sqrt(own + noise)[free], outlasted[free], remaining, predictor.scale,
            switch_cost,
        )  # fmt: skip
    schedule.urgency[:] += np.log(np.maximum(1 - failure, 1e-9))
    return schedule


class SlicingGuard:
    """Slices that are all too short never show how long is enough, so some instances go whole."""

    def __init__(self, timeout: float) -> None:
        self.is_undivided = False
        self._timeout, self._unsolved, self._streak = timeout, 0, _UNSOLVED_TO_STOP_SLICING

    def review(self, last: Attempt) -> None:
        """After an episode, given its last attempt."""
        solved = last.outcome == OK
        needed = solved and last.reason == UNDIVIDED and last.seconds > self._timeout / 3
        if last.reason == UNDIVIDED:
            doubled = min(2 * self._streak, 16 * _UNSOLVED_TO_STOP_SLICING)
            self._streak = _UNSOLVED_TO_STOP_SLICING if needed else doubled
        self._unsolved = 0 if solved else self._unsolved + 1
        self.is_undivided = needed if solved else self._unsolved % self._streak == 0
