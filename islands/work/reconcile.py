"""Matches the results that a folder holds to the instances that a task has now."""

# ruff: noqa: PTH118 (pathlib is slow over 100,000 files)

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from yielory.islands.work import answers
from yielory.islands.work.fingerprints import confirm
from yielory.islands.work.instances import FixedSet, escape, unescape
from yielory.islands.work.result import Result
from yielory.islands.work.run_folder import RunFolder


class Reconciler:
    """`origin` is the directory from which the stored results' file names start."""

    def __init__(self, folder: RunFolder, instances: FixedSet, origin: str | None) -> None:
        self._folder, self._instances = folder, instances
        self._origin = origin or instances.directory
        self._real_folder = functools.cache(os.path.realpath)

    def candidates(self, result: Result) -> Iterator[Result]:
        """The forms in which it still holds, best first. With none, it is out of date."""
        if not answers.is_whole(self._folder, result):
            return
        instances, path = self._instances, None
        if self._origin and instances.directory:
            path = os.path.join(self._origin, unescape(result.instance))
        elsewhere = path and self._origin != instances.directory and os.path.lexists(path)
        position = None if elsewhere else instances.find(result.instance, result.position)
        if position is None and path:
            position = self._by_real_path.get(self._real_path(path))
        if position is not None:
            yield from self._holding_for(result, [position])
        if instances.is_positional:
            yield from self._holding_for(result, self._by_version.get(result.version, ()))
        if position is None:  # it is not in this set, and is kept for when it comes back
            yield result._replace(instance=escape(path)) if elsewhere else result

    def _holding_for(self, result: Result, positions: Iterable[int]) -> Iterator[Result]:
        for instance in map(self._instances.__getitem__, positions):
            moved = result._replace(instance=instance.name, position=instance.position)
            if not (result.fingerprint and instance.path):
                if result.version == instance.version:
                    yield moved
            elif now := confirm(instance.path, result.fingerprint):
                yield moved._replace(fingerprint=now)
            elif not os.path.lexists(instance.path):  # perhaps only not mounted
                yield moved

    def _real_path(self, path: str) -> str:
        """A link to a file is an instance of its own, so only folders are resolved."""
        folder, _, name = path.rpartition("/")
        return f"{self._real_folder(folder + '/')}/{name}"

    @functools.cached_property
    def _by_real_path(self) -> dict[str, int]:
        instances = map(self._instances.__getitem__, range(len(self._instances)))
        return {
            self._real_path(instance.path): instance.position
            for instance in instances
            if instance.path and os.path.lexists(instance.path)
        }

    @functools.cached_property
    def _by_version(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position in range(len(self._instances)):
            positions[self._instances[position].version].append(position)
        return positions
