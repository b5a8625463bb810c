"""The worker's half of the sync. `caller_state.py` is the other half."""

import contextlib
import functools
import operator
import pickle
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from types import CellType, FunctionType
from typing import Any, ClassVar

from yielory.islands.execution.isolation import channel
from yielory.islands.execution.isolation.channel import Frames, Pickler, SharingPickler
from yielory.islands.execution.isolation.modules import Globals
from yielory.islands.execution.isolation.object_types import is_numpy, is_resource
from yielory.islands.execution.isolation.snapshot import (
    BUFFER,
    DICT,
    ITEMS,
    KINDS,
    Keyed,
    Patch,
    PatchError,
    Snapshot,
    apply_patches,
    dirty,
)


class Arguments:
    """The objects in a call's arguments, and what the mutable ones held before the call.

    There may be millions of lists and dictionaries, so those are copied and compared all at once.
    """

    def __init__(self, tracked: Any, originals: Mapping[int, memoryview]) -> None:
        """`tracked` is from `CallerState.request`.

        `originals` are untouched copies of large buffers, by the address of ours.
        """
        self.objects, self._lists, self._dicts, others = tracked
        self._sizes, self._items = [*map(len, self._lists + self._dicts)], [*self._flat()]
        self._snapshots = [
            Snapshot(it, KINDS[index], _original(it, originals) if KINDS[index] is BUFFER else None)
            for index, group in others.items()
            for it in group
        ]

    def dirty(self) -> list[Snapshot]:
        snapshots = self._snapshots
        is_resized = self._sizes != [*map(len, self._lists + self._dicts)]
        if is_resized or not all(map(operator.is_, self._flat(), self._items)):
            items, sizes = iter(self._items), iter(self._sizes)
            snapshots += [Snapshot(it, ITEMS, [*islice(items, next(sizes))]) for it in self._lists]
            keys = [[*islice(items, size)] for size in sizes]
            for it, its_keys in zip(self._dicts, keys, strict=True):
                snapshots.append(Snapshot(it, DICT, dict(zip(its_keys, items, strict=False))))
        return dirty(snapshots)

    def _flat(self) -> Iterator[Any]:
        return chain.from_iterable(chain(self._lists, self._dicts, map(dict.values, self._dicts)))


def _original(it: Any, originals: Mapping[int, memoryview]) -> Any:
    if originals and is_numpy(it, "ndarray") and it.ctypes.data in originals:
        import numpy as np

        return np.ndarray(it.shape, it.dtype, originals[it.ctypes.data], 0, it.strides)
    return None


class WorkerState:
    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}  # by key
        self.keys: dict[int, int] = {}  # by `id` in this process
        self._snapshots: dict[tuple[int, int], Snapshot] = {}

    def sync(self, update: Frames) -> None:
        new, live, tracked, patches = channel.loads(update, self.objects)
        self.objects = {key: new[key] if key in new else self.objects[key] for key in live}
        self.keys = {id(it): key for key, it in self.objects.items()}
        apply_patches(patches)
        clean = {n: s for n, s in self._snapshots.items() if s.kind.matches(s.it, s.saved)}
        self._snapshots = {
            (key, index): clean.get((key, index)) or Snapshot(self.objects[key], KINDS[index])
            for key, index in tracked
        }

    def reply(self, seconds: float, value: Any, passed: Arguments) -> Frames:
        """The value as it is now and, apart from it, the writes, which are then rolled back.

        If there are writes, the first frame is the number of frames that the value takes.
        """
        state, arguments = dirty(self._snapshots.values()), passed.dirty()
        if not state and not arguments and type(value) in channel.ATOMIC:
            return [pickle.dumps((seconds, value, "", None), 5)]
        keys = {id(it): ~index for index, it in enumerate(passed.objects)} | self.keys
        pickler = Pickler(self.keys)
        frames = pickler.dumps((seconds, value, "", None))
        if state:  # large buffers are sent from where they are, which the rollback may overwrite
            frames = [frames[0], *(memoryview(bytes(frame)) for frame in frames[1:])]
        returned = (keys[n] for n in keys.keys() & pickler.memo.copy().keys())
        is_shared = any(not isinstance(self.objects.get(key), channel.CODE) for key in returned)
        patches = self._roll_back(state, keys)
        if not (patches or arguments or is_shared):
            return frames
        culprit = ""
        try:
            for each in arguments:
                culprit = f"{type(each.it).__name__}: "
                patches.append(each.patch(each.kind.read(each.it)))
            culprit = ""
            writes = SharingPickler(keys).dumps(("", patches, *[value] * is_shared))
        except Exception as error:
            writes = channel.dumps((f"{culprit}{error}", ()))
        return [pickle.dumps(len(frames)), *(memoryview(frame) for frame in frames + writes)]

    def roll_back(self) -> None:
        self._roll_back(dirty(self._snapshots.values()), self.keys)

    def _roll_back(self, written: list[Snapshot], keys: Mapping[int, int]) -> list[Patch]:
        """What cannot be sent or undone stays, such as a connection opened on first use."""
        patches = []
        for each in written:
            it, kind = each.it, each.kind
            with contextlib.suppress(Exception):
                now = kind.read(it)
                if isinstance(kind, Keyed) and not _can_send(each.patch(now), keys):
                    _, changed = kind.diff(each.saved, now)
                    each.saved |= {k: v for k, v in changed.items() if not _can_send(v, keys)}
                if _can_send(patch := each.patch(now), keys):
                    kind.apply(it, kind.diff(now, each.saved))
                    patches.append(patch)
            try:
                each.saved = kind.read(it)
            except Exception:
                self._snapshots = {n: s for n, s in self._snapshots.items() if s is not each}
        return patches


def _can_send(value: Any, keys: Mapping[int, int]) -> bool:
    def refuse_resources(it: Any) -> None:
        if is_resource(it):
            raise PatchError

    try:
        SharingPickler(keys, refuse_resources).dumps(value)
    except Exception:
        return False
    return True


# What the caller's pickles call in order to rebuild code.


class OwnSelector:
    """Stands for the selector whose function is running. A recursive call stays in the worker."""

    function: ClassVar[Callable[..., Any]]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return OwnSelector.function(*args, **kwargs)


def new_function(code: Any, its_globals: Globals, name: str, cells: Any) -> FunctionType:
    return FunctionType(code, its_globals.namespace, name, None, cells)


def new_cell() -> CellType:
    return CellType()


def new_lru_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def set_state(it: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, its_globals = state
    for name, value in attributes.items():
        setattr(it, name, value)
    if its_globals:
        it.__globals__.update(its_globals)
