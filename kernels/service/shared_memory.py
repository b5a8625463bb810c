"""Handing an array to a process on the same Linux host, as a sealed memory file.

The seals matter: a mapped file that shrinks kills its reader, and kernels that write through raw
pointers must not see their input change. Without such files, arrays are sent in pieces.
"""

import contextlib
import fcntl
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

# Linux alone is not enough: a Python built against old headers, as conda-forge's is, lacks these.
IS_AVAILABLE = (
    hasattr(os, "memfd_create") and hasattr(fcntl, "F_ADD_SEALS") and hasattr(mmap, "MAP_POPULATE")
)
if IS_AVAILABLE:
    _SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE


@contextlib.contextmanager
def offer(key: str, data: memoryview) -> Iterator[tuple[int, int] | None]:
    """Yield the process id and descriptor of a sealed copy of `data`, or None if unsupported."""
    with contextlib.ExitStack() as stack:
        place = None
        if IS_AVAILABLE:
            with contextlib.suppress(OSError):  # a sandbox or a limit on file size may forbid it
                descriptor = os.memfd_create(
                    f"yielory-{key}", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING
                )
                stack.callback(os.close, descriptor)
                with os.fdopen(descriptor, "wb", closefd=False) as file:
                    file.write(data)
                fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _SEALS)
                place = os.getpid(), descriptor
        yield place


def accept(key: str, process: int, descriptor: int, size: int) -> mmap.mmap | None:
    """Map what was offered. None if it is out of reach: another host, container or user."""
    if not IS_AVAILABLE:
        return None
    path, name = f"/proc/{process}/fd/{descriptor}", f"/memfd:yielory-{key} (deleted)"
    try:
        # The key is random, so only a file made for this very upload has the name. It is checked
        # on a reference that opens nothing, since merely opening some files has effects.
        reference = os.open(path, os.O_PATH)
        try:
            pinned = Path(f"/proc/self/fd/{reference}")
            if str(pinned.readlink()) != name:
                return None
            with pinned.open("rb", buffering=0) as file:
                if fcntl.fcntl(file, fcntl.F_GET_SEALS) & _SEALS != _SEALS:
                    return None
                flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
                return mmap.mmap(file.fileno(), size, flags, mmap.PROT_READ)
        finally:
            os.close(reference)
    except (OSError, ValueError):
        return None
