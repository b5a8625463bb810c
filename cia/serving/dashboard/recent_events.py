"""The events that a page lists. No island or kind can crowd the others out."""

from collections import Counter
from collections.abc import Iterable

from yielory.cia.serving.event_text import recurring_reason
from yielory.cia.storage.store import StoreReader
from yielory.protocol.messages import Event

KEPT_EVENTS = 2_000
_SEARCHED_EVENTS = 10_000
# These are found however long ago they were.
_RARE_KINDS = ("joined", "left", "lost", "prefers", "best", "retired", "refused", "warning")
_RECURRING_PER_ISLAND = 2  # of each sort


class RecentEvents:
    """One task's. Each update reads only what the store has gained."""

    def __init__(self, task: str) -> None:
        self._task, self._cursor = task, 0
        self._kept: list[Event] = []

    def update(self, store: StoreReader) -> None:
        if new := store.task_events(self._task, self._cursor, _RARE_KINDS, _SEARCHED_EVENTS):
            self._cursor = new[-1].number
            self._kept = _fair_share([*reversed(new), *self._kept], KEPT_EVENTS)

    def select(self, limit: int, island: str = "") -> list[Event]:
        """The newest first."""
        return _fair_share((e for e in self._kept if island in ("", e.island)), limit)


def _fair_share(newest_first: Iterable[Event], limit: int) -> list[Event]:
    """The latest of all, and then the latest of each kind from each island."""
    seen: Counter[tuple[str, str, str]] = Counter()
    ranked: list[tuple[int, int, Event]] = []
    for event in newest_first:
        sort = recurring_reason(event)
        seen[group := (event.island, event.kind, sort)] += 1
        if not sort or seen[group] <= _RECURRING_PER_ISLAND:
            is_urgent = len(ranked) < limit // 2 or (event.kind == "lost" and seen[group] == 1)
            ranked.append((0 if is_urgent else seen[group], len(ranked), event))
    return [event for _, _, event in sorted(sorted(ranked)[:limit], key=lambda entry: entry[1])]
