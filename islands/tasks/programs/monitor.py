"""Waiting for a program to end: copying what it prints, measuring it and holding it to limits."""

import math
import os
import time
from dataclasses import dataclass

from yielory.islands.execution.measurement import Measurement
from yielory.islands.execution.process_tree import ProcessTree
from yielory.islands.execution.processes import Child
from yielory.islands.execution.stopwatch import Stopwatch
from yielory.islands.tasks.programs.output import Output, OutputCopier
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

CHECK_SECONDS = 0.01
_FIRST_SAMPLE_SECONDS = 0.001  # of memory alone; they double until the first check
_LONGEST_GUARDED_SECONDS = 0.1  # between checks of a memory limit or of the disk
_LONGEST_SAMPLED_SECONDS = 0.5
_CHECKING_SHARE = 0.01  # of the time
# A solver prints a line at a time. After so little, the pipe is left to fill for a while.
_TRICKLE_BYTES, _TRICKLE_SECONDS = 1 << 13, 0.02
_GENEROUS_FACTOR, _LEAST_GENEROUS_SECONDS = 10, 10.0


def generous(limit: float) -> float:
    """A limit that only a hang should reach."""
    return max(_GENEROUS_FACTOR * limit, _LEAST_GENEROUS_SECONDS)


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    is_cpu: bool = False  # the seconds are CPU time
    # Measured, not capped with a resource limit, which would count address space that Java and Go
    # reserve but never use, and would count each process of a pipeline apart.
    memory: int | None = None
    grace: float = 0.0  # seconds from SIGTERM to SIGKILL. With none it gets only the second.


class Monitor:
    def __init__(
        self,
        child: Child,
        stopwatch: Stopwatch,
        output: Output,
        copier: OutputCopier | None,
        limits: Limits,
    ) -> None:
        self._child, self._stopwatch, self._limits = child, stopwatch, limits
        self._output, self._copier = output, copier
        self._check_at, self._copy_at = _FIRST_SAMPLE_SECONDS, 0.0

    def run(self) -> tuple[int, Measurement]:
        """OK if it ended by itself, FAILED if it took too much memory."""
        child, outcome, tree = self._child, FAILED, None
        try:
            tree = ProcessTree(child.pid)
            outcome = self._await_exit(tree)
            if outcome == TIMED_OUT and self._limits.grace:
                outcome = self._await_last_words(tree)
            if outcome != OK or tree.has_descendants:
                tree.sample()
        finally:
            status = child.end(outcome != OK, tree.older if tree else ())
        if self._copier:
            self._copier.copy()
        return outcome, Measurement(self._stopwatch.seconds, *tree.totals(child.usage), status)

    def _await_exit(self, tree: ProcessTree) -> int:
        stopwatch, limits = self._stopwatch, self._limits
        limit = math.inf if limits.seconds is None else limits.seconds
        # A program that waits for ever uses no CPU time.
        deadline, cpu_limit = (generous(limit), limit) if limits.is_cpu else (limit, math.inf)
        while not self._wait([self._child.exit_event], min(self._check_at, deadline)):
            if stopwatch.seconds >= deadline:
                return TIMED_OUT
            if stopwatch.seconds < self._check_at:
                continue
            if stopwatch.seconds < CHECK_SECONDS:
                tree.sample_memory()
                self._check_at = min(2 * stopwatch.seconds, CHECK_SECONDS)
            elif not self._check(tree, cpu_limit):
                return FAILED
            elif tree.cpu_seconds >= cpu_limit:
                return TIMED_OUT
        return OK

    def _await_last_words(self, tree: ProcessTree) -> int:
        """Of all its processes: a shell ends at once, while the solver in it is still printing."""
        self._child.terminate()
        deadline = self._stopwatch.seconds + self._limits.grace
        while self._check(tree, math.inf):
            if self._stopwatch.seconds >= deadline or not tree.is_running:
                return TIMED_OUT
            check_at = min(self._stopwatch.seconds + CHECK_SECONDS, deadline)
            while self._stopwatch.seconds < check_at:
                self._wait([], check_at)
        return FAILED

    def _wait(self, events: list[int], until: float) -> bool:
        """Whether one of the events came. It may give up early."""
        copier, now = self._copier, self._stopwatch.seconds
        pipes = [copier.read_end] if copier and now >= self._copy_at else []
        if now < self._copy_at:
            until = min(until, self._copy_at)
        ready = self._stopwatch.wait(events + pipes, until - now)
        if copier and copier.read_end in ready and copier.copy() < _TRICKLE_BYTES:
            self._copy_at = self._stopwatch.seconds + _TRICKLE_SECONDS
        return not set(ready).isdisjoint(events)

    def _check(self, tree: ProcessTree, cpu_limit: float) -> bool:
        """False if it holds too much memory. Sets the time of the next check."""
        began, now, memory = time.thread_time(), self._stopwatch.seconds, self._limits.memory
        tree.sample()
        if self._copier is None:  # it writes the answer itself
            self._output.check_space()
        if memory is not None and tree.holds_more_than(memory):
            return False
        pause = (time.thread_time() - began) / _CHECKING_SHARE
        if memory is not None or self._copier is None:
            pause = min(pause, _LONGEST_GUARDED_SECONDS)
        else:
            pause = max(pause, min(now, _LONGEST_SAMPLED_SECONDS))
        soonest_limit = (cpu_limit - tree.cpu_seconds) / (os.cpu_count() or 1)
        self._check_at = now + max(CHECK_SECONDS, min(pause, soonest_limit))
        return True
