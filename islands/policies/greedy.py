"""The baseline of Nair, Mathew and Nair: no Yielory, and it always copies the best island."""

from collections.abc import Mapping, Sequence
from typing import Any

from yielory.islands.policies.base import Attempt, Decision
from yielory.islands.policies.paper import DIVERGENT, EXTRINSIC
from yielory.islands.policies.paper.credit import CreditPolicy


class Greedy(CreditPolicy):
    """After every episode, switches to the algorithm of the island with the highest credit.

    A G-Island takes one that no other island is running instead. Alone, it never switches.

    first: the algorithm to begin with. Default: a random one.
    """

    name = "greedy"

    def choose(self, features: Sequence[float]) -> Decision:
        reason = "exploitation"
        if self.current is None or not self.can_run(self.current):
            self.current, reason = self.assign()
        elif self.setting.g_island and self.view.running and (unused := self.unused()):
            self.current, reason = self.pick(unused), f"{DIVERGENT}: no other island runs it"
        elif (
            (leader := self.leader())
            and leader.algorithm != self.current
            and self.can_run(leader.algorithm)
        ):
            self.current, reason = leader.algorithm, f"{EXTRINSIC}: it has the highest credit"
        return self.current, None, reason

    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        self.score(attempts, credit)

    def explain(self, features: Sequence[float]) -> Mapping[str, Any]:
        leader = self.leader()
        return {"algorithm": self.current, "leader": leader.island if leader else None}
