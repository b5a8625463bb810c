"""Locks on files, which the system releases when their holder dies."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def open_lock(path: Path) -> BinaryIO:
    # NFS grants a shared lock only to a reader, and an exclusive one only to a writer.
    return path.open("a+b", buffering=0)


@contextlib.contextmanager
def locked(file: BinaryIO) -> Iterator[None]:
    """Waits for the lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def try_lock(path: Path, patience: float = 0.0) -> BinaryIO | None:
    """An open file that holds the lock until it is closed, or None if another holds it.

    `is_locked` holds a lock for an instant; a little patience outlasts that.
    """
    deadline = time.monotonic() + patience
    file = open_lock(path)
    while not _acquire(file, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            file.close()
            return None
        time.sleep(0.01)
    return file


def shared_lock(path: Path, label: bytes = b"") -> tuple[BinaryIO, bool]:
    """A lock that many may hold, and whether we are the first. The first writes its `label`."""
    file = open_lock(path)
    is_first = _acquire(file, fcntl.LOCK_EX)
    file.seek(0)
    if is_first and file.read() != label:
        file.truncate(0)
        file.write(label)
    fcntl.flock(file, fcntl.LOCK_SH)
    file.seek(0)
    return file, is_first


def is_locked(path: Path) -> bool:
    """Whether someone holds it exclusively."""
    try:
        with path.open("rb") as file:
            return not _acquire(file, fcntl.LOCK_SH)
    except OSError:
        return False


def _acquire(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
