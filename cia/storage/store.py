"""The CIA's SQLite file: every request that changed its state, every event, and a checkpoint.

The log of requests is authoritative. The checkpoint only saves replaying all of it.
"""

import contextlib
import secrets
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec.structs import astuple

from yielory.cia.state.state import CIAState, SavedState
from yielory.cia.state.task_record import TaskRecord
from yielory.protocol.errors import InputError, ProtocolError, StoreError
from yielory.protocol.messages import REQUESTS, Batch, Event, Follow, Request
from yielory.protocol.system.database import open_database, translated
from yielory.protocol.system.locks import try_lock

STORE_NAME = "cia.sqlite"
FORMAT = 2

_SCHEMA = """
CREATE TABLE log (
    id INTEGER PRIMARY KEY, time REAL, kind TEXT, task TEXT, island TEXT, frame BLOB
);
CREATE TABLE events (
    number INTEGER PRIMARY KEY, time REAL, kind TEXT, task TEXT, island TEXT,
    algorithm TEXT, previous TEXT, text TEXT, episode INTEGER, count INTEGER
);
CREATE TABLE checkpoint (only INTEGER PRIMARY KEY, log_id INTEGER, state BLOB);
CREATE TABLE identity (name TEXT);
INSERT INTO identity VALUES ('{identity}')
"""


class LogEntry(NamedTuple):
    """One request in the log."""

    time: float
    kind: str
    task: str
    island: str
    frame: bytes


class StoredBatch(NamedTuple):
    task: str
    island: str
    batch: Batch


class StoreReader:
    """Reads a run's folder, whether or not its CIA is running."""

    def __init__(self, folder: Path, database: sqlite3.Connection | None = None) -> None:
        self.path = folder / STORE_NAME
        if database is None and not self.path.is_file():
            raise StoreError(f"{folder} holds no run: it has no {STORE_NAME}")
        self._database = database or open_database(self.path, FORMAT, None)
        [(identity,)] = self._query("SELECT name FROM identity")
        self.identity: str = identity

    def state(self) -> CIAState:
        state, after = CIAState(self.identity), 0
        for log_id, packed in self._query("SELECT log_id, state FROM checkpoint"):
            # A checkpoint that another release wrote is ignored.
            with contextlib.suppress(msgspec.DecodeError):
                saved = msgspec.msgpack.decode(packed, type=SavedState)
                state, after = CIAState.restore(self.identity, saved), log_id
        query = "SELECT time, frame FROM log WHERE id > ? ORDER BY id"
        for time, frame in self._query(query, after):
            request = self._decode(frame)
            assert not isinstance(request, Follow)
            state.handle(request, time, replaying=True)
        return state

    def tasks(self, name: str | None = None) -> dict[str, TaskRecord]:
        """All the run's tasks, or the one named."""
        tasks = self.state().tasks
        if name is not None and name not in tasks:
            raise InputError(f"there is no task {name!r}; this run has: {', '.join(tasks)}")
        return tasks if name is None else {name: tasks[name]}

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Inside this, every read sees the store at one moment, even while its CIA writes."""
        with translated(self.path), self._database:
            self._database.execute("BEGIN")
            yield

    def batches(self, task: str | None = None) -> Iterator[StoredBatch]:
        """In order of arrival."""
        query = """SELECT task, island, frame FROM log
            WHERE kind = 'Batch' AND task = coalesce(?, task) ORDER BY id"""
        for name, island, frame in self._query(query, task):
            batch = self._decode(frame)
            assert isinstance(batch, Batch)
            yield StoredBatch(name, island, batch)

    def events(self, after: int, limit: int) -> list[Event]:
        query = "SELECT * FROM events WHERE number > ? ORDER BY number LIMIT ?"
        return [Event(*row) for row in self._query(query, after, limit)]

    def task_events(self, task: str, after: int, kinds: Collection[str], last: int) -> list[Event]:
        """A task's and the CIA's own after a number: the `last` few, and all of `kinds`."""
        query = f"""SELECT * FROM events WHERE number > ? AND task IN (?, '')
            AND (kind IN ({", ".join("?" * len(kinds))}) OR number >= coalesce((
                SELECT number FROM events WHERE number > ?1 AND task = ?2
                ORDER BY number DESC LIMIT 1 OFFSET ?
            ), 0)) ORDER BY number"""
        return [Event(*row) for row in self._query(query, after, task, *kinds, last - 1)]

    def latest_event(self) -> int:
        [(number,)] = self._query("SELECT max(number) FROM events")
        return number or 0

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _query(self, query: str, *parameters: object) -> Iterator[Any]:
        with translated(self.path):
            # Not `yield from`, which would close the cursor after its database has been closed.
            for row in self._database.execute(query, parameters):  # noqa: UP028
                yield row

    def _decode(self, frame: bytes) -> Request:
        try:
            return REQUESTS.decode(frame)
        except ProtocolError as error:
            raise StoreError(f"{self.path} is damaged: {error}") from None


class Store(StoreReader):
    """The one writer of a folder's store."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        lock = try_lock(folder / "cia.lock", patience=0.3)
        if lock is None:
            raise StoreError(f"another CIA is using {folder}; stop it, or choose another --out")
        self._lock = lock
        schema = _SCHEMA.format(identity=secrets.token_hex(8))
        try:
            super().__init__(folder, open_database(folder / STORE_NAME, FORMAT, schema))
        except BaseException:
            lock.close()
            raise
        self._database.execute("PRAGMA synchronous = FULL")

    def commit(
        self, entries: Sequence[LogEntry], events: Sequence[Event], checkpoint: CIAState | None
    ) -> None:
        """All of it reaches the disk, or none of it."""
        database = self._database
        with translated(self.path), database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?)", entries)
            database.executemany(
                "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (astuple(event)[1:] for event in events),
            )
            if checkpoint is not None:
                database.execute(
                    "REPLACE INTO checkpoint VALUES (1, (SELECT coalesce(max(id), 0) FROM log), ?)",
                    (msgspec.msgpack.encode(checkpoint.save()),),
                )

    def close(self) -> None:
        # Leaves one plain file, which opens even in a read-only folder. Readers may prevent it.
        with contextlib.suppress(sqlite3.Error):
            self._database.execute("PRAGMA busy_timeout = 0")
            self._database.execute("PRAGMA journal_mode = DELETE")
        super().close()
        self._lock.close()
