"""Reading a file that may be compressed. Its first bytes tell how, whatever its name."""

import contextlib
import functools
import os
import re
import stat
import sys
from collections.abc import Generator
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from yielory.protocol.system.files import cannot_write

HEAD_BYTES = 1 << 15  # twice that takes 2 ms to get out of xz
SUFFIX = re.compile(r"(?<=[^/])\.(gz|xz|bz2|zst)$", re.IGNORECASE)
_BLOCK_BYTES = 1 << 20
_MODULES = {
    rb"\x1f\x8b\x08": "gzip",
    rb"\xfd7zXZ\x00": "lzma",
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": "bz2",
    # The second is a skippable frame, with which pzstd starts.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": (
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    ),
}


class UnreadableError(Exception):
    """A file that cannot be opened, or whose compression is damaged."""


def head(path: str) -> bytes:
    """The start of its decompressed content; nothing if it cannot be read."""
    with contextlib.suppress(OSError, ValueError, UnreadableError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
            return _head(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    return b""


@functools.lru_cache(1)  # the features and every attempt ask for the same one
def _head(path: str, _version: object) -> bytes:
    with contextlib.closing(_blocks(path, HEAD_BYTES)) as blocks:
        return next(blocks, b"")


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return _module(file) is not None


def decompress(source: Path, target: Path) -> None:
    try:
        with target.open("wb") as file:
            file.writelines(_blocks(source, _BLOCK_BYTES))
    except OSError as error:
        raise cannot_write(target, error) from error


def _module(file: BinaryIO) -> str | None:
    start = os.pread(file.fileno(), 10, 0)
    return next((name for magic, name in _MODULES.items() if re.match(magic, start)), None)


def _blocks(path: str | Path, size: int) -> Generator[bytes, None, None]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            module = _module(file)
            with import_module(module).open(file) if module else file as content:
                yield from iter(functools.partial(content.read, size), b"")
    except Exception as error:  # each library has errors of its own
        raise UnreadableError(f"the file cannot be decompressed: {error}") from error
