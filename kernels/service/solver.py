"""Answers queries on any thread, and learns from a share of them."""

import itertools
import logging
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from yielory import kernels
from yielory.kernels import tables
from yielory.kernels.arrays import Array
from yielory.kernels.learner import nanoseconds_per_tick
from yielory.kernels.plan import Plan
from yielory.protocol.errors import StoreError
from yielory.protocol.kernel_messages import Inline, Query

log = logging.getLogger(__name__)

_STUDY_EVERY = 16  # a lesson costs more than a small query does
_EPSILON = 0.2
_EXPLORE_WITHIN = 2.0  # clients wait for these queries, so hopeless actions are left alone
_PREEMPTED = 0.9  # a smaller share of the time on a processor says nothing about the action


def trust(wall: float, on_processor: float, running: int) -> float:
    """The weight of a timing, given how many queries were sharing the caches and memory."""
    return 0.0 if on_processor < _PREEMPTED * wall else 1 / running**2


class Solver:
    """Its table starts as this machine's and is its own from then on, kept in `table` if given."""

    def __init__(self, table: Path | None) -> None:
        self._table = table
        self._learner = tables.current_learner()
        if table and table.exists():
            try:
                self._learner = tables.load(table)
            except StoreError as error:
                log.warning("%s; starting afresh, and leaving that file as it is.", error)
                self._table = None
        self._plan = Plan(self._learner.greedy, tries_sorted=True)
        self._study_plan = Plan(self._learner.greedy, tries_sorted=True, journal=True)
        self._studying = threading.Lock()  # guards the learner and the study plan
        self._rng = np.random.default_rng()
        self._tick = nanoseconds_per_tick()
        self._counter = itertools.count()
        self._running: set[int] = set()
        self.levels_learned = 0.0

    def solve(self, query: Query, array: Array) -> tuple[Array, ...]:
        turn = next(self._counter)
        self._running.add(turn)
        try:
            if query.options.get("algorithm", "learned") != "learned":
                return _call(query, array)
            if turn % _STUDY_EVERY or not self._studying.acquire(blocking=False):
                return _call(query, array, algorithm=self._plan)
            try:
                return self._study(query, array)
            finally:
                self._studying.release()
        finally:
            self._running.discard(turn)

    def save(self) -> None:
        if self._table:
            with self._studying:
                tables.save(self._learner, self._table)

    def _study(self, query: Query, array: Array) -> tuple[Array, ...]:
        plan, learner = self._study_plan, self._learner
        plan.behaviour.flat = learner.behaviour(self._rng, _EPSILON, _EXPLORE_WITHIN)
        plan.take_journal()
        running, used, began = len(self._running), time.thread_time(), time.perf_counter()
        results = _call(query, array, algorithm=plan)
        wall, used = time.perf_counter() - began, time.thread_time() - used
        weight = trust(wall, used, max(running, len(self._running)))
        levels = plan.take_journal()
        learner.learn(levels, self._tick, weight)
        self.levels_learned += weight * len(levels)
        # Other threads may be reading these. Any mixture of old and new choices is valid.
        self._plan.greedy.flat = plan.greedy.flat = learner.greedy
        return results


def _call(query: Query, array: Array, **override: Any) -> tuple[Array, ...]:
    argument = query.argument.array() if isinstance(query.argument, Inline) else query.argument
    arguments = (array,) if argument is None else (array, argument)
    function = getattr(kernels, query.function)
    result = function(*arguments, axis=query.axis, **query.options | override)
    return result if isinstance(result, tuple) else (np.asarray(result),)
