"""Opening the SQLite files in which islands and the CIA keep messages."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from yielory.protocol.errors import StoreError


@contextlib.contextmanager
def translated(path: Path | None) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file."""
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"cannot use {path or 'a temporary file'}: {error}") from error


def open_database(path: Path | None, version: int, schema: str | None) -> sqlite3.Connection:
    """A connection in autocommit mode. Without a schema it is read-only; without a path, private.

    The caller makes sure that no two processes create one file at once.
    """
    target = f"{path.resolve().as_uri()}?mode={'rwc' if schema else 'ro'}" if path else ""
    with translated(path):
        database = sqlite3.connect(
            target, timeout=30, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found != version and (found or not schema):
                raise StoreError(
                    f"{path} is in format {found}; this release of Yielory reads format {version}"
                )
            if schema:
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA journal_size_limit = 67108864")
            if not found:
                database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
        except BaseException:
            database.close()
            raise
    return database
