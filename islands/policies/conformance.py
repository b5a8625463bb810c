"""The rules that every policy must follow, as a check that users can run on their own."""

import math
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, get_args

import msgpack
import numpy as np

from yielory.islands.policies.base import Attempt, Experience, Policy, Setting
from yielory.protocol.errors import InputError, YieloryError
from yielory.protocol.limits import MAX_TEXT_LENGTH
from yielory.protocol.messages import Leader, NoticeKind, View
from yielory.protocol.runs import FAILED, FIRST, LAST, OK, TIMED_OUT

Factory = Callable[[], Policy]

TYPICAL_COSTS = {"a": 3.0, "b": 1.0, "c": 5.0, "d": 2.0}
MAX_ATTEMPTS = 200
EPISODES = 60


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


def check_policy(factory: Factory, *, skip: Collection[str] = ()) -> None:
    """Raise a `ConformanceError` that lists each rule that the factory's policies break.

    `factory` makes a new policy each time; a class will do. `skip` names rules to leave out.
    The check is seeded. It judges behaviour, not how well the policy chooses.
    """
    if unknown := [name for name in skip if name not in RULES]:
        raise InputError(f"there is no rule {unknown[0]!r}; there are: {', '.join(RULES)}")
    if not callable(factory) or not isinstance(one := factory(), Policy) or one is factory():
        raise InputError("give a Policy class, or a function that makes a new policy each time")
    problems, errors = [], []
    for name, rule in RULES.items():
        if name in skip:
            continue
        try:
            rule(factory)
        except ConformanceError as error:
            problems.append(f"{name}: {error}")
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            problems.append(
                f"{name}: {type(error).__name__}: {error} (in {where.name}, line {where.lineno})"
            )
            errors.append(error)
    if problems:
        heading = f"{type(one).__name__} breaks {len(problems)} of {len(RULES)} rules:"
        raise ConformanceError("\n  ".join([heading, *problems])) from next(iter(errors), None)


def _decisions(factory: Factory) -> None:
    Harness(factory).run(EPISODES)
    Harness(factory, held=["a"]).run(EPISODES)
    Harness(factory, options={"switch_cost": 2.0}).run(EPISODES)


def _repeatable(factory: Factory) -> None:
    require(
        Harness(factory).run(EPISODES) == Harness(factory).run(EPISODES),
        "the same seed and costs gave other choices; draw from setting.rng, and keep what is "
        "learned on the instance",
    )


def _features(factory: Factory) -> None:
    odd: list[list[float]] = [
        [],
        [1.0],
        [math.nan, 0.0],
        [-1e30, 1e30, 1e-30],
        [math.nan] * 3,
        [5.0, 5.0, 5.0, 5.0],
    ]
    harness = Harness(factory)
    for features in [*(one for one in odd for _ in range(8)), *odd * 3]:
        harness.finish(harness.begin(features))


def _units(factory: Factory) -> None:
    make = partial(Harness, factory, options={"cost_is_time": False})
    # Powers of two scale a float exactly.
    require(
        make(scale=2.0**-10).run(EPISODES) == make(scale=2.0**10).run(EPISODES),
        "the same costs in another unit gave other choices",
    )


def _odd_costs(factory: Factory) -> None:
    harness = Harness(factory, options={"cost_is_time": False})
    for cost in (0.0, -3.0, 1e-200, 1e200):
        for _ in range(4):
            with suppress(InputError):  # it may refuse a cost, but must be able to go on
                harness.finish(harness.begin(), cost)
        harness.run(EPISODES // 4)


def _failures(factory: Factory) -> None:
    for handover in (False, True):
        for timeout in (None, 2.5):
            options = {"handover": handover, "timeout": timeout}
            harness = Harness(factory, options=options, failing=["a", "b", "c"])
            harness.run(EPISODES // 4)
            harness.failing = ["b"]
            harness.run(EPISODES // 2)


def _overlap(factory: Factory) -> None:
    harness = Harness(factory)
    for _ in range(EPISODES // 6):
        episodes = [harness.begin() for _ in range(6)]
        for index in harness.rng.permutation(len(episodes)):
            harness.finish(episodes[index])


def _repertoire(factory: Factory) -> None:
    harness = Harness(factory, options={"handover": True, "timeout": 4.0})
    harness.run(EPISODES // 2)
    for _ in range(4):
        episode = harness.begin()
        harness.set_repertoire([name for name in "abcd" if name != episode.algorithm])
        harness.finish(episode)  # of an algorithm that has been removed meanwhile
        harness.run(EPISODES // 4)


def _sharing(factory: Factory) -> None:
    for g_island in (False, True):
        harness = Harness(
            factory, held=["a", "b"], importable=["d"], options={"g_island": g_island}
        )
        harness.policy.share(View(), None)
        for index, name in enumerate(["d", "elsewhere", "a"] * (EPISODES // 6)):
            level = math.nan if index % 4 == 3 else 95.0
            view = View(
                islands=3,
                position=1,
                g_islands=1,
                running={name: 1, "b": 1},
                leader=Leader("other", name, level, 100.0),
                mean_yielons=level,
            )
            rows = index % 3 * 5
            pools = harness.policy.pools_experience
            harness.policy.share(view, _experience(harness, rows) if pools and rows else None)
            harness.run(2)


def _experience(harness: Harness, rows: int) -> Experience:
    outcome = harness.rng.choice([OK, OK, OK, TIMED_OUT, FAILED], rows).astype(np.uint8)
    cost = np.where(outcome == FAILED, np.nan, harness.rng.uniform(1, 5, rows))
    return Experience(
        algorithms=("elsewhere", "d", "b", "a"),
        algorithm=harness.rng.integers(4, size=rows, dtype=np.uint16),
        islands=("other", harness.setting.island),
        island=harness.rng.integers(2, size=rows, dtype=np.uint16),
        outcome=outcome,
        flags=np.full(rows, FIRST | LAST, np.uint8),
        cost=cost,
        seconds=cost.astype(np.float32),
        features=harness.rng.uniform(1, 100, (rows, 2)).astype(np.float32),
    )


def _packed(value: object, method: str) -> bytes:
    require(isinstance(value, Mapping), f"{method} must return a mapping, not {value!r}")
    try:
        return bytes(msgpack.packb(value))
    except TypeError as error:
        raise ConformanceError(f"{method} must return plain values: {error}") from error


def _explain(factory: Factory) -> None:
    explained = Harness(factory)
    for _ in range(EPISODES):
        _packed(explained.policy.explain([10.0, 20.0]), "explain")
        explained.run(1)
    require(explained.choices == Harness(factory).run(EPISODES), "explain changed later choices")


def _state(factory: Factory) -> None:
    original = Harness(factory)
    blank = _packed(original.policy.save(), "save")
    original.run(EPISODES)
    learned = _packed(original.policy.save(), "save")
    for saved, held in ((blank, "abc"), (learned, "abc"), (learned, "acd"), (learned, "d")):
        resumed = Harness(factory, held=list(held))
        resumed.policy.restore(msgpack.unpackb(saved, strict_map_key=False))
        if held == "abc" and saved != blank:
            require(_packed(resumed.policy.save(), "save") != blank, "restore kept nothing")
        resumed.run(EPISODES // 4)


RULES: Mapping[str, Callable[[Factory], None]] = {
    "decisions": _decisions,
    "repeatable": _repeatable,
    "features": _features,
    "units": _units,
    "odd costs": _odd_costs,
    "failures": _failures,
    "overlap": _overlap,
    "repertoire": _repertoire,
    "sharing": _sharing,
    "explain": _explain,
    "state": _state,
}
