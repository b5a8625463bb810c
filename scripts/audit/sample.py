"""The runs that an audit is based on: a trace's own, or new ones made while the user waits."""

import contextlib
import copy
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from yielory.islands.execution.executor import Executor, describe
from yielory.islands.execution.run import Run, Runner
from yielory.islands.selector.features.columns import FeatureColumns
from yielory.islands.tasks.task import Task
from yielory.islands.tasks.traces.trace import Trace, trace_behind
from yielory.protocol.errors import InputError, YieloryError
from yielory.protocol.runs import OK

DEFAULT_COUNT = 300
REPETITIONS = 2


class TraceRecorder:
    """Makes a trace by running every algorithm twice on a sample of the instances."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self._task, self._rng = task, rng
        self._names = list(task.algorithms)
        self._isolated = task.isolate or task.timeout is not None
        self._executor = Executor(task.cost, task.verify, self._isolated)
        self._columns = FeatureColumns(task.algorithms.values())
        # For each instance: its features, their seconds, its costs and their outcomes.
        self._rows: list[tuple[Sequence[float], float, Any, Any]] = []
        self.causes: dict[str, str] = {}  # of each algorithm's first failure

    def run(self, count: int, should_stop: Callable[[int], bool]) -> None:
        """`should_stop` is told how many instances are done. What is done survives an interrupt."""
        with contextlib.closing(self._executor):
            for name, algorithm in self._task.algorithms.items():
                self._executor.add(name, algorithm)
            try:
                for instance in self._sample(count):
                    if not self._rows:
                        self._warm_up(instance)
                    self._rows.append(self._measure(instance))
                    if should_stop(len(self._rows)):
                        break
            except YieloryError:
                raise
            except Exception as error:
                raise InputError(
                    f"the task's instances, features or cost raised {describe(error)}"
                ) from error

    def trace(self) -> Trace:
        if not self._rows:
            raise InputError("no instance was measured")
        described, seconds, values, outcomes = zip(*self._rows, strict=True)
        features = np.full((len(described), len(self._columns.names)), np.nan)
        for row, numbers in enumerate(described):
            features[row, : len(numbers)] = numbers
        task = self._task
        return Trace(
            [str(row) for row in range(len(values))],
            self._names,
            np.array(values),
            np.array(outcomes),
            self._columns.names,
            features,
            cutoff=task.timeout if task.cost is None else None,
            unit=task.info.unit or "cost",
            feature_seconds=np.array(seconds),
        )

    def _sample(self, count: int) -> Iterator[Any]:
        items = self._task.instances
        if callable(items):
            return islice(items(self._rng), count)
        chosen = self._rng.choice(len(items), min(count, len(items)), replace=False)
        return (items[place] for place in chosen.tolist())

    def _warm_up(self, instance: Any) -> None:
        """Make an unmeasured first call, which may import or compile."""
        self._features(instance)
        for name, algorithm in self._task.algorithms.items():
            if not isinstance(algorithm, Runner):
                self._attempt(name, instance)

    def _measure(self, instance: Any) -> tuple[Sequence[float], float, Any, Any]:
        began = time.perf_counter()
        features = self._features(instance)
        seconds = time.perf_counter() - began
        shape = (len(self._names), REPETITIONS)
        values, outcomes = np.full(shape, math.nan), np.zeros(shape, np.uint8)
        for repetition in range(REPETITIONS):
            # A new order each time, so that none always finds the caches cold.
            for column in self._rng.permutation(len(self._names)).tolist():
                run, values[column, repetition] = self._attempt(self._names[column], instance)
                outcomes[column, repetition] = run.outcome
                if run.outcome != OK:
                    self.causes.setdefault(run.algorithm, run.cause)
        return features, seconds, values, outcomes

    def _features(self, instance: Any) -> Sequence[float]:
        if self._task.features is None:
            return self._columns.read_call((instance,), {})
        features = self._task.features(instance) if self._task.features else None
        return () if features is None else self._columns.read(features)

    def _attempt(self, name: str, instance: Any) -> tuple[Run, float]:
        if not self._isolated and not isinstance(self._task.algorithms[name], Runner):
            # An algorithm that works in place would hand the next one a solved instance.
            with contextlib.suppress(Exception):
                instance = copy.deepcopy(instance)
        run = self._executor.run(name, (instance,), {}, self._task.timeout)
        return run, self._executor.judge(run)


class SampleLimits(NamedTuple):
    max_instances: int | None
    seconds: float | None
    min_instances: int  # however long they take


def sample(task: Task, limits: SampleLimits, seed: int) -> tuple[Trace, Mapping[str, str]]:
    """The runs, and the cause of each algorithm's first failure."""
    rng = np.random.default_rng(seed)
    if (trace := trace_behind(task)) is not None:
        rows = np.array(task.instances)
        if limits.max_instances is not None and limits.max_instances < len(rows):
            rows = rows[np.sort(rng.choice(len(rows), limits.max_instances, replace=False))]
        return trace.subset(rows.tolist()), {}
    count = limits.max_instances or DEFAULT_COUNT
    if not callable(task.instances):
        count = min(count, len(task.instances))
    console = Console(stderr=True)
    # Drawn between instances only: a thread that redraws would disturb the timings.
    progress = Progress(
        "Running every algorithm twice on",
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )
    line = progress.add_task("", total=count)
    drawn = time.monotonic()
    deadline = math.inf if limits.seconds is None else drawn + limits.seconds

    def should_stop(done: int) -> bool:
        nonlocal drawn
        if (now := time.monotonic()) > drawn + 0.2:
            progress.update(line, completed=done, refresh=True)
            drawn = now
        return now > deadline and done >= limits.min_instances

    recorder = TraceRecorder(task, rng)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress, contextlib.suppress(KeyboardInterrupt):
        recorder.run(count, should_stop)
    return recorder.trace(), recorder.causes


@contextlib.contextmanager
def output_to_stderr() -> Iterator[None]:
    """What the task prints, from any process, must not mix with the report."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
