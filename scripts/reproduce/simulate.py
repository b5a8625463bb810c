"""An archipelago in one process: real selectors and the real CIA logic, taking turns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from yielory.cia.serving.local import LocalCIA
from yielory.islands.execution.executor import Solution
from yielory.islands.execution.run import Run
from yielory.islands.policies import Policy
from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.task import Task
from yielory.protocol.messages import Event


class LoggedEpisode(NamedTuple):
    solution: Solution
    yielons: float
    credit: float  # normalised; NaN under a policy that has none


@dataclass
class IslandLog:
    """What one island did."""

    name: str
    g_island: bool
    episodes: list[LoggedEpisode] = field(default_factory=list)
    switches: list[Event] = field(default_factory=list)  # as the CIA logged them

    @property
    def runs(self) -> list[Run]:
        """The first attempt of each episode."""
        return [episode.solution.runs[0] for episode in self.episodes]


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
) -> list[IslandLog]:
    """One island for each policy, named I1, I2 and so on; `g_island` is an index into them.

    In each round every island solves one instance. Then all report, and then all read the CIA.
    """
    cia = LocalCIA()
    logs = [IslandLog(f"I{i + 1}", i == g_island) for i in range(len(policies))]
    instances = streams(task, len(policies), seed)
    repertoires = cycle(task.repertoires or ())
    with ExitStack() as stack:
        selectors = [
            stack.enter_context(
                Selector.for_task(
                    task,
                    policy=policy,
                    cia=cia,
                    name=log.name,
                    g_island=log.g_island,
                    seed=np.random.SeedSequence([seed, i, 1]),
                    repertoire=next(repertoires, None),
                )
            )
            for i, (policy, log) in enumerate(zip(policies, logs, strict=True))
        ]
        for _ in range(episodes):
            solved = [
                _solve_next(*island) for island in zip(selectors, instances, logs, strict=True)
            ]
            if not any(solved):
                break
            for selector in selectors:
                selector.sync()
            while cia.events:  # each round, since the CIA keeps only so many
                if (event := cia.events.popleft()).kind == "switch":
                    next(log for log in logs if log.name == event.island).switches.append(event)
    return logs


def _solve_next(selector: Selector, instances: Iterator[Any], log: IslandLog) -> bool:
    for instance in instances:
        solution = selector.solve((instance,))
        log.episodes.append(
            LoggedEpisode(solution, selector.policy.yielons, selector.policy.credit)
        )
        assert selector.link is not None
        selector.link.flush()
        return True
    return False
