"""The adaptive policy for objectives, which differ far more between instances than between solvers.

One run then says nothing. So algorithms run on the same instance until their ranking is clear, and
the models learn each one's gap to the best answer there.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from yielory.islands.policies.adaptive import exploration
from yielory.islands.policies.adaptive.policy import NEXT, Adaptive, recovering
from yielory.islands.policies.adaptive.schedule import AlgorithmStats
from yielory.islands.policies.adaptive.yielory import BEST
from yielory.islands.policies.base import Attempt, Decision, Experience, Setting, gaps
from yielory.protocol.messages import View
from yielory.protocol.runs import COMPARED, LEAST_GAP, OK, gap_of

COMPARISON = "compared on the same instance"
_WORTHWHILE = LEAST_GAP / 100  # what a comparison must be expected to save on each later instance


class Comparing(Adaptive):
    def start(self, setting: Setting) -> None:
        super().start(replace(setting, timeout=None, handover=False, switch_cost=0.0))
        self.shortcut = None

    @recovering
    def choose(self, features: Sequence[float]) -> Decision:
        first = self._ranked(features, ())[0]
        return first.name, None, BEST if first.known else exploration.UNTRIED

    @recovering
    def hand_over(
        self, features: Sequence[float], attempts: Sequence[Attempt], remaining: float | None
    ) -> Decision | None:
        return next(((stats.name, None, NEXT) for stats in self._ranked(features, attempts)), None)

    @recovering
    def compare(self, features: Sequence[float], attempts: Sequence[Attempt]) -> Decision | None:
        forecast, predictor = self._forecast(features), self._predictor
        best = self._ranked(features, ())[0].index
        for stats in self._ranked(features, attempts):
            if not (forecast and predictor.known[k := stats.index]):
                return stats.name, None, COMPARISON
            gain = exploration.expected_gain(
                forecast.mean[k] - forecast.mean[best],
                forecast.own_variance[k] + forecast.own_variance[best],
                predictor.model.noise[k],
                may_fail=False,
            )
            if gain * predictor.scale.cost(forecast.mean[best]) > _WORTHWHILE:
                return stats.name, None, COMPARISON
            if self._schedule.episodes >= stats.due:
                return stats.name, None, exploration.RETRIAL
        return None

    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        if found := gaps(attempts):
            pairs = zip(attempts, found, strict=True)
            relative = [a._replace(outcome=OK, cost=LEAST_GAP + gap) for a, gap in pairs]
            self._learn(features, relative, True, True)
        else:
            self._schedule.episodes += 1
            for attempt in attempts:
                self._schedule[attempt.algorithm].uses += 1

    def share(self, view: View, experience: Experience | None) -> None:
        if experience is not None and (kept := experience.flags & COMPARED > 0).any():
            experience = replace(
                experience,
                algorithm=experience.algorithm[kept],
                island=experience.island[kept],
                outcome=experience.outcome[kept] * 0 + OK,
                flags=experience.flags[kept],
                cost=LEAST_GAP + gap_of(experience.credit[kept]),
                seconds=experience.seconds[kept],
                features=experience.features[kept],
            )
        else:
            experience = None
        super().share(view, experience)

    def _ranked(
        self, features: Sequence[float], attempts: Sequence[Attempt]
    ) -> list[AlgorithmStats]:
        """Those that have not run on this instance, best first."""
        forecast, tried = self._forecast(features, fresh=not attempts), {a[0] for a in attempts}

        def expected(stats: AlgorithmStats) -> float:
            is_known = forecast and self._predictor.known[stats.index]
            return forecast.expected[stats.index] if forecast and is_known else math.inf

        return sorted((s for s in self._applicable(features) if s.name not in tried), key=expected)
