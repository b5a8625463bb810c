"""An archipelago in one process: real selectors and the real CIA logic, taking turns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from yielory.cia.serving.local import LocalCIA
from yielory.islands.execution.executor import Solution
from yielory.islands.policies import Policy
from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.task import Task
from yielory.protocol.messages import Event


class Episode(NamedTuple):
    solution: Solution
    yielons: float
    credit: float  # normalised; NaN under a policy that has none


@dataclass
class History:
    """What one island did."""

    name: str
    g_island: bool
    episodes: list[Episode] = field(default_factory=list)
    switches: list[Event] = field(default_factory=list)  # as the CIA logged them


def streams(task: Task, islands: int, seed: int) -> list[Iterator[Any]]:
    """Each island's instances. They depend on the seed alone, so policies can be compared."""
    if not callable(task.instances):
        items = task.instances
        return [map(items.__getitem__, range(i, len(items), islands)) for i in range(islands)]
    return [iter(task.instances(np.random.default_rng([seed, i, 0]))) for i in range(islands)]


def simulate(
    task: Task,
    policies: Sequence[str | Policy],
    episodes: int,
    *,
    seed: int = 0,
    g_island: int | None = None,
) -> list[History]:
    """One island for each policy, named I1, I2 and so on; `g_island` is an index into them.

    In each round every island solves one instance. Then all report, and then all read the CIA.
    """
    cia = LocalCIA()
    histories = [History(f"I{i + 1}", i == g_island) for i in range(len(policies))]
    instances = streams(task, len(policies), seed)
    with ExitStack() as stack:
        selectors = [
            stack.enter_context(
                Selector.for_task(
                    task,
                    policy=policy,
                    cia=cia,
                    name=history.name,
                    g_island=history.g_island,
                    seed=np.random.SeedSequence([seed, i, 1]),
                    repertoire=task.repertoires[i % len(task.repertoires)]
                    if task.repertoires
                    else None,
                )
            )
            for i, (policy, history) in enumerate(zip(policies, histories, strict=True))
        ]
        for _ in range(episodes):
            worked = [
                _work(*island) for island in zip(selectors, instances, histories, strict=True)
            ]
            if not any(worked):
                break
            for selector in selectors:
                selector.sync()
            _collect_switches(cia, histories)
    return histories


def _work(selector: Selector, instances: Iterator[Any], history: History) -> bool:
    for instance in instances:
        solution = selector.solve((instance,))
        history.episodes.append(Episode(solution, selector.policy.yielons, selector.policy.credit))
        assert selector.link is not None
        selector.link.flush()
        return True
    return False


def _collect_switches(cia: LocalCIA, histories: Sequence[History]) -> None:
    by_name = {history.name: history for history in histories}
    while cia.events:  # each round, since the CIA keeps only so many
        event = cia.events.popleft()
        if event.kind == "switch":
            by_name[event.island].switches.append(event)
