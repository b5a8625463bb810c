"""The CIA's state as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from yielory.cia.state.state import CIAState
from yielory.protocol.summary import Presence, Summary

# Prometheus stores a series for every label that it has ever seen. So once a task has had more
# islands than this, only those that are running and are not short-lived get a label.
_FEW_ISLANDS = 64
_SHORT_LIFE_SECONDS = 60.0

# A name that ends in _total is a counter. Costs may be negative, so they are gauges.
_METRICS = {
    "episodes_total": ((), "Instances dealt with, however many attempts each took."),
    "unsolved_total": ((), "Episodes in which no attempt succeeded."),
    "switches_total": ((), "Changes of first choice from one instance to the next."),
    "cost": ((), "The cost of all episodes, in the task's unit."),
    "islands": (("state",), "Islands that are running, finished or lost."),
    "algorithm_episodes_total": (("algorithm",), "Episodes in which it was the first choice."),
    "algorithm_runs_total": (("algorithm", "outcome"), "Attempts, by how they ended."),
    "algorithm_expected_cost": (("algorithm",), "Per instance, had it alone run."),
    "algorithm_best": (("algorithm",), "1 for the algorithm of lowest expected cost, else 0."),
    "island_episodes_total": (("island",), "The island's episodes."),
    "island_switches_total": (("island",), "The island's switches."),
    "island_yielons": (("island",), "The level of the island's Yielory."),
}


class StateCollector(Collector):
    """Copies what a scrape needs, so that another thread can collect it."""

    def __init__(self, state: CIAState, now: float) -> None:
        self._tasks: list[tuple[Summary, list[str]]] = []  # each with its labelled islands
        for task in state.tasks.values():
            islands = task.facts.islands
            labelled = [
                name
                for name, island in islands.items()
                if len(islands) <= _FEW_ISLANDS
                or (island.presence == "running" and now - island.first_seen >= _SHORT_LIFE_SECONDS)
            ]
            self._tasks.append((task.summary(now), labelled))

    def collect(self) -> list[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, (labels, meaning) in _METRICS.items():
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = family(f"yielory_{name}", meaning, labels=("task", *labels))
        for summary, labelled in self._tasks:
            for name, labels, value in _samples(summary, labelled):
                if value is not None:
                    families[name].add_metric((summary.task, *labels), value)
        return list(families.values())


def _samples(
    summary: Summary, labelled: list[str]
) -> Iterator[tuple[str, tuple[str, ...], float | None]]:
    yield "episodes_total", (), summary.episodes
    yield "unsolved_total", (), summary.unsolved
    yield "switches_total", (), summary.switches
    yield "cost", (), summary.cost
    states = Counter(island.state for island in summary.islands.values())
    for state in get_args(Presence):
        yield "islands", (state,), states[state]
    for name, algorithm in summary.algorithms.items():
        yield "algorithm_episodes_total", (name,), algorithm.episodes
        yield "algorithm_runs_total", (name, "solved"), algorithm.solved
        yield "algorithm_runs_total", (name, "timed_out"), algorithm.timeouts
        yield "algorithm_runs_total", (name, "failed"), algorithm.failures
        yield "algorithm_expected_cost", (name,), algorithm.expected_cost
        yield "algorithm_best", (name,), int(name == summary.best)
    for name in labelled:
        island = summary.islands[name]
        yield "island_episodes_total", (name,), island.episodes
        yield "island_switches_total", (name,), island.switches
        yield "island_yielons", (name,), island.yielons
