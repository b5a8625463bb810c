"""Opening the SQLite files in which islands and the CIA keep messages."""

import contextlib
import socket
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from yielory.protocol.errors import OtherHostError, StoreError
from yielory.protocol.system.locks import shared_lock

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class _Connection(sqlite3.Connection):
    host_lock: BinaryIO | None = None

    def close(self) -> None:
        super().close()
        if self.host_lock:
            self.host_lock.close()


@contextlib.contextmanager
def translated(path: Path | None) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file."""
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"cannot use {path or 'a temporary file'}: {error}") from error


def open_database(path: Path | None, version: int, schema: str | None) -> sqlite3.Connection:
    """A connection in autocommit mode. Without a schema it is read-only; without a path, private.

    A file of an earlier version is given this one; the owner of each table migrates it. The
    caller makes sure that no two processes create one file at once.
    """
    target = f"{path.resolve().as_uri()}?mode={'rwc' if schema else 'ro'}" if path else ""
    with translated(path):
        database = sqlite3.connect(
            target,
            timeout=30,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
            uri=True,
        )
        try:
            if path:
                database.host_lock = _lock_to_this_host(path, is_writer=bool(schema))
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > version or not (found or schema):
                raise StoreError(
                    f"{path} is in format {found}; this release of Yielory reads format {version}"
                )
            if schema:
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA journal_size_limit = 67108864")
            if schema and found < version:
                tables = "" if found else schema
                database.executescript(f"BEGIN; {tables}; PRAGMA user_version = {version}; COMMIT")
        except BaseException:
            database.close()
            raise
    return database


def _lock_to_this_host(path: Path, is_writer: bool) -> BinaryIO | None:
    """SQLite's write-ahead log needs shared memory, so two kernels would corrupt it.

    Containers on one machine have other host names but the same boot.
    """
    host, lock_file = socket.gethostname(), Path(f"{path}.host")
    if not is_writer and not lock_file.exists():
        return None
    kernel = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else host
    try:
        lock, _ = shared_lock(lock_file, f"{kernel} {host}".encode())
    except OSError as error:
        if is_writer:
            raise StoreError(f"cannot use {path}: {error.strerror}") from error
        return None  # a finished run may be in a read-only folder
    theirs, _, holder = lock.read().decode(errors="replace").partition(" ")
    if theirs != kernel:
        lock.close()
        raise OtherHostError(
            f"{path} is in use on the host {holder}, and SQLite cannot share a file between "
            "hosts; give each host an --out of its own, or reach a running CIA with --cia"
        )
    if not is_writer:  # a reader that stays must not keep a run from being resumed elsewhere
        lock.close()
    return lock
