"""Handing an array to another process on this host, as a sealed memory file (Linux only).

The seals stop the file from changing or shrinking under its reader, and the system frees it with
its last user.
"""

import contextlib
import fcntl
import mmap
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from yielory.protocol.kernel_messages import SharedFile

_PREFIX = "yielory-array-"


def _seals() -> int:
    return fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE


@contextlib.contextmanager
def offer(content: memoryview) -> Iterator[SharedFile | None]:
    """A copy of `content` that can be mapped while the block lasts, if this system has them."""
    with contextlib.ExitStack() as stack:
        shared, name = None, secrets.token_hex(16)
        with contextlib.suppress(AttributeError, OSError):
            descriptor = os.memfd_create(_PREFIX + name, os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
            file = stack.enter_context(open(descriptor, "wb"))
            file.write(content)
            file.flush()
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _seals())
            shared = SharedFile(os.getpid(), descriptor, name)
        yield shared


def accept(shared: SharedFile, size: int) -> mmap.mmap | None:
    """Map the offered file, or return None. Nothing but such an offer is ever read."""
    link = Path(f"/proc/{shared.pid}/fd/{shared.descriptor}")
    expected = Path(f"/memfd:{_PREFIX}{shared.name} (deleted)")
    with contextlib.suppress(OSError, ValueError):
        if link.readlink() != expected:
            return None
        descriptor = os.open(link, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            # Checked again, since the link may have changed before it was opened.
            same = Path(f"/proc/self/fd/{descriptor}").readlink() == expected
            if same and fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & _seals() == _seals():
                return mmap.mmap(descriptor, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
        finally:
            os.close(descriptor)
    return None
