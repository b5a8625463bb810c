"""Shares a fixed set of instances among the islands of one folder, and keeps their results.

This goes through the folder and not the CIA, so that the work goes on while the CIA is away.
An instance is claimed before it is solved; storing its result releases the claim. The ledger is
also the islands' spool, so that one transaction stores a result and the batch that reports it.
"""

import json
import os
import sqlite3
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from yielory.islands.link.spool import Spool
from yielory.islands.work import answers, order
from yielory.islands.work.instances import UNSTABLE_LIST, WHOLE, FixedSet, Instance, Shard
from yielory.islands.work.reconcile import Reconciler
from yielory.islands.work.result import Result
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.errors import InputError
from yielory.protocol.system.locks import shared_lock

# How many finished instances one transaction skips, so that other islands get their turn.
_LOOKAHEAD = 512

_TABLES = (
    """CREATE TABLE IF NOT EXISTS results (
        instance TEXT PRIMARY KEY, version TEXT, position INTEGER, solved INTEGER, algorithm TEXT,
        seconds REAL, cost REAL, attempts INTEGER, island TEXT, answer TEXT, answer_file TEXT,
        failures TEXT
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS claims (
        instance TEXT PRIMARY KEY, position INTEGER, island TEXT
    ) WITHOUT ROWID""",
    # What format 2 adds. A new ledger is made the same way, so the migration cannot go untested.
    "DROP TABLE IF EXISTS deals",
    "CREATE TABLE cursors (list TEXT, shard TEXT, next INTEGER, PRIMARY KEY (list, shard))",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value)",
    "ALTER TABLE results ADD COLUMN answer_size INTEGER",
    "ALTER TABLE results ADD COLUMN fingerprint TEXT DEFAULT ''",
    """UPDATE results SET fingerprint = version || ':'
        WHERE version GLOB '[0-9]*:[0-9]*:[0-9]*' AND version NOT GLOB '*[^0-9:]*'
        AND version NOT GLOB '*:*:*:*'""",
    # A run that was split by position must go on that way, or its shards would leave gaps.
    "INSERT INTO settings SELECT 'shard by name', NOT EXISTS (SELECT * FROM results)",
)
_FORMAT_3 = (
    "ALTER TABLE results ADD COLUMN cpu_seconds REAL",
    "ALTER TABLE results ADD COLUMN peak_memory INTEGER",
    "ALTER TABLE results ADD COLUMN exit_status INTEGER",
    "ALTER TABLE results ADD COLUMN verdict TEXT DEFAULT ''",
    "ALTER TABLE results ADD COLUMN attempt_records TEXT DEFAULT '[]'",
    "CREATE TABLE samples (list TEXT, shard TEXT, places TEXT, PRIMARY KEY (list, shard))",
)
# Each by a table that it creates.
_MIGRATIONS = {"settings": _TABLES, "samples": _FORMAT_3}
_STORE = f"INTO results VALUES ({', '.join('?' * len(Result._fields))})"


class Ledger(Spool):
    def __init__(self, folder: RunFolder, instances: FixedSet, shard: Shard = WHOLE) -> None:
        super().__init__(folder.ledger)
        self.instances, self._folder, self._shard = instances, folder, repr(shard)
        with self.transaction() as database:
            for table, statements in _MIGRATIONS.items():
                if not database.execute(f"PRAGMA table_info({table})").fetchall():
                    for statement in statements:
                        database.execute(statement)
            self._in_use, self.is_alone = shared_lock(folder.path / "islands" / "dealing.lock")
            if self.is_alone:  # go through the whole set again
                for table in ("cursors", "samples", "claims"):
                    database.execute(f"DELETE FROM {table}")
            by_name = _settings(database)["shard by name"]
        self.positions = self._order = instances.shard(shard, by_name)

    def join(self, island: str) -> bool:
        """Call it before claiming. True for the first to bring this list, which checks the results.

        Lists of named instances may differ: each has a cursor of its own, and claims go by name.
        """
        instances = self.instances
        digest = instances.digest
        with self.transaction() as database:
            others = {name for (name,) in database.execute("SELECT list FROM cursors")}
            if instances.is_positional and others - {digest}:
                raise InputError(UNSTABLE_LIST)
            origin = self._origin(database)
            if others and origin != instances.directory and instances.has_relative_paths:
                raise InputError(
                    f"islands that were started in {origin} are using {self._folder.path}, and "
                    "the task's file names mean other files here; choose another --out"
                )
            outdated = [] if digest in others else self._reconcile(database, origin)
            cursor = (digest, self._shard)
            database.execute("INSERT OR IGNORE INTO cursors VALUES (?, ?, 0)", cursor)
            self._order = self._agree_on_order(database, cursor)
            # What this island held before it was killed is now free for anyone.
            database.execute("UPDATE claims SET island = '' WHERE island = ?", (island,))
        self.discard_results(outdated)
        return digest not in others

    def claim(self, island: str, most: int) -> list[Instance]:
        """Up to `most` instances; none if all are finished or claimed by living islands."""
        key = (self.instances.digest, self._shard)
        while True:
            with self.transaction() as database:
                query = "SELECT next FROM cursors WHERE list = ? AND shard = ?"
                (cursor,) = database.execute(query, key).fetchone()
                if cursor >= len(self.positions):
                    return self._take_over(database, island, most)
                claimed: list[Instance] = []
                for position in self._order[cursor : cursor + most + _LOOKAHEAD]:
                    cursor += 1
                    if database.execute(
                        """INSERT OR IGNORE INTO claims SELECT :name, :at, :island
                        WHERE NOT EXISTS (SELECT * FROM results WHERE instance = :name)""",
                        {"name": self.instances.name(position), "at": position, "island": island},
                    ).rowcount:
                        claimed.append(self.instances[position])
                        if len(claimed) == most:
                            break
                update = "UPDATE cursors SET next = ? WHERE list = ? AND shard = ?"
                database.execute(update, (cursor, *key))
            if claimed:
                return claimed

    def prepare_results(self, results: Sequence[Result]) -> None:
        answers.sync(self._folder, results)

    def discard_results(self, results: Sequence[Result]) -> None:
        for result in results:
            answers.delete(self._folder, result)

    def forget_unsolved(self) -> None:
        with self.transaction() as database:
            database.execute("DELETE FROM results WHERE NOT solved")

    def forget_batches(self) -> None:
        """Those that the CIA has not got. Their results stay."""
        with self.transaction() as database:
            database.execute("DELETE FROM batches")
            database.execute("DELETE FROM streams")

    def results(self) -> Generator[Result, None, None]:
        """All that the folder holds, including those of instances that are no longer in the set."""
        with self.reading() as database:
            yield from map(
                Result._make, database.execute("SELECT * FROM results ORDER BY position")
            )

    def outcomes(self) -> Iterator[tuple[str, bool | None]]:
        """Each instance of the shard, and whether it was solved; None if it is still to do."""
        query = "SELECT solved FROM results WHERE instance = ?"
        with self.reading() as database:
            for name in map(self.instances.name, self.positions):
                found = database.execute(query, (name,)).fetchone()
                yield name, found and bool(found[0])

    def finished(self) -> int:
        """How many instances of the shard this pass has got through."""
        query = """SELECT coalesce(max(next), 0) - (SELECT count(*) FROM claims)
            FROM cursors WHERE shard = ?"""
        with self.reading() as database:
            return max(0, int(database.execute(query, (self._shard,)).fetchone()[0]))

    def has_work_left(self) -> bool:
        return self.finished() < len(self.positions)

    def close(self) -> None:
        self._in_use.close()
        super().close()

    def _store_results(self, database: sqlite3.Connection, results: Sequence[Result]) -> None:
        database.executemany(f"REPLACE {_STORE}", results)
        names = [(result.instance,) for result in results]
        database.executemany("DELETE FROM claims WHERE instance = ?", names)

    def _agree_on_order(self, database: sqlite3.Connection, key: tuple[str, str]) -> Sequence[int]:
        """It is stored, since it depends on sizes, which may change before another island joins."""
        query = "SELECT places FROM samples WHERE list = ? AND shard = ?"
        if not (found := database.execute(query, key).fetchone()):
            found = (json.dumps(order.first_places(self.instances, self.positions)),)
            database.execute("INSERT INTO samples VALUES (?, ?, ?)", (*key, *found))
        return order.starting_with(json.loads(found[0]), self.positions)

    def _origin(self, database: sqlite3.Connection) -> str | None:
        """Where the stored names of files start. It moves along with the run's folder."""
        settings = _settings(database)
        if "directory" not in settings or settings["relative directory"] == self._relative():
            return self.instances.directory
        return os.fsdecode(settings["directory"])

    def _relative(self) -> bytes:
        directory = self.instances.directory or "/"
        return os.fsencode(os.path.relpath(directory, self._folder.path.resolve()))

    def _reconcile(self, database: sqlite3.Connection, origin: str | None) -> list[Result]:
        """Rename results whose instances have new names. Drop and return those out of date."""
        self.instances.check_names()
        reconciler = Reconciler(self._folder, self.instances, origin)
        changed = []
        for result in map(Result._make, database.execute("SELECT * FROM results")):
            if (first := next(reconciler.candidates(result), None)) != result:
                changed.append((result, first))
        # All of them first, since one may take the name that another gives up.
        names = [(result.instance,) for result, _ in changed]
        database.executemany("DELETE FROM results WHERE instance = ?", names)

        def insert(result: Result) -> bool:
            return database.execute(f"INSERT OR IGNORE {_STORE}", result).rowcount > 0

        outdated = [
            result
            for result, first in changed
            if not (first and (insert(first) or any(map(insert, reconciler.candidates(result)))))
        ]
        if directory := self.instances.directory:
            database.executemany(
                "REPLACE INTO settings VALUES (?, ?)",
                [("directory", os.fsencode(directory)), ("relative directory", self._relative())],
            )
        return outdated

    def _take_over(self, database: sqlite3.Connection, island: str, most: int) -> list[Instance]:
        claimed: list[Instance] = []
        mine = self.positions if isinstance(self.positions, range) else set(self.positions)
        query = "SELECT * FROM claims WHERE island != ?"
        for name, hint, holder in database.execute(query, (island,)).fetchall():
            position = None if self._folder.is_running(holder) else self.instances.find(name, hint)
            if position is not None and position in mine and len(claimed) < most:
                database.execute("REPLACE INTO claims VALUES (?, ?, ?)", (name, position, island))
                claimed.append(self.instances[position])
        return claimed


def _settings(database: sqlite3.Connection) -> dict[str, Any]:
    return dict(database.execute("SELECT * FROM settings"))
