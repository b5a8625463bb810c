"""The CIA's events as a log that stays readable at any rate."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from yielory.cia.serving.event_text import VERBS, event_phrases, is_routine, recurring_reason
from yielory.protocol.limits import clip
from yielory.protocol.messages import Event, EventKind
from yielory.scripts.text import printable
from yielory.scripts.views.style import Palette

# The other kinds are rare, or bounded by the number of islands, and always get a line each.
_FREQUENT: frozenset[EventKind] = frozenset(
    ("switch", "prefers", "failure", "imported", "benched", "readmitted", "added", "removed")
)
_MAX_TEXT = 400
_MAX_SOURCE_WIDTH = 24
_VERB_WIDTH = max(map(len, VERBS.values()))
_STYLES: dict[EventKind, str] = {
    "joined": "green",
    "left": "dim",
    "lost": "bold red",
    "switch": "bold",
    "prefers": "bold cyan",
    "best": "bold green",
    "failure": "red",
    "benched": "yellow",
    "refused": "bold red",
    "warning": "bold yellow",
}


@dataclass(frozen=True)
class EventFilter:
    """Which events to show. An empty set lets everything through."""

    islands: frozenset[str] = frozenset()
    tasks: frozenset[str] = frozenset()
    kinds: frozenset[str] = frozenset()

    def matches(self, event: Event) -> bool:
        return (
            (not self.islands or event.island in self.islands)
            and (not self.tasks or event.task in self.tasks)
            and (not self.kinds or event.kind in self.kinds)
        )


class _Pace(NamedTuple):
    lines_per_second: float
    lines_at_once: float
    burst_seconds: float


_NEWS = _Pace(12.0, 40.0, 1.0)
_RECURRING = _Pace(0.1, 3.0, 10.0)


class _Flow(NamedTuple):
    """Events that are folded together."""

    task: str
    kind: EventKind
    recurring_reason: str

    @property
    def pace(self) -> _Pace:
        return _RECURRING if self.recurring_reason else _NEWS


@dataclass
class _TokenBucket:
    """Uses the events' own timestamps, so that a replay reads as the live log did."""

    pace: _Pace
    used: float = 0.0
    at: float = 0.0

    def take(self, now: float) -> bool:
        earned = max(0.0, now - self.at) * self.pace.lines_per_second
        wanted = max(0.0, self.used - earned) + 1
        self.used, self.at = min(wanted, self.pace.lines_at_once), now
        return wanted <= self.pace.lines_at_once


@dataclass
class _Burst:
    last: Event
    began: float
    first_seen: float = field(default_factory=time.monotonic)
    count: int = 0
    islands: set[str] = field(default_factory=set)


class EventLog:
    """Prints a line for each event. A flood of one kind becomes one line a second.

    Routine switches and trials are no news, so each sort gets one line in ten seconds.
    """

    def __init__(self, console: Console) -> None:
        self._console = console
        self._palette = Palette()
        self._buckets: dict[_Flow, _TokenBucket] = {}
        self._bursts: dict[_Flow, _Burst] = {}
        self._tasks: set[str] = set()
        self._source_width = 9
        self._lines: list[Text] = []

    def show(self, events: Iterable[Event]) -> None:
        """Call it often, even with no events: a burst's line is due soon after it began."""
        for event in events:
            self._take(event)
        for key, burst in list(self._bursts.items()):
            if time.monotonic() - burst.first_seen >= key.pace.burst_seconds:
                self._end_burst(key)
        self._print()

    def close(self) -> None:
        self._end_bursts()
        self._print()

    def _take(self, event: Event) -> None:
        if event.task:
            self._tasks.add(event.task)
        if event.kind not in _FREQUENT:
            self._end_bursts(recurring=event.kind == "left")
            self._add_line(event)
            return
        key = _Flow(event.task, event.kind, recurring_reason(event))
        pace = key.pace
        if key in self._bursts and abs(event.time - self._bursts[key].began) >= pace.burst_seconds:
            self._end_burst(key)
        allowed = self._buckets.setdefault(key, _TokenBucket(pace)).take(event.time)
        if key not in self._bursts:
            if allowed:
                self._add_line(event)
                return
            self._bursts[key] = _Burst(event, event.time)
        burst = self._bursts[key]
        burst.last = event
        burst.count += event.count
        burst.islands.add(event.island)

    def _end_bursts(self, recurring: bool = True) -> None:
        for key in sorted(self._bursts, key=lambda key: self._bursts[key].last.time):
            if recurring or not key.recurring_reason:
                self._end_burst(key)

    def _end_burst(self, key: _Flow) -> None:
        burst = self._bursts.pop(key)
        island = burst.last.island if len(burst.islands) == 1 else f"{len(burst.islands):,} islands"
        self._add_line(replace(burst.last, island=island, count=burst.count))

    def _add_line(self, event: Event) -> None:
        source = event.island or "CIA"
        if len(self._tasks) > 1 and event.task:
            source = f"{event.task}/{source}"
        source = printable(source)
        self._source_width = max(self._source_width, min(cell_len(source), _MAX_SOURCE_WIDTH))
        line = Text.assemble(
            (time.strftime("%H:%M:%S", time.localtime(event.time)), "dim"),
            f" {source}{' ' * (self._source_width - cell_len(source))} ",
            (
                VERBS[event.kind].ljust(_VERB_WIDTH),
                "dim" if is_routine(event) else _STYLES.get(event.kind, ""),
            ),
            " ",
        )
        for role, text in event_phrases(event):
            if role == "algorithm":
                line.append(self._palette.name(text))
            else:
                line.append(printable(clip(text, _MAX_TEXT)), "dim" if role == "detail" else "")
        self._lines.append(line)

    def _print(self) -> None:
        if self._lines:
            lines, self._lines = self._lines, []
            self._console.print(Text("\n").join(lines), soft_wrap=True)
