"""What a selector has learned, kept in a file across runs."""

import hashlib
import itertools
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgpack
import msgspec

from yielory.protocol.errors import StoreError
from yielory.protocol.system.files import atomic_write
from yielory.protocol.system.locks import try_lock

log = logging.getLogger(__name__)

FORMAT = 2
UNCHECKED_FORMAT = 1  # the same without the checksum
_DIGEST_BYTES = 32


class SavedSelector(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    yielory_state: int  # the format
    policy: str
    feature_names: tuple[str, ...]
    knowledge: Mapping[str, Any]


def pack(learned: SavedSelector) -> bytes:
    # The checksum is the map's last value, and covers every byte before it.
    fields = {**msgspec.structs.asdict(learned), "checksum": bytes(_DIGEST_BYTES)}
    body: bytes = msgpack.packb(fields)[:-_DIGEST_BYTES]
    return body + hashlib.sha256(body).digest()


def unpack(packed: bytes, origin: object) -> SavedSelector:
    try:
        fields = msgpack.unpackb(packed)
        found = fields["yielory_state"]
        if found != UNCHECKED_FORMAT:
            if fields.pop("checksum") != hashlib.sha256(packed[:-_DIGEST_BYTES]).digest():
                raise damaged(origin)
            if found != FORMAT:
                raise StoreError(
                    f"{origin} is in format {found}; this release reads formats up to {FORMAT}"
                )
        return msgspec.convert(fields, SavedSelector)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException, msgspec.ValidationError):
        raise damaged(origin) from None


def damaged(origin: object) -> StoreError:
    return StoreError(
        f"{origin} is damaged or is not a Yielory state; move it away to start afresh"
    )


class StateFile:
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

    def load(self, inherit: bool) -> tuple[bytes, Path] | None:
        """This slot's own state, and its file. A new slot may inherit the first one's."""
        for path in (self.path, self._first)[: 1 + inherit]:
            try:
                return path.read_bytes(), path
            except FileNotFoundError:
                continue
            except OSError as error:
                raise StoreError(f"cannot read state from {path}: {error.strerror}") from None
        return None

    def save(self, packed: bytes) -> None:
        try:
            with atomic_write(self.path) as file:
                file.write(packed)
        except OSError as error:
            raise StoreError(f"cannot save state to {self.path}: {error.strerror}") from None

    def close(self) -> None:
        self._lock.close()
