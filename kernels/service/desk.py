"""Lets the thread that serves a socket do a job itself, without leaving the socket unattended.

Passing a query to another thread and its answer back takes longer than most queries do. But how
long one will take cannot be known beforehand, since it may have to be compiled.
"""

import threading
import time
from collections.abc import Callable

_GLANCE_SECONDS = 0.004


class Desk:
    """Two threads take turns. If the one at the desk stays away, the other takes its place."""

    def __init__(self) -> None:
        self._seat = threading.Lock()
        self._in_use = threading.Event()
        self._absences = 0
        self._away = False

    def staff(self, attend: Callable[[], None]) -> None:
        """Run `attend` in one thread at a time. It is to return when `come_back` is False."""
        self._in_use.set()
        for _ in range(2):
            threading.Thread(target=self._stand_by, args=(attend,), daemon=True).start()

    def step_away(self) -> bool:
        """False if the other thread is still away, so that nobody could stand in."""
        if self._away:
            return False
        self._away = True
        self._absences += 1
        self._seat.release()
        if not self._in_use.is_set():
            self._in_use.set()
        return True

    def come_back(self) -> bool:
        """False if the other thread has taken the desk."""
        seated = self._seat.acquire(blocking=False)
        self._away = False
        return seated

    def _stand_by(self, attend: Callable[[], None]) -> None:
        while True:
            self._in_use.wait()
            absences = self._absences
            time.sleep(_GLANCE_SECONDS)
            if absences == self._absences:
                self._in_use.clear()  # first, so that an absence that begins now sets it again
                if self._seat.acquire(blocking=False):
                    attend()
