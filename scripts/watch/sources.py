"""Where a watcher gets its events and summaries: a running CIA, or the folder of one."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from yielory.cia.history.timeline import TimelinePoint
from yielory.cia.serving.feed import EVENTS_PER_FEED
from yielory.cia.state.task_record import TaskRecord
from yielory.cia.storage.store import StoreReader
from yielory.protocol.client import CIAClient
from yielory.protocol.errors import UnreachableError
from yielory.protocol.messages import Feed, Status, StatusQuery
from yielory.protocol.security import find_secret
from yielory.protocol.summary import Summary
from yielory.protocol.system.locks import is_locked
from yielory.scripts.watch.local_runs import LocalRun, latest_run, live_run

log = logging.getLogger(__name__)

T = TypeVar("T")

_TIMEOUT_SECONDS = 3.0
_LOCAL_TIMEOUT_SECONDS = 1.0
_WAIT_SECONDS = 0.25
# Fetching events in groups keeps a watcher cheap for a busy CIA.
_PAUSE_SECONDS = 0.05


class StoredSource:
    """A run's folder, read from its store."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def feeds(self, history: int, last: Feed | None = None) -> Iterator[Feed]:
        with StoreReader(self.folder) as store:
            latest = store.latest_event()
            cursor = max(0, latest - history)
            if last is not None:
                cursor = last.cursor if last.store == store.identity else 0
            while events := store.events(cursor, EVENTS_PER_FEED):
                cursor = events[-1].number
                yield Feed(store.identity, tuple(events), cursor, latest)

    def summaries(self, every: float) -> Iterator[Sequence[Summary]]:
        for task in self._tasks.values():
            task.update_ranking(time.time())
        yield [task.summary(time.time()) for task in self._tasks.values()]

    def timelines(self) -> Iterator[tuple[str, str, list[TimelinePoint]]]:
        """Each with the names of its task and island."""
        for name, task in self._tasks.items():
            for island, record in task.facts.islands.items():
                yield name, island, record.timeline.points()

    @cached_property
    def _tasks(self) -> dict[str, TaskRecord]:
        with StoreReader(self.folder) as store:
            return store.tasks()


class LiveSource:
    """A running CIA. After its first answer, it is followed through outages until `up` ends."""

    def __init__(self, address: str, secret_file: Path | None, run: LocalRun | None) -> None:
        self._address, self._secret_file, self._run = address, secret_file, run
        self._is_launched = self._launcher_is_alive()

    def feeds(self, history: int) -> Iterator[Feed]:
        last: Feed | None = None

        def ask(client: CIAClient) -> Feed:
            return client.follow(last, history, _WAIT_SECONDS if last else 0.0)

        for feed in self._answers(ask):
            if last and feed.store != last.store:
                log.warning("another run has taken this address; showing it from its start")
            last = feed
            yield feed
            if feed.cursor >= feed.latest:
                time.sleep(_PAUSE_SECONDS)
        yield from self._stored().feeds(history, last)

    def summaries(self, every: float) -> Iterator[Sequence[Summary]]:
        query = StatusQuery(fresh=False)
        for status in self._answers(lambda client: client.request(query, Status)):
            yield status.tasks
            time.sleep(every)
        yield from self._stored().summaries(every)

    def _answers(self, ask: Callable[[CIAClient], T]) -> Iterator[T]:
        """Call `ask` repeatedly, retrying through outages, until the launcher has ended."""
        client, heard_at, warned = self._connect(), None, False
        try:
            while not self._is_launched or self._launcher_is_alive():
                try:
                    answer = ask(client)
                except UnreachableError:
                    if heard_at is None and self._run is None:
                        raise
                    heard_at = heard_at or time.monotonic()
                    if not warned and time.monotonic() - heard_at > _TIMEOUT_SECONDS:
                        log.warning("the CIA at %s is silent; waiting for it", self._address)
                        warned = True
                    # Restarted on a free port, a local CIA is still known by its folder.
                    moved = self._run and live_run(folder=Path(self._run.folder))
                    if moved and moved != self._run:
                        client.close()
                        self._run, self._address = moved, moved.address
                        client = self._connect()
                    continue
                heard_at, warned = time.monotonic(), False
                yield answer
        finally:
            client.close()

    def _connect(self) -> CIAClient:
        run = self._run
        secret = find_secret(self._secret_file or (run.secret_file if run else None))
        timeout = _LOCAL_TIMEOUT_SECONDS if run else _TIMEOUT_SECONDS
        return CIAClient(self._address, secret, timeout)

    def _launcher_is_alive(self) -> bool:
        return self._run is not None and is_locked(Path(self._run.folder, "run.lock"))

    def _stored(self) -> StoredSource:
        assert self._run is not None
        return StoredSource(Path(self._run.folder))


Source = LiveSource | StoredSource


def find_source(folder: Path | None, address: str | None, secret_file: Path | None) -> Source:
    if run := live_run(address, folder):
        return LiveSource(run.address, secret_file, run)
    if address:
        return LiveSource(address, secret_file, None)
    if folder:
        return StoredSource(folder)
    # An `up` typed a moment ago may still be starting.
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while (run := latest_run()) is None and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
    if run is None:
        raise UnreachableError(
            "there is no run on this machine to watch; start one with `yielory up`, "
            "or name a CIA with --cia or a run by its folder"
        )
    if run.is_live:
        return LiveSource(run.address, secret_file, run)
    return StoredSource(Path(run.folder))
