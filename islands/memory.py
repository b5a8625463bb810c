"""What a selector has learned, kept in a file across runs."""

import itertools
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgpack
import msgspec

from yielory.protocol.errors import StoreError
from yielory.protocol.locks import try_lock

log = logging.getLogger(__name__)

FORMAT = 1


class Learned(msgspec.Struct, frozen=True):
    yielory_state: int  # the format
    policy: str
    feature_names: tuple[str, ...]
    knowledge: Mapping[str, Any]


def pack(learned: Learned) -> bytes:
    packed: bytes = msgpack.packb(msgspec.structs.asdict(learned))
    return packed


def unpack(packed: bytes, origin: object) -> Learned:
    try:
        fields = msgpack.unpackb(packed)
        if (found := fields["yielory_state"]) != FORMAT:
            raise StoreError(f"{origin} is in format {found}; this release reads format {FORMAT}")
        return msgspec.convert(fields, Learned)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException, msgspec.ValidationError):
        raise StoreError(
            f"{origin} is damaged or is not a Yielory state; move it away to start afresh"
        ) from None


class Memory:
    """One selector's own file. While `state` is in use, copies take `state.1` and so on."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._first = Path(path).expanduser().resolve()
        if self._first.is_dir():
            self._first /= "state"
        try:
            self._first.parent.mkdir(parents=True, exist_ok=True)
            for slot in itertools.count():
                self.path = Path(f"{self._first}.{slot}") if slot else self._first
                if lock := try_lock(Path(f"{self.path}.lock")):
                    self._lock = lock
                    break
        except OSError as error:
            raise StoreError(f"cannot keep state at {path}: {error.strerror}") from None

    def load(self, inherit: bool) -> Learned | None:
        """This slot's own state. A new slot may inherit the first one's."""
        for path in (self.path, self._first)[: 1 + inherit]:
            if path.exists() and (packed := path.read_bytes()):
                return unpack(packed, path)
        return None

    def save(self, packed: bytes) -> None:
        draft = Path(f"{self.path}.new")
        try:
            with draft.open("wb") as file:
                file.write(packed)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except OSError as error:
            raise StoreError(f"cannot save state to {self.path}: {error.strerror}") from None

    def close(self) -> None:
        self._lock.close()
