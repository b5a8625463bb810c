"""Writing files so that neither a crash nor a power cut leaves half of one."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from yielory.protocol.errors import StoreError

_SPARE_BYTES = 4 << 20


@contextlib.contextmanager
def atomic_write(path: Path, mode: str = "wb", permissions: int = 0o666) -> Iterator[IO[Any]]:
    """A file that replaces `path` when the block ends. Until then readers see the old one."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.new")
    text = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions)
        with os.fdopen(descriptor, mode, **text) as file:  # type: ignore[call-overload]
            yield file
            file.flush()
            os.fsync(descriptor)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync(path.parent)


def sync(*paths: Path) -> None:
    """Wait until files' contents, and folders' lists of names, are on the disk."""
    if len(paths) > 1 and hasattr(os, "posix_fadvise"):
        for descriptor in _opened(paths):
            # This starts the writing, so that one commit of the journal serves them all.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    for descriptor in _opened(paths):
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
                raise


def _opened(paths: tuple[Path, ...]) -> Iterator[int]:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def require_space(folder: Path | str) -> None:
    """Raises if the disk is full, or the user's quota on it."""
    disk = os.statvfs(folder)
    probe = Path(folder, f".probe-{os.getpid()}")
    try:
        # Large writes fail a little before small ones do.
        if disk.f_bavail < min(disk.f_blocks // 100, _SPARE_BYTES // disk.f_frsize):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        probe.write_bytes(bytes(4096))
    except OSError as error:
        raise cannot_write(folder, error) from None
    finally:
        probe.unlink(missing_ok=True)


def cannot_write(path: Path | str, error: OSError) -> StoreError:
    return StoreError(
        f"cannot write to {path}: {error.strerror or error}. "
        "The finished results are kept; run this again to go on"
    )
