"""Drives a policy without a selector, for the conformance check."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, get_args

import numpy as np

from yielory.islands.policies.base import Attempt, Policy, Setting
from yielory.protocol.errors import YieloryError
from yielory.protocol.limits import MAX_TEXT_LENGTH
from yielory.protocol.messages import NoticeKind
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

Factory = Callable[[], Policy]

TYPICAL_COSTS = {"a": 3.0, "b": 1.0, "c": 5.0, "d": 2.0}
MAX_ATTEMPTS = 200


class ConformanceError(YieloryError):
    """A policy breaks a rule that a selector relies on."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ConformanceError(message)


@dataclass
class OpenChoice:
    features: Sequence[float]
    algorithm: str
    limit: float | None
    reason: str


@dataclass
class Harness:
    """Drives one policy through synthetic episodes, and checks each of its answers.

    A real selector would hide some faults by correcting them.
    """

    factory: Factory
    held: Sequence[str] = ("a", "b", "c")
    importable: Sequence[str] = ()
    options: dict[str, Any] = field(default_factory=dict)  # for the policy's `Setting`
    scale: float = 1.0
    failing: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.policy = self.factory()
        self.setting = Setting(np.random.default_rng(1), self._notify, **self.options)
        self.rng = np.random.default_rng(2)
        self.choices: list[str] = []
        self.policy.start(self.setting)
        self.set_repertoire(self.held, self.importable)

    def set_repertoire(self, held: Sequence[str], importable: Sequence[str] = ()) -> None:
        self.held, self.importable = held, importable
        self.policy.set_repertoire(list(held), list(importable))

    def run(self, episodes: int) -> list[str]:
        for _ in range(episodes):
            self.finish(self.begin())
        return self.choices

    def begin(self, features: Sequence[float] | None = None) -> OpenChoice:
        if features is None:
            features = self.rng.uniform(1, 100, 2).tolist()
        episode = self._validate(self.policy.choose(features), features, "choose")
        if self.choices and episode.algorithm != self.choices[-1]:
            require(episode.reason, "it switched without giving a reason")
        self.choices.append(episode.algorithm)
        return episode

    def finish(self, episode: OpenChoice, cost: float | None = None) -> None:
        remaining = self.setting.timeout
        attempts: list[Attempt] = []
        while True:
            attempts.append(self._attempt(episode, remaining, cost))
            if remaining is not None:
                remaining -= attempts[-1].seconds
            out_of_time = remaining is not None and remaining <= 1e-9
            if attempts[-1].outcome == OK or out_of_time or not self.setting.handover:
                break
            require(len(attempts) < MAX_ATTEMPTS, "hand_over never gives up")
            decision = self.policy.hand_over(episode.features, tuple(attempts), remaining)
            if decision is None:
                break
            episode = self._validate(decision, episode.features, "hand_over")
        self.policy.observe(episode.features, attempts, None)
        for name in ("yielons", "credit"):
            value = getattr(self.policy, name)
            require(
                isinstance(value, Real) and not math.isinf(value),
                f"its {name} must be a finite number or NaN, not {value!r}",
            )

    def _attempt(self, episode: OpenChoice, remaining: float | None, cost: float | None) -> Attempt:
        name, reason = episode.algorithm, episode.reason
        if name in self.failing:
            return Attempt(name, FAILED, math.nan, math.nan if remaining is None else 0.0, reason)
        if cost is None:
            cost = TYPICAL_COSTS[name] * self.rng.lognormal(0, 0.5) * self.scale
        if remaining is None:
            return Attempt(name, OK, cost, cost if self.setting.cost_is_time else math.nan, reason)
        limit = min(episode.limit or remaining, remaining)
        spent = min(cost, limit)
        return Attempt(name, OK if cost <= limit else TIMED_OUT, spent, spent, reason)

    def _validate(self, decision: object, features: Sequence[float], method: str) -> OpenChoice:
        if not isinstance(decision, tuple) or len(decision) != 3:
            raise ConformanceError(
                f"{method} must return (algorithm, limit, reason), not {decision!r}"
            )
        algorithm, limit, reason = decision
        require(
            algorithm in (*self.held, *self.importable),
            f"{method} returned {algorithm!r}, which is neither held nor importable",
        )
        require(
            limit is None or (isinstance(limit, Real) and 0 < float(limit) < math.inf),
            f"{method} must give a positive number of seconds or None, not {limit!r}",
        )
        require(
            isinstance(reason, str) and len(reason) <= MAX_TEXT_LENGTH,
            f"a reason must be text of at most {MAX_TEXT_LENGTH} characters",
        )
        if algorithm in self.importable:
            others = [name for name in self.importable if name != algorithm]
            self.set_repertoire([*self.held, algorithm], others)
        return OpenChoice(features, algorithm, limit, reason)

    @staticmethod
    def _notify(kind: NoticeKind, algorithm: str, text: str) -> None:
        require(kind in get_args(NoticeKind), f"there is no kind of notice called {kind!r}")
