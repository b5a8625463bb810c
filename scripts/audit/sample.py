"""The runs that an audit is based on: a trace's own, or new ones made while the user waits."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from yielory.islands.tasks.task import Task
from yielory.islands.tasks.traces.trace import Trace, trace_behind
from yielory.scripts.audit.recording import Recording

USUAL_COUNT = 300


class Budget(NamedTuple):
    most: int | None
    seconds: float | None
    least: int  # instances, however long they take


def sample(task: Task, budget: Budget, seed: int) -> tuple[Trace, Mapping[str, str]]:
    """The runs, and the cause of each algorithm's first failure."""
    rng = np.random.default_rng(seed)
    if (trace := trace_behind(task)) is not None:
        rows = np.array(task.instances)
        if budget.most is not None and budget.most < len(rows):
            rows = rows[np.sort(rng.choice(len(rows), budget.most, replace=False))]
        return trace.subset(rows.tolist()), {}
    count = budget.most or USUAL_COUNT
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
    began = drawn = time.monotonic()

    def should_stop(done: int) -> bool:
        nonlocal drawn
        if (now := time.monotonic()) > drawn + 0.2:
            progress.update(line, completed=done, refresh=True)
            drawn = now
        return budget.seconds is not None and now > began + budget.seconds and done >= budget.least

    recording = Recording(task, rng)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress, contextlib.suppress(KeyboardInterrupt):
        recording.run(count, should_stop)
    return recording.trace(), recording.causes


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
