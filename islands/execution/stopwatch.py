"""Waiting on another process, with a clock that stands still while the job is suspended."""

import select
import time
from collections.abc import Iterable

_TICK_SECONDS = 0.05
# A tick that is this late was not held up by the scheduler, but by Ctrl-Z or the like.
_LATE_SECONDS = 0.3


class Stopwatch:
    def __init__(self) -> None:
        self.paused = 0.0
        self._pauses: list[tuple[float, float]] = []
        self._started = self._ticked = time.monotonic()
        self._worked = time.thread_time()

    @property
    def seconds(self) -> float:
        """As of the last `tick`, with which each `wait` ends."""
        return self._ticked - self._started - self.paused

    def paused_between(self, began: float, ended: float) -> float:
        """For how long another process was suspended with us, between its readings of the clock."""
        return sum(
            max(0.0, min(ended, end) - max(began, start))
            for start, end in self._pauses
            # It may be continued a little before us. If it ended long before, it never stopped.
            if ended > end - _LATE_SECONDS
        )

    def without_pauses(self, began: float, ended: float) -> float:
        """The seconds for which another process ran. A pause's start is known only to a tick."""
        seconds = ended - began
        return max(seconds - self.paused_between(began, ended), min(seconds, _TICK_SECONDS))

    def wait(self, descriptors: Iterable[int], seconds: float) -> list[int]:
        """Those that can be read. It may give up early, so call it in a loop."""
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        ready = poller.poll(max(0.0, min(seconds, _TICK_SECONDS)) * 1e3)
        self.tick()
        return [descriptor for descriptor, _ in ready]

    def tick(self) -> float:
        """Read the clock, and note any pause since the last reading."""
        now, worked = time.monotonic(), time.thread_time()
        if (idle := now - self._ticked - (worked - self._worked)) > _LATE_SECONDS:
            self.paused += idle
            self._pauses.append((now - idle, now))
        self._ticked, self._worked = now, worked
        return now
