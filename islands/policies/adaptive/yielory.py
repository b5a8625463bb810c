"""The Yielory: an island changes algorithm on accumulated evidence, never by reflex."""

import math
from collections.abc import Sequence

from yielory.islands.policies.adaptive.models.predictor import Forecast, Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats, RetrialSchedule

BEST = "lowest expected cost"
HOLDING = "the Yielory is not yet empty"

FULL = 100.0
_FASTEST_REFILL = 0.25  # of the capacity, in one episode


class SwitchYielory:
    """It drains while a rival looks better than the incumbent, and fills while none does."""

    def __init__(self, predictor: Predictor, schedule: RetrialSchedule, switch_cost: float) -> None:
        self.yielons = FULL
        self._predictor, self._schedule, self._switch_cost = predictor, schedule, switch_cost
        self._incumbent: AlgorithmStats | None = None

    def choose(
        self,
        candidates: Sequence[AlgorithmStats],
        scores: list[float],
        forecast: Forecast,
        capacity: float,
    ) -> tuple[AlgorithmStats, str]:
        """The candidate of lowest score, unless the incumbent stays.

        A full Yielory puts up with a total shortfall of `capacity` standard deviations of a run.
        """
        best, reason, incumbent = candidates[scores.index(min(scores))], BEST, self._incumbent
        place = next((i for i, stats in enumerate(candidates) if stats is incumbent), None)
        if incumbent and place is not None and len(scores) > 1:
            predictor = self._predictor
            cost = math.exp(min(forecast.mean[best.index], 40)) + 1e-18
            capacity *= math.sqrt(predictor.model.noise[incumbent.index])
            if not predictor.timeouts_are_common:
                capacity /= max(1.0, cost / predictor.mean_cost)
            capacity += 2 * self._switch_cost / predictor.scale.unit / cost  # there and back
            shortfall = scores[place] - min(scores[:place] + scores[place + 1 :])
            left = self.yielons - FULL * max(shortfall / capacity, -_FASTEST_REFILL)
            self.yielons = left if 0 < left < FULL else FULL  # empty, it is full for the successor
            if left > 0 and best is not incumbent:
                best, reason = incumbent, HOLDING
        self._incumbent = best
        if reason == BEST:
            self._schedule.won(best)
        return best, reason
