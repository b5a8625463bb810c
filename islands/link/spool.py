"""An island's batches on disk, until the CIA has acknowledged them."""

import contextlib
import secrets
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yielory.protocol.messages import REQUESTS, Hello
from yielory.protocol.system import forking
from yielory.protocol.system.database import open_database, translated
from yielory.protocol.system.locks import locked, open_lock

FORMAT = 3
MAX_SPOOL_BYTES = 16 << 30
MAX_TEMPORARY_SPOOL_BYTES = 1 << 30
_SPARE_PAGES = 1024

_SCHEMA = """
CREATE TABLE streams (stream TEXT UNIQUE, island TEXT, hello BLOB);
CREATE TABLE batches (stream TEXT, number INTEGER, frame BLOB, UNIQUE (stream, number));
CREATE TABLE progress (island TEXT PRIMARY KEY, episodes INTEGER, exhausted INTEGER);
CREATE TABLE identity (name TEXT);
INSERT INTO identity VALUES ('{identity}')
"""


class UndeliveredStream(NamedTuple):
    """A stream that an earlier process did not finish delivering."""

    hello: Hello
    first: int
    last: int


class Progress(NamedTuple):
    episodes: int = 0
    exhausted: bool = False  # its stream of instances came to an end


class Spool:
    """Several islands may share one file. Without a path it is private and temporary."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._mutex = threading.RLock()
        _spools.add(self)
        # SQLite's own lock makes writers sleep for milliseconds; this one hands over at once.
        self._lock_file = open_lock(Path(f"{path}.lock")) if path else None
        with self._write_lock():
            schema = _SCHEMA.format(identity=secrets.token_hex(8))
            self._database = open_database(path, FORMAT, schema)
            # Survives any crash of the process. A power cut may undo the last moments.
            self._database.execute("PRAGMA synchronous = NORMAL")
            (page,) = self._database.execute("PRAGMA page_size").fetchone()
            most = MAX_SPOOL_BYTES if path else MAX_TEMPORARY_SPOOL_BYTES
            self._database.execute(f"PRAGMA max_page_count = {most // page}")
            self.identity: str = self._database.execute("SELECT name FROM identity").fetchone()[0]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._write_lock(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._mutex, translated(self.path):
            yield self._database

    def open_stream(self, hello: Hello) -> None:
        with self.transaction() as database:
            database.execute(
                "INSERT INTO streams VALUES (?, ?, ?)",
                (hello.stream, hello.island, REQUESTS.encode(hello)),
            )

    def put(
        self, hello: Hello, number: int, frame: bytes, episodes: int, results: Sequence[Any]
    ) -> None:
        with self.transaction() as database:
            database.execute("INSERT INTO batches VALUES (?, ?, ?)", (hello.stream, number, frame))
            database.execute(
                """INSERT INTO progress VALUES (?, ?, 0)
                ON CONFLICT (island) DO UPDATE SET episodes = episodes + excluded.episodes""",
                (hello.island, episodes),
            )
            self._store_results(database, results)

    def prepare_results(self, results: Sequence[Any]) -> None:
        """Call it before `put`, for as many results at once as there are."""

    def discard_results(self, results: Sequence[Any]) -> None:
        """Call it for results that will never be `put`."""

    def _store_results(self, database: sqlite3.Connection, results: Sequence[Any]) -> None:
        """Only a ledger keeps them."""

    def get(self, stream: str, number: int) -> bytes | None:
        query = "SELECT frame FROM batches WHERE stream = ? AND number = ?"
        with self.reading() as database:
            found = database.execute(query, (stream, number)).fetchone()
        return found[0] if found else None

    def discard(self, stream: str, through: int, close: bool = False) -> None:
        with self.transaction() as database:
            database.execute(
                "DELETE FROM batches WHERE stream = ? AND number <= ?", (stream, through)
            )
            if close:
                database.execute("DELETE FROM streams WHERE stream = ?", (stream,))
        if close:
            self._shrink()

    def _shrink(self) -> None:
        """Give back the room that a long outage took."""
        with self._write_lock():
            (free,) = self._database.execute("PRAGMA freelist_count").fetchone()
            (pages,) = self._database.execute("PRAGMA page_count").fetchone()
            if self.path and free > max(_SPARE_PAGES, 0.9 * pages):
                self._database.execute("VACUUM")

    def undelivered(self, island: str | None) -> list[UndeliveredStream]:
        """One island's, or everyone's, oldest first. Those islands must not be running."""
        query = """SELECT hello, coalesce(min(number), 1), coalesce(max(number), 0)
            FROM streams LEFT JOIN batches USING (stream)
            WHERE :island IS NULL OR island = :island GROUP BY stream ORDER BY streams.rowid"""
        with self.reading() as database:
            found = database.execute(query, {"island": island}).fetchall()
        undelivered = []
        for frame, first, last in found:
            hello = REQUESTS.decode(frame)
            assert isinstance(hello, Hello)
            undelivered.append(UndeliveredStream(hello, first, last))
        return undelivered

    def progress(self, island: str) -> Progress:
        query = "SELECT episodes, exhausted FROM progress WHERE island = ?"
        with self.reading() as database:
            return Progress(*database.execute(query, (island,)).fetchone() or ())

    def mark_exhausted(self, island: str) -> None:
        with self.transaction() as database:
            database.execute("UPDATE progress SET exhausted = 1 WHERE island = ?", (island,))

    def close(self) -> None:
        with self._mutex:
            self._database.close()
            if self._lock_file:
                self._lock_file.close()

    @contextlib.contextmanager
    def _write_lock(self) -> Iterator[None]:
        turn = locked(self._lock_file) if self._lock_file else contextlib.nullcontext()
        with self._mutex, translated(self.path), turn:
            yield


_spools: "weakref.WeakSet[Spool]" = weakref.WeakSet()


def _after_fork_in_child() -> None:
    while _spools:
        if lock_file := _spools.pop()._lock_file:
            lock_file.close()  # or the parent's lock could outlive the parent


# A thread caught inside SQLite would leave the library's own mutexes locked in the child.
forking.hold(forking.Rank.SPOOLS, lambda: [spool._mutex for spool in _spools])
forking.in_child(_after_fork_in_child)
