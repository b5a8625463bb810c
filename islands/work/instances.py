"""A task's fixed set of instances: their names, versions, and shards."""

# ruff: noqa: PTH116, PTH117, PTH118 (pathlib is slow over 100,000 files)

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yielory.islands.tasks.task import Task
from yielory.islands.work.fingerprints import serialize
from yielory.protocol.errors import InputError

Shard = tuple[int, int]  # I of N
WHOLE: Shard = (1, 1)

UNSTABLE_LIST = (
    "the task builds a different list of instances in each process, so their positions cannot "
    "name them. Sort what comes from a set or a folder, seed any random numbers, or give the "
    "task an `identify` function"
)
# Of a sequence that makes its items on demand, only this many are compared between processes.
_SAMPLE = 64
_ESCAPE = r"u(?:d[89a-f][0-9a-f]{2}|005c)"


class Instance(NamedTuple):
    name: str
    version: str  # a result under the same name but another version is out of date
    position: int
    item: Any
    path: str | None  # where its file is, if the item is a file's name


class FixedSet:
    """Each process builds its own, and they need not come out alike."""

    def __init__(self, task: Task) -> None:
        assert not callable(task.instances)
        self._items: Sequence[Any] = task.instances
        self._identify, self.sort_key = task.identify, task.sort_key
        # Set if the items are their own names. Those may be names of files, which start here.
        self.directory = os.path.realpath(task.directory) if task.directory else None
        if (
            self.directory is None
            and task.identify is None
            and all(isinstance(item, str | os.PathLike) for item in self._items)
            and len(set(map(str, self._items))) == len(self._items)
            and all(0 < len(str(item)) <= 4096 for item in self._items)
        ):
            self.directory = os.path.realpath(Path.cwd())
        self.is_positional = self.directory is None and task.identify is None

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: int) -> Instance:
        item = self._items[position]
        if self._identify:
            name, version = self._identify(item)
            return Instance(escape(name), escape(version), position, item, None)
        path = self.directory and os.path.join(self.directory, item)
        return Instance(self.name(position), _version(item, path), position, item, path)

    def item(self, position: int) -> Any:
        return self._items[position]

    def name(self, position: int) -> str:
        if self._identify:
            return escape(self._identify(self._items[position])[0])
        return escape(self._items[position] if self.directory else position)

    def find(self, name: str, position: int) -> int | None:
        """Where the instance of this name is. Another process had it at `position`."""
        if position < len(self) and self.name(position) == name:
            return position
        return self._positions.get(name)

    def shard(self, shard: Shard, by_name: bool) -> Sequence[int]:
        """Split by name, the parts fit together even if machines list them in other orders."""
        index, count = shard
        if count == 1 or self.is_positional or not by_name:
            return range((index - 1) % count, len(self), count)
        return sorted(sorted(range(len(self)), key=self.name)[(index - 1) % count :: count])

    @cached_property
    def digest(self) -> str:
        """Equal in two processes if they built the same list."""
        items = self._items
        in_memory = isinstance(items, list | tuple | np.ndarray)
        digest = hashlib.sha256(b"%d" % len(items))
        for item in items if in_memory else self._sample():
            digest.update(serialize(item))
        return digest.hexdigest()

    @property
    def has_relative_paths(self) -> bool:
        return self.directory is not None and any(
            not os.path.isabs(item) and os.path.lexists(os.path.join(self.directory, item))
            for item in self._sample()
        )

    def _sample(self) -> list[Any]:
        return [self._items[at] for at in range(0, len(self), len(self) // _SAMPLE + 1)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {self.name(position): position for position in range(len(self))}

    def check_names(self) -> None:
        if self._identify and len(self._positions) < len(self):
            names = map(self.name, range(len(self)))
            twice = next(name for at, name in enumerate(names) if self._positions[name] != at)
            raise InputError(f"the task's `identify` gives two instances the name {twice!r}")


def escape(text: object) -> str:
    """A file's name may hold bytes that are not UTF-8. No two texts get the same spelling."""
    plain = str(text)
    if "\\" in plain:
        plain = re.sub(rf"\\(?={_ESCAPE})", r"\\u005c", plain)
    return plain.encode(errors="backslashreplace").decode()


def unescape(name: str) -> str:
    return re.sub(rf"\\{_ESCAPE}", lambda match: chr(int(match[0][2:], 16)), name)


def _version(item: Any, path: str | None) -> str:
    digest = hashlib.blake2b(serialize(item), digest_size=8)
    if isinstance(item, str | os.PathLike):
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path or item)
            digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()
