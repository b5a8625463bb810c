"""Locks on files, which the system releases when their holder dies."""

import fcntl
import time
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path, patience: float = 0.0) -> BinaryIO | None:
    """An open file that holds the lock until it is closed, or None if another holds it.

    `is_locked` holds a lock for an instant; a little patience outlasts that.
    """
    deadline = time.monotonic() + patience
    file = path.open("ab")
    while not _acquire(file, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            file.close()
            return None
        time.sleep(0.01)
    return file


def is_locked(path: Path) -> bool:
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
