"""What a selector has learned, kept in a file across runs."""

import hashlib
import itertools
import logging
import math
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgpack
import msgspec
import numpy as np

from yielory.islands.policies import Policy
from yielory.islands.selector.chooser import Chooser
from yielory.protocol.errors import StoreError
from yielory.protocol.system.files import atomic_write
from yielory.protocol.system.locks import try_lock

log = logging.getLogger(__name__)

FORMAT = 2
UNCHECKED_FORMAT = 1  # no checksum, and nothing after `knowledge`
SAVE_SECONDS = 10.0
NAME_IN_FOLDER = "state"  # if the path is a folder's
_DIGEST_BYTES = 32


class SavedSelector(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    yielory_state: int  # the format
    policy: str
    feature_names: tuple[str, ...]
    knowledge: Mapping[str, Any]
    # The rest let the file be read without the program that wrote it. A selector has its own.
    algorithms: tuple[str, ...] | None = None  # the repertoire, then those that it may import
    parameters: tuple[str, ...] | None = None  # None unless features were read from arguments
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    handover: bool = True
    cost_is_time: bool = True


def pack(chooser: Chooser) -> bytes:
    policy, columns = chooser.policy, chooser.columns
    saved = SavedSelector(
        FORMAT,
        policy.name,
        columns.names,
        policy.save(),
        algorithms=(*chooser.repertoire.held, *chooser.repertoire.importable),
        parameters=columns.parameters,
        timeout=chooser.timeout,
        handover=bool(chooser.handover),
        cost_is_time=policy.setting.cost_is_time,
    )
    # The checksum is the map's last value, and covers every byte before it.
    fields = {**msgspec.structs.asdict(saved), "checksum": bytes(_DIGEST_BYTES)}
    body: bytes = msgpack.packb(fields)[:-_DIGEST_BYTES]
    return body + hashlib.sha256(body).digest()


def restore(chooser: Chooser, packed: bytes, origin: object) -> None:
    saved, policy = unpack(packed, origin), chooser.policy
    if saved.policy != policy.name:
        raise StoreError(
            f"{origin} holds what the {saved.policy} policy learned, which the "
            f"{policy.name} policy cannot use; give it a state file of its own"
        )
    chooser.columns.names = saved.feature_names
    if chooser.may_read_arguments:
        chooser.columns.parameters = saved.parameters
    restore_policy(policy, saved, origin)


def restore_policy(policy: Policy, saved: SavedSelector, origin: object) -> None:
    if saved.yielory_state != UNCHECKED_FORMAT:
        return policy.restore(saved.knowledge)
    try:  # without a checksum, damage shows only in use
        with np.errstate(over="raise", invalid="raise"):
            policy.restore(saved.knowledge)
            policy.explain([math.nan] * len(saved.feature_names))
    except Exception as error:
        raise damaged(origin) from error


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


def locate(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser().resolve()
    return path / NAME_IN_FOLDER if path.is_dir() else path


def read(chooser: Chooser, path: Path) -> bool:
    """False if nothing is stored."""
    try:
        packed = path.read_bytes()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise StoreError(f"cannot read state from {path}: {error.strerror}") from None
    restore(chooser, packed, path)
    return True


class StateFile:
    """One selector's own file. While `state` is in use, copies take `state.1` and so on."""

    def __init__(self, path: str | os.PathLike[str], chooser: Chooser) -> None:
        self._chooser = chooser
        self._saved: bytes | None = None  # what was last written; None while saving is off
        self._saving, self._stopping = threading.Lock(), threading.Event()
        self._first = locate(path)
        try:
            self._first.parent.mkdir(parents=True, exist_ok=True)
            for slot in itertools.count():
                self.path = Path(f"{self._first}.{slot}") if slot else self._first
                if lock := try_lock(Path(f"{self.path}.lock")):
                    self._lock = lock
                    break
        except OSError as error:
            raise StoreError(f"cannot keep state at {path}: {error.strerror}") from None

    def load(self, inherit: bool) -> bool:
        """False if nothing is stored. A new slot may inherit the first one's state."""
        return any(read(self._chooser, path) for path in (self.path, self._first)[: 1 + inherit])

    def start_saving(self) -> None:
        """Only once the file has been read: one that was refused must not be overwritten."""
        self._saved = b""
        threading.Thread(target=self._save_regularly, name="yielory-state", daemon=True).start()

    def stop_saving(self) -> None:
        """After one last save."""
        self._stopping.set()
        with self._saving:
            try:
                self._save()
            finally:
                self._saved = None

    def release(self) -> None:
        self._lock.close()

    def _save_regularly(self) -> None:
        while not self._stopping.wait(SAVE_SECONDS):
            try:
                with self._saving:
                    self._save()
            except StoreError as error:
                log.error("%s", error)

    def _save(self) -> None:
        with self._chooser.lock:
            if self._saved is None or (packed := pack(self._chooser)) == self._saved:
                return
        try:
            with atomic_write(self.path) as file:
                file.write(packed)
        except OSError as error:
            raise StoreError(f"cannot save state to {self.path}: {error.strerror}") from None
        self._saved = packed
