"""The rules that every policy must follow, as a check that users can run on their own."""

import math
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

import msgpack
import numpy as np

from yielory.islands.policies.base import Experience, Policy
from yielory.islands.policies.harness import ConformanceError, Factory, Harness, require
from yielory.protocol.errors import InputError
from yielory.protocol.messages import Leader, View
from yielory.protocol.runs import FAILED, FIRST, LAST, OK, TIMED_OUT

EPISODES = 60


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
