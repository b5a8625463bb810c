"""A variant of the default policy that pauses a run whose slice has expired, and plans for that.

Yielory does not do this; `regret.py --pausing` measures what it would gain.
"""

from unittest import mock

import numpy as np

from yielory import Selector
from yielory.islands.policies.adaptive import Adaptive, slices

MOST_PAUSED = 3  # to bound the memory


class Pausing(Adaptive):
    paused: dict[str, float]  # the seconds that each has had of the present instance

    def _plan(self, candidates, forecast, attempts, remaining):
        done = np.array([[self.paused.get(stats.name, 0.0)] for stats in candidates])

        # A run that had to be killed starts from nothing, but is known to need at least as long.
        costs = [[a.cost for a in attempts if a.algorithm == stats.name] for stats in candidates]
        outlasted = np.array([[max(own, default=0.0)] for own in costs])

        def hazard(mean, spread, _, remaining, scale):
            seconds = np.hstack([outlasted, done + slices.GRID * remaining])
            both = slices.cumulative_hazard(seconds, mean, spread, scale)
            return np.maximum(both[:, 1:] - both[:, :1], 0.0)

        with mock.patch.object(slices, "restart_hazard", hazard):
            return super()._plan(candidates, forecast, (), remaining)


def solve(selector: Selector, features: np.ndarray, costs: np.ndarray) -> tuple[float, bool]:
    """The seconds spent on one instance, and whether it was solved."""
    paused = selector.policy.paused = {}
    choice, spent, solved = selector.ask(features), 0.0, False
    while choice:
        done = paused.pop(choice.algorithm, 0.0)
        needed = float(costs[int(choice.algorithm)]) - done
        solved, seconds = needed <= choice.limit, min(needed, choice.limit)
        spent += seconds
        if len(paused) > MOST_PAUSED:
            del paused[min(paused, key=paused.get)]
        paused[choice.algorithm] = done + seconds
        choice = selector.tell(choice, done + seconds, timed_out=not solved, seconds=seconds)
    return spent, solved
