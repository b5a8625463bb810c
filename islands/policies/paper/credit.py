"""What `paper` and `greedy` share: normalised credit, and the archipelago's best algorithm."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from yielory.islands.policies.base import Attempt, Experience, Policy
from yielory.protocol.errors import InputError
from yielory.protocol.limits import check_name
from yielory.protocol.messages import Leader, View
from yielory.protocol.runs import OK

FULL_CREDIT = 100.0


def normalise(raw: float, algorithm: str, records: dict[str, float]) -> float:
    """Eq. 1: a credit as a percentage of the algorithm's record, which it may itself set."""
    record = records[algorithm] = max(raw, records.get(algorithm, 0.0))
    return FULL_CREDIT * (raw / record) if record else 0.0


class CreditPolicy(Policy):
    """Runs one algorithm until a rule replaces it.

    Rules that ask the CIA are applied in the next `choose`, not in `observe`. By then the island
    has synced, so the view includes the episode that prompted the question.
    """

    reads_every_episode = True

    def __init__(self, *, first: str | None = None) -> None:
        if first is not None:
            check_name(first, "first")
        self.first = first
        self.current: str | None = None
        self.records: dict[str, float] = {}  # each algorithm's highest raw credit
        self.view = View()

    def set_repertoire(self, held: Sequence[str], importable: Sequence[str]) -> None:
        if not self.held and self.first not in (None, *held, *importable):
            known = ", ".join([*held, *importable])
            raise InputError(f"first must be one of {known}, not {self.first!r}")
        super().set_repertoire(held, importable)

    def observe_part(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        start: int,
        ended: bool,
        credit: float | None,
    ) -> None:
        if start:  # the first choice has had its credit of zero
            self.score(attempts, credit)
        else:
            self.observe(features, attempts, credit)

    def share(self, view: View, experience: Experience | None) -> None:
        self.view = view

    def save(self) -> Mapping[str, Any]:
        return {"current": self.current, "records": dict(self.records), "credit": self.credit}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.current, self.credit = state["current"], float(state["credit"])
        self.records = msgspec.convert(state["records"], dict[str, float])

    def can_run(self, algorithm: str | None) -> bool:
        return algorithm in self.held or algorithm in self.importable

    def pick(self, candidates: Sequence[str]) -> str:
        return candidates[int(self.setting.rng.integers(len(candidates)))]

    def assign(self) -> tuple[str, str]:
        """Line 2 of Algorithm 1, and the same when the running algorithm has been taken away."""
        if self.current is not None:
            return self.pick(self.held), "the last algorithm left the repertoire"
        if self.first is not None and self.can_run(self.first):
            return self.first, "first choice"
        return self.pick(self.held), "first choice"

    def score(self, attempts: Sequence[Attempt], credit: float | None) -> None:
        """Set `credit` to the first choice's normalised credit.

        A first choice that did not succeed earns nothing, even if another took over and did.
        """
        last = attempts[-1]
        normalised = 0.0
        if last.outcome == OK:
            normalised = normalise(self._raw_credit(last, credit), last.algorithm, self.records)
        self.credit = normalised if len(attempts) == 1 else 0.0

    def leader(self) -> Leader | None:
        """The other island that has the highest latest credit; None if this one has it.

        The view may be older than the latest episode, so this island's own credit counts too.
        """
        leader = self.view.leader
        if leader is None or leader.island == self.setting.island or self.credit > leader.credit:
            return None
        return leader

    def unused(self) -> list[str]:
        """What this island holds and no other island is running."""
        return [name for name in self.held if not self.view.running.get(name)]

    def _raw_credit(self, run: Attempt, credit: float | None) -> float:
        if credit is not None:
            if not 0 <= credit < math.inf:
                raise InputError(
                    f"the {self.name} policy needs a finite credit of at least 0, but "
                    f"{run.algorithm!r} earned {credit!r}"
                )
            return float(credit)
        if run.cost <= 0 or math.isinf(1 / run.cost):
            raise InputError(
                f"the {self.name} policy divides by cost, which must be positive, but "
                f"{run.algorithm!r} cost {run.cost:g}; supply a credit, or use the adaptive policy"
            )
        return 1 / run.cost
