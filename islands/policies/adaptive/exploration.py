"""Whether to try another algorithm than the best, where timeouts are rare.

A trial is worth making if what it may gain over the episodes to come outweighs what it is expected
to waste now. Waste is in proportion to the instance's cost, so trials go to cheap instances.
"""

import math
from collections.abc import Sequence

from yielory.islands.policies.adaptive.models.predictor import Forecast, Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats, RetrialSchedule

UNTRIED = "not tried yet"
PROMISING = "uncertain, and may be the best"
RETRIAL = "due for a retrial"

_HORIZON = 300  # episodes that are expected to come, beyond as many as have been
_LOCALITY = 0.5  # the share of instances on which a trial's lesson bears
_RUNS_TO_SETTLE = 8
_WARM_UP = 4  # runs, which show what a cheap instance is
_CHEAP = 3.0  # times the cost of an instance that a fifth are cheaper than
_MOST_FEARED = 1.5  # a variance. Beyond it, the step limits what a trial can waste.
_STEP = 12.0  # how much harder an instance may be than any that the algorithm has run on
_REFUSALS = 6
_LEAST_STEP = 2.0  # for a trial to lead towards one that is too hard as yet
_FADING = 0.8  # of such a trial's promise, at each deliberation


def choose_trial(
    candidates: Sequence[AlgorithmStats],
    best: AlgorithmStats,
    forecast: Forecast,
    predictor: Predictor,
    schedule: RetrialSchedule,
    most_waste: Sequence[float],
    switch_cost: float,
) -> tuple[AlgorithmStats, str] | None:
    """`most_waste` is what each candidate can waste before a time limit stops it."""
    mean, variance, own, expected, failure, least_failure, failure_cost = forecast
    noise, b = predictor.model.noise, best.index
    episodes, mean_cost = schedule.episodes, predictor.mean_cost
    level = math.log(expected[b]) - min(variance[b] / 2, 20)  # with failures counted, but not doubt
    cost = math.exp(level)

    has_sizes = predictor.feature_scale.varies.any()
    # First runs wait for a cheap instance, though ever less cheap.
    waiting = [
        s for s in candidates if s.is_suspect or not (s.known or schedule.is_left_to_others(s))
    ]
    if waiting and (predictor.evidence.size >= _WARM_UP or not has_sizes):
        first = min(waiting, key=lambda stats: (stats.trials_begun, stats.known))
        waited = episodes - first.due + len(waiting) - 1
        cheap = predictor.low_cost * (_CHEAP if schedule.islands == 1 else _STEP)  # others wait too
        is_cheap = expected[b] <= max(cheap, mean_cost / 20) * (1 + waited / 16) ** 2
        if is_cheap and first.trials_begun <= max(waited, 0) and first is not best:
            return first, RETRIAL if first.known else UNTRIED

    # A lesson lasts only while its run is remembered.
    remembered = min(1.0, predictor.evidence.size / max(predictor.tick, 1))
    worth = _LOCALITY * (_HORIZON + episodes * remembered) / schedule.patience
    worth *= math.sqrt(mean_cost * min(cost, mean_cost))
    trial, highest, closest = None, 0.0, math.inf
    for stats, limit in zip(candidates, most_waste, strict=True):
        k = stats.index
        if stats is best or not predictor.known[k] or stats.is_suspect:
            continue
        gap = mean[k] - level
        closest = min(closest, abs(gap))
        step = cost * predictor.scale.unit / (stats.largest or 1e-300) if has_sizes else 1.0
        # Step by step to harder instances.
        # There may be no instances in between, so the step grows while it keeps a trial waiting.
        longest_step = _STEP * 2.0 ** min(max(stats.refusals - _REFUSALS, 0), 64)
        is_too_hard = step > longest_step
        waste = cost * _excess(gap, min(own[k] + own[b], _MOST_FEARED))
        waste = (1 - failure[k]) * min(waste, limit) + 2 * switch_cost
        waste += failure[k] * max(failure_cost[k] - cost, 0.0)
        if not is_too_hard and schedule.is_due(stats, waste / mean_cost):
            return stats, RETRIAL
        gain = (1 - least_failure[k]) * expected_gain(gap, own[k], noise[k], bool(failure[k]))
        gain -= least_failure[k] * max(failure_cost[k] / cost - 1, 0.0)
        # The trials that are still under way will teach most of that.
        score = worth * gain / (1 + stats.trials_begun) ** 2 - waste
        # One that only its doubt keeps from being the best may well save something at once.
        score += (1 - failure[k]) * cost * -math.expm1(min(gap + _MOST_FEARED / 2, 0.0))
        stats.promise *= _FADING
        if is_too_hard:
            stats.promise = max(stats.promise, score)
            # Waiting costs the more, the better it looks.
            stats.refusals += (score > 0) * (1 + int(min(max(-gap, 0), _REFUSALS)))
        elif (score := score + stats.promise * (step > _LEAST_STEP)) > highest:
            trial, highest = stats, score
    # Running the best also teaches something, and wastes nothing.
    if trial and highest > worth * expected_gain(closest, own[b], noise[b], False):
        return trial, PROMISING
    return None


def _excess(gap: float, variance: float) -> float:
    """The mean of max(ratio - 1, 0), if the ratio's logarithm has this mean and variance."""
    spread = math.sqrt(max(variance, 1e-12))
    above = math.exp(min(gap + variance / 2, 40)) * _cdf(gap / spread + spread)
    return above - _cdf(gap / spread)


def expected_gain(gap: float, variance: float, noise: float, may_fail: bool) -> float:
    """The share of the cost that is expected to be saved by what a few more runs would show."""
    variance = max(variance, 1e-12)
    variance *= variance / (variance + noise / _RUNS_TO_SETTLE)
    spread = math.sqrt(variance)
    gap = gap if may_fail else abs(gap)
    below = math.exp(min(gap + variance / 2, 40)) * _cdf(-gap / spread - spread)
    return _cdf(-gap / spread) - below


def _cdf(x: float) -> float:
    return 0.5 * math.erfc(-x * 0.5**0.5)
