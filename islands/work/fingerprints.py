"""Telling whether an input is the one that a result was computed from."""

# ruff: noqa: PTH116, PTH123 (pathlib is slow over 100,000 files)

import hashlib
import io
import os
import pickle
import re
import stat
from typing import Any

_SET_OPCODES = (pickle.EMPTY_SET, pickle.FROZENSET)


def serialize(item: Any) -> bytes:
    """Bytes to hash, which are the same in every process. They are never loaded."""
    try:
        data = pickle.dumps(item, protocol=5)
        if any(opcode in data for opcode in _SET_OPCODES):
            _SortingPickler(buffer := io.BytesIO(), protocol=5).dump(item)
            return buffer.getvalue()
        return data
    except Exception:
        return re.sub(r"0x[0-9a-f]+", "", ascii(item)).encode()


class _SortingPickler(pickle.Pickler):
    """A set's order changes from one process to the next."""

    def persistent_id(self, obj: Any) -> list[bytes] | None:
        return sorted(map(serialize, obj)) if type(obj) in (set, frozenset) else None


def fingerprint(path: str) -> str:
    """`size:mtime:ctime:digest`, or "" if this is not a file that can be read."""
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            return ""
        with open(path, "rb", buffering=0) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except (OSError, ValueError):
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{digest}"


def content_digest(fingerprint: str) -> str:
    return fingerprint.rpartition(":")[2]


def confirm(path: str, known: str) -> str | None:
    """The file's fingerprint now, or None if the file has changed or is gone.

    It is read only if nothing but its change time differs. That may be a `chmod` or a restored
    backup, or else an edit that kept the size and had its date put back.
    """
    size, modified, changed, digest = known.split(":")
    try:
        status = os.stat(path)
    except OSError:
        return None
    if (status.st_size, status.st_mtime_ns) != (int(size), int(modified)):
        return None
    if status.st_ctime_ns == int(changed):
        return known
    now = fingerprint(path) or known  # one that has lost its permissions has not changed
    return now if digest in ("", content_digest(now)) else None
