"""A policy that follows a ranking, and neither learns nor explores."""

import math
from collections.abc import Sequence

from yielory.islands.policies.base import Attempt, Decision, Policy, Ranking, Shortcut

_REMEMBERED = 4096  # instances


class Frozen(Policy, Shortcut):
    """It stands in for `policy`, which says what applies to an instance."""

    left, fixed = math.inf, None

    def __init__(self, policy: Policy, ranking: Ranking, reason: str, hands_over: bool) -> None:
        self.shortcut, self._policy = self, policy
        self._ranking, self._reason, self._hands_over = ranking, reason, hands_over
        self._decisions: dict[tuple[float, ...], Decision] = {}
        if not callable(ranking):
            self.fixed = ranking[0], None, reason

    def choose(self, features: Sequence[float]) -> Decision:
        if (decision := self._decisions.get(key := tuple(features))) is None:
            if len(self._decisions) >= _REMEMBERED:
                self._decisions.clear()
            decision = self._decisions[key] = self._ranked(features)[0], None, self._reason
        return decision

    decide = choose

    def hand_over(
        self, features: Sequence[float], attempts: Sequence[Attempt], remaining: float | None
    ) -> Decision | None:
        tried = {attempt.algorithm for attempt in attempts}
        untried = [name for name in self._ranked(features) if name not in tried]
        return (untried[0], None, "next best") if untried and self._hands_over else None

    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        pass

    def count(self, algorithm: str, cost: float, seconds: float) -> None:
        pass

    def _ranked(self, features: Sequence[float]) -> Sequence[str]:
        ranked = self._ranking(features) if callable(self._ranking) else self._ranking
        if not self._policy.conditions:
            return ranked
        return [name for name in ranked if self._policy.applies(name, features)]
