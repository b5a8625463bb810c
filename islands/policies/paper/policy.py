"""Algorithm 1 of Nair, Mathew and Nair, faults included. docs/papers.md lists our readings."""

from collections.abc import Mapping, Sequence
from typing import Any

from yielory.islands.policies.base import Attempt, Decision
from yielory.islands.policies.paper.credit import FULL_CREDIT, CreditPolicy
from yielory.islands.policies.paper.latent_yield import Yielory, check_number

# Why an island explores.
STALLED = "credit levelled off below the minimum"
DRAINED = "the Yielory ran low"

# How it explores. A switch's reason starts with one of these.
INTRINSIC = "intrinsic exploration"
EXTRINSIC = "extrinsic exploration"
DIVERGENT = "G-Island exploration"


class Paper(CreditPolicy):
    """Stays with an algorithm while its credit holds up against its own record.

    It ignores features, and never compares two algorithms' costs. Defaults are the paper's, but
    for `delta` and `tolerance`, to which the paper gives no value.

    y_max, y_min, y_initial: the Yielory's capacity, the level below which the island explores,
        and the level after each exploration.
    window: how many credits the squeeze is taken over (W).
    p: the rate of charge while credit is level and good (Eq. 3b).
    c_min: the lowest normalised credit that counts as good (Eq. 4).
    epsilon: an island whose yielons are this close to the leader's does not copy it (Eq. 5).
    delta: how far the G-Island may fall below the mean yielons before it diverges (Eq. 7).
    tolerance: a squeeze no larger than this counts as zero.
    first: the algorithm to begin with. Default: a random one.
    """

    name = "paper"
    wants_g_island = True

    def __init__(
        self,
        *,
        y_max: float = 100.0,
        y_min: float = 30.0,
        y_initial: float = 60.0,
        window: int = 5,
        p: float = 0.05,
        c_min: float = 80.0,
        epsilon: float = 10.0,
        delta: float = 10.0,
        tolerance: float = 0.1,
        first: str | None = None,
    ) -> None:
        super().__init__(first=first)
        self.yielory = Yielory(y_max, y_min, y_initial, window)
        self.p = check_number("p", p, 0)
        self.c_min = check_number("c_min", c_min, 0, FULL_CREDIT)
        self.epsilon = check_number("epsilon", epsilon, 0)
        self.delta = check_number("delta", delta, 0)
        self.tolerance = check_number("tolerance", tolerance, 0)
        self.yielons = self.yielory.level
        self.trigger: str | None = None  # STALLED or DRAINED, if it is about to explore

    def choose(self, features: Sequence[float]) -> Decision:
        if self.current is None or not self.can_run(self.current):
            self.current, reason = self.assign()
        elif self.trigger is not None:
            self.current, reason = self._explore(self.current)
        else:
            return self.current, None, "exploitation"
        self.trigger = None
        self.yielory.reset()
        self.yielons = self.yielory.level
        return self.current, None, reason

    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        self.score(attempts, credit)
        if attempts[0].algorithm != self.current or self.trigger is not None:
            return  # an episode that was still open when its algorithm was replaced
        self.yielory.credits.append(self.credit)
        squeeze = self.yielory.squeeze
        if squeeze is None:
            return
        if abs(squeeze) > self.tolerance:
            self.yielory.charge(squeeze)  # Eq. 3a
        elif self.credit >= self.c_min:  # Eq. 4
            self.yielory.charge(self.p)  # Eq. 3b
        else:
            self.trigger = STALLED
        if self.yielory.is_low:
            self.trigger = DRAINED
        self.yielons = self.yielory.level

    def explain(self, features: Sequence[float]) -> Mapping[str, Any]:
        return {
            "algorithm": self.current,
            "yielons": self.yielons,
            "squeeze": self.yielory.squeeze,
            "credits": list(self.yielory.credits),
            "about_to_explore": self.trigger,
        }

    def save(self) -> Mapping[str, Any]:
        window = list(self.yielory.credits)
        return {**super().save(), "yielons": self.yielons, "window": window, "urge": self.trigger}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.yielory.reset()
        self.yielory.credits.extend(map(float, state["window"]))
        self.yielons = self.yielory.level = min(state["yielons"], self.yielory.y_max)
        self.trigger = state["urge"]

    def _explore(self, current: str) -> tuple[str, str]:
        if self.setting.g_island and self._should_diverge(current):
            if unused := [name for name in self.unused() if name != current]:
                return self.pick(unused), f"{DIVERGENT}: {self.trigger}"
        elif self.trigger == STALLED and (best := self._worth_copying(current)):
            return best, f"{EXTRINSIC}: {self.trigger}"
        if others := [name for name in self.held if name != current]:
            return self.pick(others), f"{INTRINSIC}: {self.trigger}"  # Eq. 6
        return current, "nothing else to explore"

    def _worth_copying(self, current: str) -> str | None:
        """A_best, unless Eq. 5 holds or this island has no way to run it."""
        leader = self.leader()
        if (
            leader is None
            or leader.algorithm == current
            or abs(leader.yielons - self.yielons) < self.epsilon
            or not self.can_run(leader.algorithm)
        ):
            return None
        return leader.algorithm

    def _should_diverge(self, current: str) -> bool:
        """The condition of Eq. 7."""
        lags = self.view.mean_yielons - self.yielons > self.delta
        return lags or (self.leader() is None and bool(self.view.running.get(current)))
