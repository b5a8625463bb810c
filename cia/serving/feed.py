"""Serves numbered events to watchers.

A watcher asks for what follows the last event that it saw. So it misses none, and a stalled
watcher needs no buffer.
"""

from collections.abc import Iterator

from yielory.cia.storage.store import StoreReader
from yielory.protocol.messages import Feed, Follow

EVENTS_PER_FEED = 500
MAX_WAITING_WATCHERS = 1024


class Watchers:
    def __init__(self, store: StoreReader) -> None:
        self._store = store
        self._waiting: dict[bytes, tuple[int, float]] = {}  # peer -> its cursor and deadline

    def ask(self, peer: bytes, follow: Follow, now: float) -> None:
        latest = self._store.latest_event()
        if follow.after is None:
            cursor = max(0, latest - follow.history)
        else:
            cursor = min(follow.after, latest) if follow.store == self._store.identity else 0
        wait = follow.wait if len(self._waiting) < MAX_WAITING_WATCHERS else 0.0
        self._waiting[peer] = (cursor, now + wait)

    def due(self, now: float) -> Iterator[tuple[bytes, Feed]]:
        """The answers to watchers that have news, or have waited long enough."""
        if not self._waiting:
            return
        latest = self._store.latest_event()
        for peer, (cursor, deadline) in list(self._waiting.items()):
            if cursor < latest or now >= deadline:
                del self._waiting[peer]
                events = self._store.events(cursor, EVENTS_PER_FEED)
                yield peer, Feed(self._store.identity, tuple(events), cursor + len(events), latest)
