"""The folder that holds a run: which task it belongs to, and where each part lives."""

import hashlib
import itertools
import re
import secrets
import time
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from yielory.islands.link.sender import deliver_leftovers
from yielory.islands.tasks.files import MANIFEST, MANIFEST_LOCK, PORTFOLIO
from yielory.protocol.errors import InputError, StoreError
from yielory.protocol.messages import TaskInfo
from yielory.protocol.security import Secret
from yielory.protocol.system.files import atomic_write, cannot_write
from yielory.protocol.system.locks import is_locked, locked, open_lock, try_lock

FORMAT = 1
ANSWERS = "answers"
RESULTS = "results.csv"
ATTEMPTS = "attempts.csv"
SUMMARY = "summary.json"
SECRET = "secret"


class DamagedManifestError(StoreError):
    pass


class Manifest(msgspec.Struct, frozen=True):
    yielory_run: int  # the format
    task: TaskInfo
    seed: int


def file_name(text: str, length: int = 60) -> str:
    """Something readable from any text that is safe as one part of a path."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text)[-length:].lstrip(".-") or "_"


def unique_file_name(text: str, version: str = "") -> str:
    key = (text + (version and f"\0{version}")).encode(errors="backslashreplace")
    return f"{file_name(text)}-{hashlib.blake2b(key, digest_size=6).hexdigest()}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger = path / "islands" / "ledger.sqlite"

    @classmethod
    def new(cls, task: str) -> Self:
        """An empty one under `runs/`."""
        stem = f"{file_name(task)}-{time.strftime('%Y%m%d-%H%M%S')}"
        for number in itertools.count(1):
            path = Path("runs", stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                if not path.is_dir():
                    raise
            else:
                break
        return cls(path)

    @property
    def is_adopted(self) -> bool:
        return (self.path / MANIFEST_LOCK).exists()

    def check(self, task: TaskInfo) -> Manifest | None:
        """The folder's manifest, if it has one. Refuses another task's folder, changing nothing."""
        if manifest := self.manifest():
            self.require_same(manifest.task, task)
        return manifest

    def manifest(self) -> Manifest | None:
        path = self.path / MANIFEST
        if not path.exists():
            for name in (RESULTS, ATTEMPTS, PORTFOLIO, SUMMARY):
                if (self.path / name).exists() and not self.is_adopted:
                    raise InputError(
                        f"{self.path} is not a run's folder, and its {name} would be overwritten; "
                        "choose another --out"
                    )
            return None
        try:
            manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
        except msgspec.DecodeError as error:
            raise DamagedManifestError(
                f"{path} is damaged or is not Yielory's ({error}). If this folder holds a run of "
                "this very task, delete that file to go on"
            ) from None
        if manifest.yielory_run != FORMAT:
            raise StoreError(
                f"{path} is in format {manifest.yielory_run}; this release reads {FORMAT}"
            )
        return manifest

    def require_same(self, known: TaskInfo, task: TaskInfo) -> None:
        difference = known.difference(task)
        if known.name != task.name:
            difference = f"it is called {task.name!r}, not {known.name!r}"
        if difference:
            raise InputError(
                f"{self.path} holds a different task; compared with that one, {difference}. "
                "Choose another --out"
            )

    def adopt(self, task: TaskInfo, seed: int | None) -> int:
        """Make it this task's folder, or check that it is. Returns the run's seed."""
        self.check(task)
        (self.path / "islands").mkdir(parents=True, exist_ok=True)
        with open_lock(self.path / MANIFEST_LOCK) as lock, locked(lock):
            known = self.check(task)
            if known:
                task = msgspec.structs.replace(
                    task, definition=known.task.definition | task.definition
                )
            if seed is None:
                seed = known.seed if known else secrets.randbits(48)
            if Manifest(FORMAT, task, seed) != known:
                self.write_manifest(task, seed)
        return seed

    def write_manifest(self, task: TaskInfo, seed: int) -> None:
        self.write(MANIFEST, msgspec.json.format(msgspec.json.encode(Manifest(FORMAT, task, seed))))

    def write(self, name: str, content: bytes) -> None:
        try:
            with atomic_write(self.path / name) as file:
                file.write(content)
        except OSError as error:
            raise cannot_write(self.path / name, error) from None

    def island_file(self, island: str, suffix: str) -> Path:
        return self.path / "islands" / f"{unique_file_name(island)}{suffix}"

    def deliver_leftovers(self, address: str, secret: Secret | None) -> bool:
        spools = (self.path / "islands").glob("*.sqlite")
        return deliver_leftovers(spools, self.is_running, address, secret)

    def lock_island(self, island: str, patience: float = 0.3) -> BinaryIO | None:
        """A lock that shows the island to be alive, or None if one of that name is here."""
        return try_lock(self.island_file(island, ".seat"), patience)

    def is_running(self, island: str) -> bool:
        return is_locked(self.island_file(island, ".seat"))
