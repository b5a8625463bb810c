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
        self._started = self._ticked = time.monotonic()
        self._worked = time.thread_time()

    @property
    def seconds(self) -> float:
        """As of the end of the last `wait`."""
        return self._ticked - self._started - self.paused

    def wait(self, descriptors: Iterable[int], seconds: float) -> list[int]:
        """Those that can be read. It may give up early, so call it in a loop."""
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        ready = poller.poll(max(0.0, min(seconds, _TICK_SECONDS)) * 1e3)
        now, worked = time.monotonic(), time.thread_time()
        if (idle := now - self._ticked - (worked - self._worked)) > _LATE_SECONDS:
            self.paused += idle
        self._ticked, self._worked = now, worked
        return [descriptor for descriptor, _ in ready]
