"""A task's fixed set of instances: their names, versions, and shards."""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yielory.islands.task import Task

Shard = tuple[int, int]  # I of N
WHOLE: Shard = (1, 1)


class Instance(NamedTuple):
    name: str
    version: str  # a result under the same name but another version is out of date
    position: int
    item: Any


class FixedSet:
    def __init__(self, task: Task, shard: Shard = WHOLE) -> None:
        assert not callable(task.instances)
        self._items: Sequence[Any] = task.instances
        self._identify = task.identify
        index, count = shard
        self.positions = range((index - 1) % count, len(self._items), count)
        self._named_by_item = (
            task.identify is None
            and all(isinstance(item, str | os.PathLike) for item in self._items)
            and len(set(map(str, self._items))) == len(self._items)
            and all(0 < len(str(item)) <= 4096 for item in self._items)
        )

    def __getitem__(self, position: int) -> Instance:
        item = self._items[position]
        if self._identify:
            name, version = self._identify(item)
        else:
            name, version = self.name(position), _version(item)
        return Instance(storable(name), storable(version), position, item)

    def name(self, position: int) -> str:
        if self._identify:
            return storable(self._identify(self._items[position])[0])
        return storable(self._items[position] if self._named_by_item else position)


def storable(text: object) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()


def _version(item: Any) -> str:
    digest = hashlib.blake2b(digest_size=8)
    # Pickle serves only as something to hash. An item that it cannot take has no version.
    with contextlib.suppress(Exception):
        digest.update(pickle.dumps(item, protocol=5))
        if isinstance(item, str | os.PathLike):
            status = Path(item).stat()
            digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()
