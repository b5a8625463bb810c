"""The three ways to watch: a log, JSON Lines and a table."""

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence

import msgspec
from rich.console import Console
from rich.live import Live

from yielory.protocol.messages import Event
from yielory.scripts.views.log import EventFilter, EventLog
from yielory.scripts.views.table import StatusTable
from yielory.scripts.watch.sources import LiveSource, Source, StoredSource

_RECENT_EVENTS = 100
_ALL_EVENTS = 1 << 62
# How far back a filter looks to fill its history.
_SEARCHED_EVENTS = 100_000
_TABLE_SECONDS = 0.5
_PIPED_TABLE_SECONDS = 2.0
_PIPED_WIDTH = 160


def watch_json(source: Source, filters: EventFilter, history: int | None) -> None:
    for events in _events(source, filters, history):
        # ASCII only, so that no control character reaches a terminal.
        sys.stdout.writelines(f"{json.dumps(msgspec.structs.asdict(e))}\n" for e in events)
        sys.stdout.flush()


def watch_log(source: Source, filters: EventFilter, history: int | None) -> None:
    if history is None and isinstance(source, LiveSource):
        history = _RECENT_EVENTS
    with contextlib.closing(EventLog(Console())) as log:
        for events in _events(source, filters, history):
            log.show(events)


def watch_table(source: Source, filters: EventFilter) -> None:
    console = Console()
    table = StatusTable(filters, fit=console.is_terminal and isinstance(source, LiveSource))
    for timeline in source.timelines() if isinstance(source, StoredSource) else ():
        table.load_timeline(*timeline)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
        for summaries in source.summaries(_PIPED_TABLE_SECONDS):
            table.update(summaries)
            console.print(table)
        return
    with Live(console=console, auto_refresh=False) as display:
        for summaries in source.summaries(_TABLE_SECONDS):
            table.update(summaries)
            display.update(table, refresh=True)


def _events(source: Source, filters: EventFilter, history: int | None) -> Iterator[Sequence[Event]]:
    """The matching events: the last `history` (or all) of the existing ones, then each new one."""
    if history is None:
        feeds = source.feeds(_ALL_EVENTS)
    else:
        filtered = history and filters != EventFilter()
        feeds = source.feeds(min(max(history, _SEARCHED_EVENTS if filtered else 0), _ALL_EVENTS))
        past: list[Event] = []
        present = None
        for feed in feeds:
            present = feed.latest if present is None else present
            events = list(filter(filters.matches, feed.events))
            past += [event for event in events if event.number <= present]
            del past[: max(0, len(past) - history)]
            if feed.cursor >= present:
                yield past + [event for event in events if event.number > present]
                break
    for feed in feeds:
        yield list(filter(filters.matches, feed.events))
