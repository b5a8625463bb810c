"""The three ways to watch: a log, JSON Lines and a table."""

import json
import sys
from collections.abc import Iterator, Sequence

import msgspec
from rich.console import Console
from rich.live import Live as LiveDisplay

from yielory.protocol.messages import Event
from yielory.scripts.views.log import EventLog, Filters
from yielory.scripts.views.table import Overview
from yielory.scripts.watch.sources import Live, Recording, recent_first

_RECENT_EVENTS = 100
_ALL_EVENTS = 1 << 62
# How far back a filter looks to fill its history.
_SEARCHED_EVENTS = 100_000
_TABLE_SECONDS = 0.5
_PIPED_TABLE_SECONDS = 2.0
_PIPED_WIDTH = 160


def watch_json(source: Live | Recording, filters: Filters, history: int | None) -> None:
    for events in _events(source, filters, history):
        # ASCII only, so that no control character reaches a terminal.
        sys.stdout.writelines(f"{json.dumps(msgspec.structs.asdict(e))}\n" for e in events)
        sys.stdout.flush()


def watch_log(source: Live | Recording, filters: Filters, history: int | None) -> None:
    if history is None and isinstance(source, Live):
        history = _RECENT_EVENTS
    log = EventLog(Console())
    try:
        for events in _events(source, filters, history):
            log.show(events)
    finally:
        log.close()


def watch_table(source: Live | Recording, filters: Filters) -> None:
    console = Console()
    overview = Overview(filters, fit=console.is_terminal and isinstance(source, Live))
    for timeline in source.timelines() if isinstance(source, Recording) else ():
        overview.recall(*timeline)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
        for summaries in source.summaries(_PIPED_TABLE_SECONDS):
            overview.update(summaries)
            console.print(overview)
        return
    with LiveDisplay(console=console, auto_refresh=False) as display:
        for summaries in source.summaries(_TABLE_SECONDS):
            overview.update(summaries)
            display.update(overview, refresh=True)


def _events(
    source: Live | Recording, filters: Filters, history: int | None
) -> Iterator[Sequence[Event]]:
    if history is None:
        return (list(filter(filters.admit, feed.events)) for feed in source.feeds(_ALL_EVENTS))
    searched = history if filters == Filters() or not history else max(history, _SEARCHED_EVENTS)
    return recent_first(source.feeds(min(searched, _ALL_EVENTS)), filters.admit, history)
