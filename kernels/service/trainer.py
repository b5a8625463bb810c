"""Keeps a service learning from the queries that it answers, in a table of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from yielory.kernels.learner import Learner
from yielory.kernels.plan import Plan
from yielory.protocol.errors import StoreError

log = logging.getLogger(__name__)

EPSILON = 0.05
CONTENDED_WEIGHT = 0.1
# A query whose wall time exceeds its processor time by more than this was waiting for a core.
_WAIT_SHARE, _WAIT_SECONDS = 0.1, 20e-6
_LEARNING_SHARE = 0.02  # of the service's time, at most
_SAVE_SECONDS = 60.0


class OnlineTrainer:
    """One query at a time is timed. Its timings are learned from after its answer is sent.

    Any thread may call `measure`; only the socket's thread calls `update` and `save`.
    """

    def __init__(self, path: Path | None) -> None:
        self.learned_from = self.discounted = 0
        self._path = path
        self._learner: Learner | None = None
        self._load_lock, self._count_lock = threading.Lock(), threading.Lock()
        self._started = self._running = 0
        self._explorer: Plan | None = None  # None while in use or in `_pending`
        self._pending: deque[tuple[Plan, float]] = deque()  # with their weights
        self._next_update = 0.0
        self._next_save = time.monotonic() + _SAVE_SECONDS
        self._saved = 0

    @contextmanager
    def measure(self, algorithm: Any) -> Iterator[Any]:
        """Wrap a query, and yield the `algorithm` to run it with."""
        learner = self._learner or self._load()
        is_learned = isinstance(algorithm, str) and algorithm == "learned"
        explorer = None
        with self._count_lock:
            self._started += 1
            self._running += 1
            sequence, alone = self._started, self._running == 1
            if is_learned and time.monotonic() >= self._next_update:
                explorer, self._explorer = self._explorer, None
        wall, processor = (time.perf_counter(), time.thread_time()) if explorer else (0.0, 0.0)
        try:
            yield explorer or (learner.plan if is_learned else algorithm)
        finally:
            if explorer:
                wall, processor = time.perf_counter() - wall, time.thread_time() - processor
                weight = 1.0 if alone and sequence == self._started else CONTENDED_WEIGHT
                if wall > (1 + _WAIT_SHARE) * processor + _WAIT_SECONDS:
                    weight = 0.0  # as a state's first timing, it could rule out a good action
                self._pending.append((explorer, weight))
            with self._count_lock:
                self._running -= 1

    def update(self) -> None:
        if not self._pending or self._learner is None:
            return
        began = time.thread_time()
        explorer, weight = self._pending.popleft()
        self.learned_from += self._learner.learn(explorer, weight) > 0
        self.discounted += weight < 1
        self._learner.explore(explorer, EPSILON)
        self._next_update = time.monotonic() + (time.thread_time() - began) / _LEARNING_SHARE
        self._explorer = explorer
        if time.monotonic() >= self._next_save:
            self._next_save = time.monotonic() + _SAVE_SECONDS
            self.save()

    def save(self) -> None:
        if self._learner and self._path and self._saved < self.learned_from:
            from yielory.kernels.table import save_table

            try:
                save_table(self._learner, self._path)
            except StoreError as error:
                log.warning("%s", error)
            self._saved = self.learned_from

    def _load(self) -> Learner:
        # Imported late, because it loads numba, which a service that gets no query never needs.
        from yielory.kernels.table import load_entries, tuned_path

        with self._load_lock:
            if self._learner is None:
                tuned = tuned_path()
                own = self._path or tuned.with_name(f"service-{tuned.name}")
                # After `yielory tune`, the service starts again from that table.
                is_current = own.exists() and (self._path or _modified(own) >= _modified(tuned))
                learner = Learner(
                    entries=load_entries(own, tuned) if is_current else load_entries()
                )
                self._path, self._explorer, self._learner = own, learner.explorer(), learner
            return self._learner


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0.0
