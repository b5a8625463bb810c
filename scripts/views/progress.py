"""What a launcher shows while it runs: the CIA's log, with progress beneath it."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from yielory.protocol.messages import Event
from yielory.scripts.text import printable
from yielory.scripts.views.log import EventLog

_SLOW_SECONDS = 1.0
_PIPED_PROGRESS_SECONDS = 5.0


class ProgressDisplay:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._log = EventLog(console)
        self._bar: Progress | None = None
        self._total: int | None = None
        self._reported_at = 0.0

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def show(self, events: Sequence[Event]) -> None:
        self._log.show(events)

    @contextlib.contextmanager
    def if_slow(self, activity: str) -> Iterator[None]:
        """Name what is going on, once it has taken long enough to look like a hang."""
        timer = threading.Timer(_SLOW_SECONDS, self.say, [f"{activity}..."])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    @contextlib.contextmanager
    def running(self, total: int | None) -> Iterator[None]:
        self._total, self._reported_at = total, time.monotonic()
        with contextlib.ExitStack() as stack:
            if self._console.is_terminal:
                columns = ("episodes", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
                bar = Progress(
                    *columns, console=self._console, transient=True, refresh_per_second=4
                )
                self._bar = stack.enter_context(bar)
                bar.add_task("", total=total)
            stack.callback(self._log.close)
            yield

    def advance(self, done: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif time.monotonic() - self._reported_at > _PIPED_PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            self.say(f"Progress: {done:,}{f' of {self._total:,}' if self._total else ''} episodes")
