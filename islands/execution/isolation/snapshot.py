"""Shallow snapshots of mutable objects, and how to diff and patch each kind of contents.

A diff names only what changed, so applying it leaves alone what another thread wrote meanwhile.
"""

import array
import contextlib
import ctypes
import math
import operator
import os
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partialmethod
from types import CellType, FunctionType, MemberDescriptorType
from typing import Any

from yielory.islands.execution.isolation.channel import Pickler, SharingPickler, loads
from yielory.islands.execution.isolation.modules import Globals
from yielory.islands.execution.isolation.object_types import cached_per_class, is_code, is_numpy

Patch = tuple[int, Any, Any]  # an index into KINDS, the object, and the diff

METHODS = (FunctionType, classmethod, staticmethod, property, cached_property, partialmethod)

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class PatchError(Exception):
    """A change that cannot be repeated on another copy of the object."""


@dataclass(eq=False)
class Keyed:
    """Contents that read as a dictionary: entries, members, attributes or globals."""

    read: Callable[[Any], dict[Any, Any]]
    put: Callable[[Any, Any, Any], object]
    remove: Callable[[Any, Any], object]

    def matches(self, it: Any, saved: Any) -> bool:
        if type(it) is set:
            return _identical(it, saved)
        now = it if type(it) is dict else self.read(it)
        return _identical(now.values(), saved.values()) and _identical(now, saved)

    def children(self, it: Any) -> Iterable[Any]:
        now = self.read(it)
        return [*now, *now.values()]

    def diff(self, old: Any, new: Any) -> Any:
        kept = [key for key in old if key in new]
        if self is DICT and kept != list(new)[: len(kept)]:  # reordered: insert them all again
            return list(old), new
        changed = {key: new[key] for key in new if key not in old or old[key] is not new[key]}
        return [key for key in old if key not in new], changed

    def apply(self, it: Any, diff: Any) -> None:
        removed, changed = diff
        for key in removed:
            with contextlib.suppress(KeyError, AttributeError):
                self.remove(it, key)
        for key, value in changed.items():
            self.put(it, key, value)


class Environ(Keyed):
    """Compares the bytes behind `os.environ`: decoding them would take as long as a whole call."""

    def matches(self, it: Any, saved: Any) -> bool:
        return bool(it._data == saved)


class Items:
    """The contents of a list, a deque or an array of objects."""

    def read(self, it: Any) -> list[Any]:
        return list(it if isinstance(it, list) else getattr(it, "flat", it))

    children = read

    def matches(self, it: Any, saved: Any) -> bool:
        return _identical(it if type(it) is list else self.read(it), saved)

    def diff(self, old: Any, new: Any) -> Any:
        pairs = enumerate(zip(old, new, strict=False))
        changed = {index: now for index, (was, now) in pairs if was is not now}
        return changed, len(old) - len(new), new[len(old) :]

    def apply(self, it: Any, diff: Any) -> None:
        changed, popped, appended = diff
        items = it.flat if is_numpy(it, "ndarray") else it
        for index, value in changed.items():
            items[index] = value
        for _ in range(popped):
            it.pop()
        if appended:
            it.extend(appended)


class Buffer:
    """The contents of an array or a buffer, as bits, since NaN != NaN and 0.0 == -0.0."""

    def read(self, it: Any) -> Any:
        now = _as_array(it)
        bits = now.ravel("A").view("u1").copy()  # a typed copy would skip a record's padding
        return bits.view(now.dtype).reshape(now.shape, order="F" if now.flags.fnc else "C")

    def matches(self, it: Any, saved: Any) -> bool:
        now = _as_array(it)
        if now.shape != saved.shape or now.dtype != saved.dtype:
            return False
        if now.nbytes < 1 << 16:  # quicker than a call through ctypes
            return bool(now.tobytes("A") == saved.tobytes("A"))
        now = now.ravel("A")
        return not _memcmp(now.ctypes.data, saved.ctypes.data, now.nbytes)

    def children(self, it: Any) -> Iterable[Any]:
        return ()

    def diff(self, old: Any, new: Any) -> Any:
        if old.shape != new.shape or old.dtype != new.dtype:
            return None, new
        bits = f"{'u' if new.itemsize in (1, 2, 4, 8) else 'V'}{new.itemsize}"
        changed = old.view(bits) != new.view(bits)
        return (..., new) if changed.all() else (changed, new[changed])

    def apply(self, it: Any, diff: Any) -> None:
        where, values = diff
        if where is not None:
            _as_array(it)[where] = values
        elif is_numpy(it, "ndarray"):
            raise PatchError("an array's shape or type was changed")
        else:
            raw = values.tobytes()
            it[:] = array.array(it.typecode, raw) if isinstance(it, array.array) else raw


@dataclass(eq=False)
class Opaque:
    """The contents of an object that shows them only to pickle, such as a DataFrame or a Random."""

    tracks_attributes: bool  # as objects of their own, which the pickle then only refers to

    def read(self, it: Any) -> tuple[bytes, bytes, dict[int, Any]]:
        """Pickles of its constructor's arguments and its state, and what they refer to."""
        shared = {id(part): part for part in self.children(it)}
        keys = {key: key for key in shared}

        def share_code(part: Any) -> int | None:
            return id(shared.setdefault(id(part), part)) if is_code(part) else None

        pickler = SharingPickler if shared else Pickler
        arguments, state = (pickler(keys, share_code, math.inf).dumps(x)[0] for x in _reduced(it))
        return arguments, state, shared

    def matches(self, it: Any, saved: Any) -> bool:
        try:
            return bool(self.read(it)[:2] == saved[:2])
        except Exception:
            return False

    def children(self, it: Any) -> Iterable[Any]:
        arguments, state = _reduced(it)
        # A NumPy generator's state is in the bit generator that it is constructed with.
        parts = [part for part in arguments if hasattr(type(part), "random_raw")]
        if self.tracks_attributes:
            values = state.values() if isinstance(state, dict) else state
            saved = {id(state), *map(id, values if isinstance(state, dict | list | tuple) else ())}
            parts += [part for part in _attributes(it).values() if id(part) in saved]
        return parts

    def diff(self, old: Any, new: Any) -> Any:
        if old[0] != new[0]:
            raise PatchError("it cannot be changed in place")
        return loads([new[1]], new[2])

    def apply(self, it: Any, diff: Any) -> None:
        if is_numpy(it, "ndarray"):  # its `__setstate__` would free memory that views still use
            raise PatchError(f"a {type(it).__name__} cannot be changed in place")
        if hasattr(it, "__setstate__"):
            it.__setstate__(diff)
        else:
            for part in diff if isinstance(diff, tuple) else (diff,):
                ATTRIBUTES.apply(it, ((), part or {}))


Kind = Keyed | Items | Buffer | Opaque


class Snapshot:
    __slots__ = ("it", "kind", "saved")

    def __init__(self, it: Any, kind: Kind, saved: Any = None) -> None:
        self.it, self.kind = it, kind
        self.saved: Any = kind.read(it) if saved is None else saved

    def patch(self, now: Any) -> Patch:
        return KINDS.index(self.kind), self.it, self.kind.diff(self.saved, now)


def dirty(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    return [each for each in snapshots if not each.kind.matches(each.it, each.saved)]


def apply_patches(patches: Iterable[Patch]) -> None:
    for index, it, diff in patches:
        KINDS[index].apply(it, diff)


def reduce(it: Any) -> Any:
    reducer = Pickler.dispatch_table.get(type(it))
    return reducer(it) if reducer else it.__reduce_ex__(4)


def _reduced(it: Any) -> tuple[Any, Any]:
    _, arguments, *rest = reduce(it)
    return arguments, rest[0] if rest else None


def _identical(now: Any, saved: Any) -> bool:
    return len(now) == len(saved) and all(map(operator.is_, now, saved))


def _as_array(it: Any) -> Any:
    import numpy as np  # only when needed: it would triple the time that a worker takes to start

    return np.asarray(it) if isinstance(it, np.ndarray) else np.frombuffer(it, "u1")


def _dict_type(it: Any) -> Any:
    """The type whose methods change it without running a subclass's hooks a second time."""
    return OrderedDict if isinstance(it, OrderedDict) else dict


@cached_per_class
def _slots(cls: type) -> tuple[str, ...]:
    if cls is FunctionType:
        return "__defaults__", "__kwdefaults__"
    if cls is CellType:
        return ("cell_contents",)
    slotted = [vars(base) for base in cls.__mro__ if "__slots__" in vars(base)]
    return tuple(n for own in slotted for n in own if isinstance(own[n], MemberDescriptorType))


def _attributes(it: Any) -> dict[str, Any]:
    now = dict(getattr(it, "__dict__", ()))
    for name in _slots(type(it)):
        try:  # noqa: SIM105 (suppress() would show in the time of a call)
            now[name] = object.__getattribute__(it, name)
        except (AttributeError, ValueError):
            pass
    return now


def _put_attribute(it: Any, name: str, value: Any) -> None:
    if name in _slots(type(it)):
        object.__setattr__(it, name, value)
    else:
        vars(it)[name] = value


def _class_attributes(cls: type) -> dict[str, Any]:
    """Data and methods, but not what Python itself keeps in a class."""
    return {
        name: value
        for name, value in vars(cls).items()
        if isinstance(value, METHODS)
        or not (name.startswith(("__", "_abc_")) or hasattr(type(value), "__get__"))
    }


KINDS: tuple[Kind, ...] = (
    DICT := Keyed(
        dict,
        lambda it, key, value: _dict_type(it).__setitem__(it, key, value),
        lambda it, key: _dict_type(it).__delitem__(it, key),
    ),
    SET := Keyed(dict.fromkeys, lambda it, key, _: set.add(it, key), set.discard),
    ATTRIBUTES := Keyed(_attributes, _put_attribute, object.__delattr__),
    CLASS := Keyed(_class_attributes, type.__setattr__, type.__delattr__),
    GLOBALS := Keyed(Globals.read, Globals.put, Globals.forget),
    ENVIRON := Environ(
        lambda it: dict(it._data),
        lambda _, key, value: os.environb.__setitem__(key, value),
        lambda _, key: os.environb.pop(key),
    ),
    ITEMS := Items(),
    BUFFER := Buffer(),
    OPAQUE := Opaque(tracks_attributes=False),
    USER_OPAQUE := Opaque(tracks_attributes=True),
)
