"""The shallow contents of each kind of mutable object: how to copy, compare and change them.

An edit names only what changed, so it leaves alone what another thread wrote meanwhile.
"""

import array
import contextlib
import ctypes
import io
import math
import operator
import os
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, partialmethod
from itertools import repeat
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, TypeVar

from yielory.islands.execution.isolation.channel import (
    CODE,
    SMALL_BYTES,
    Packer,
    SharingPacker,
    unpack,
)

T = TypeVar("T")
Edit = tuple[int, Any, Any]  # which of KINDS, the object, and how to change it

METHODS = (FunctionType, classmethod, staticmethod, property, cached_property, partialmethod)

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return lru_cache(1024)(function)


class UnwritableError(Exception):
    """A change that cannot be repeated on another copy of the object."""


class Contents:
    """This one serves whatever has keys: `read` gives a dictionary."""

    def read(self, it: Any) -> Any:
        return dict(it)

    def is_same(self, it: Any, seen: Any) -> bool:
        now = self.read(it)
        return _identical(now.values(), seen.values()) and now.keys() == seen.keys()

    def children(self, it: Any) -> Iterable[Any]:
        now = self.read(it)
        return [*now, *now.values()]

    def edit(self, old: Any, new: Any) -> Any:
        changed = {key: new[key] for key in new if key not in old or old[key] is not new[key]}
        return [key for key in old if key not in new], changed

    def apply(self, it: Any, edit: Any) -> None:
        for key in edit[0]:
            with contextlib.suppress(KeyError, AttributeError):
                self.remove(it, key)
        for key, value in edit[1].items():
            self.put(it, key, value)

    def put(self, it: Any, key: Any, value: Any) -> None:
        (OrderedDict if isinstance(it, OrderedDict) else dict).__setitem__(it, key, value)

    def remove(self, it: Any, key: Any) -> None:
        (OrderedDict if isinstance(it, OrderedDict) else dict).__delitem__(it, key)


class Entries(Contents):
    """Of a dictionary, whose order matters."""

    def is_same(self, it: Any, seen: Any) -> bool:
        return (
            _identical(it.values(), seen.values()) and _identical(it, seen)
            if type(it) is dict
            else super().is_same(it, seen) and list(it) == list(seen)
        )

    def edit(self, old: Any, new: Any) -> Any:
        kept = [key for key in old if key in new]
        return super().edit(old, new) if kept == list(new)[: len(kept)] else (list(old), new)


class Attributes(Contents):
    def read(self, it: Any) -> Any:
        now = dict(getattr(it, "__dict__", ()))
        for name in _slots(type(it)):
            try:  # noqa: SIM105 (suppress() would show in the time of a call)
                now[name] = object.__getattribute__(it, name)
            except (AttributeError, ValueError):
                pass
        return now

    def put(self, it: Any, key: Any, value: Any) -> None:
        if key in _slots(type(it)):
            object.__setattr__(it, key, value)
        else:
            vars(it)[key] = value

    def remove(self, it: Any, key: Any) -> None:
        object.__delattr__(it, key)


class ClassAttributes(Contents):
    """Data and methods, but not what Python itself keeps in a class."""

    def read(self, it: Any) -> Any:
        return {
            name: value
            for name, value in vars(it).items()
            if isinstance(value, METHODS)
            or not (name.startswith(("__", "_abc_")) or hasattr(type(value), "__get__"))
        }

    def put(self, it: Any, key: Any, value: Any) -> None:
        type.__setattr__(it, key, value)

    def remove(self, it: Any, key: Any) -> None:
        type.__delattr__(it, key)


class Scope:
    """Those of a module's globals that the functions use."""

    def __init__(self, namespace: dict[str, Any], module: ModuleType | None = None) -> None:
        self.namespace, self.module = namespace, module
        self.names: dict[str, None] = {}


class Undefined:
    """The value of a name that a scope lacks, for now."""


class Globals(Contents):
    def read(self, it: Scope) -> Any:
        return {name: it.namespace.get(name, Undefined) for name in it.names}

    def is_same(self, it: Scope, seen: Any) -> bool:
        now = map(it.namespace.get, seen, repeat(Undefined))
        return all(map(operator.is_, now, seen.values())) and it.names.keys() == seen.keys()

    def put(self, it: Scope, key: Any, value: Any) -> None:
        it.names[key] = None
        if value is Undefined:
            it.namespace.pop(key, None)
        else:
            it.namespace[key] = value

    def remove(self, it: Scope, key: Any) -> None:
        del it.names[key]  # no function uses it any more


class Environment(Contents):
    """Reads the bytes behind `os.environ`: decoding them would take as long as a whole call."""

    def read(self, it: Any) -> Any:
        return dict(it._data)

    def is_same(self, it: Any, seen: Any) -> bool:
        return bool(it._data == seen)

    def put(self, it: Any, key: Any, value: Any) -> None:
        os.environb[key] = value

    def remove(self, it: Any, key: Any) -> None:
        del os.environb[key]


class Members(Contents):
    def read(self, it: Any) -> Any:
        return set(it)

    def is_same(self, it: Any, seen: Any) -> bool:
        return bool(seen == it)

    def children(self, it: Any) -> Iterable[Any]:
        return list(it)

    def edit(self, old: Any, new: Any) -> Any:
        return old - new, new - old

    def apply(self, it: Any, edit: Any) -> None:
        set.difference_update(it, edit[0])
        set.update(it, edit[1])


class Items(Contents):
    """Of a list, a deque or an array of objects."""

    def read(self, it: Any) -> Any:
        return list(it.flat if _is_numpy(it, "ndarray") else it)

    children = read

    def is_same(self, it: Any, seen: Any) -> bool:
        return _identical(it if type(it) is list else self.read(it), seen)

    def edit(self, old: Any, new: Any) -> Any:
        pairs = enumerate(zip(old, new, strict=False))
        changed = {place: now for place, (was, now) in pairs if was is not now}
        return changed, len(old) - len(new), new[len(old) :]

    def apply(self, it: Any, edit: Any) -> None:
        (changed, fewer, appended), is_array = edit, _is_numpy(it, "ndarray")
        for place, value in changed.items():
            it[_numpy().unravel_index(place, it.shape) if is_array else place] = value
        for _ in range(fewer):
            it.pop()
        if appended:
            it.extend(appended)


class Elements(Contents):
    """Of an array or a buffer. Compared as bytes, since NaN differs from itself and 0.0 is -0.0."""

    def read(self, it: Any) -> Any:
        elements = _elements(it)
        order: Any = "F" if elements.flags.fnc else "C"
        return _bytes(elements).copy().view(elements.dtype).reshape(elements.shape, order=order)

    def is_same(self, it: Any, seen: Any) -> bool:
        now = _elements(it)
        if now.shape != seen.shape or now.dtype != seen.dtype:
            return False
        if now.nbytes < SMALL_BYTES:
            return bool(now.tobytes("A") == seen.tobytes("A"))
        ours, theirs = _bytes(now), _bytes(seen)
        return not _memcmp(ours.ctypes.data, theirs.ctypes.data, ours.nbytes)

    def children(self, it: Any) -> Iterable[Any]:
        return ()

    def edit(self, old: Any, new: Any) -> Any:
        if old.shape != new.shape or old.dtype != new.dtype:
            return None, new
        bits = f"{'u' if new.itemsize in (1, 2, 4, 8) else 'V'}{new.itemsize}"
        changed = old.view(bits) != new.view(bits)
        return (..., new) if changed.all() else (changed, new[changed])

    def apply(self, it: Any, edit: Any) -> None:
        where, values = edit
        if where is not None:
            _elements(it)[where] = values
        elif _is_numpy(it, "ndarray"):
            raise UnwritableError("an array's shape or type was changed")
        else:
            raw = values.tobytes()
            it[:] = array.array(it.typecode, raw) if isinstance(it, array.array) else raw


class Pickled(Contents):
    """Of an object that shows its state only to pickle, such as a DataFrame or a Random."""

    def __init__(self, has_parts: bool) -> None:
        self._has_parts = has_parts  # whether its attributes are followed as objects of their own

    def read(self, it: Any) -> Any:
        arguments, state = _recipe(it)
        parts = {id(part): part for part in self.children(it)}
        numbers = {number: number for number in parts}

        def leave_out_code(it: Any) -> int | None:
            if isinstance(it, CODE) or is_selector(it):
                parts[id(it)] = it
                return id(it)
            return None

        packer = partial(SharingPacker if parts else Packer, numbers, leave_out_code, math.inf)
        return packer().pack(arguments)[0], packer().pack(state)[0], parts

    def is_same(self, it: Any, seen: Any) -> bool:
        try:
            return bool(self.read(it)[:2] == seen[:2])
        except Exception:
            return False

    def children(self, it: Any) -> Iterable[Any]:
        arguments, state = _recipe(it)
        parts = [part for part in arguments if hasattr(type(part), "random_raw")]
        if self._has_parts:
            values = state.values() if isinstance(state, dict) else state
            saved = {id(state), *map(id, values if isinstance(state, dict | list | tuple) else ())}
            parts += [part for part in ATTRIBUTES.read(it).values() if id(part) in saved]
        return parts

    def edit(self, old: Any, new: Any) -> Any:
        if old[0] != new[0]:
            raise UnwritableError("it cannot be changed in place")
        return unpack([new[1]], new[2])

    def apply(self, it: Any, edit: Any) -> None:
        if _is_numpy(it, "ndarray"):  # its `__setstate__` would free memory that views still use
            raise UnwritableError(f"a {type(it).__name__} cannot be changed in place")
        if hasattr(it, "__setstate__"):
            return it.__setstate__(edit)  # type: ignore[no-any-return]
        for part in edit if isinstance(edit, tuple) else (edit,):
            ATTRIBUTES.apply(it, ((), part or {}))


def reduced(it: Any) -> Any:
    reducer = Packer.dispatch_table.get(type(it))
    return reducer(it) if reducer else it.__reduce_ex__(4)


def _recipe(it: Any) -> tuple[Any, Any]:
    reduction = reduced(it)
    return reduction[1], reduction[2] if len(reduction) > 2 else None


def is_selector(it: Any) -> bool:
    return hasattr(type(it), "__yielory_nested__")


def is_resource(it: Any) -> bool:
    """Whether it stands for something in its process, so that a copy would not be the same."""
    if isinstance(it, ctypes.CDLL | weakref.finalize) or _is_numpy(it, "memmap"):
        return True
    return hasattr(type(it), "__del__") and not isinstance(it, io.StringIO | io.BytesIO)


def _is_numpy(it: Any, name: str) -> bool:
    return isinstance(it, getattr(sys.modules.get("numpy"), name, ()))


def _numpy() -> Any:
    import numpy  # only when needed: it would triple the time that a new worker takes to start

    return numpy


def _identical(now: Any, seen: Any) -> bool:
    return len(now) == len(seen) and all(map(operator.is_, now, seen))


def _elements(it: Any) -> Any:
    return _numpy().asarray(it) if _is_numpy(it, "ndarray") else _numpy().frombuffer(it, "u1")


def _bytes(elements: Any) -> Any:
    return elements.ravel("A").view("u1")


@per_class
def _slots(kind: type) -> tuple[str, ...]:
    if kind is FunctionType:
        return "__defaults__", "__kwdefaults__"
    if kind is CellType:
        return ("cell_contents",)
    slotted = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return tuple(
        name for own in slotted for name in own if isinstance(own[name], MemberDescriptorType)
    )


@dataclass(slots=True)
class Watch:
    it: Any
    kind: Contents
    seen: Any  # what `kind.read` gave


def changed_among(watches: Iterable[Watch]) -> list[Watch]:
    return [watch for watch in watches if not watch.kind.is_same(watch.it, watch.seen)]


def apply_all(edits: Iterable[Edit]) -> None:
    for index, it, edit in edits:
        KINDS[index].apply(it, edit)


KINDS: tuple[Contents, ...] = (
    ENTRIES := Entries(),
    ATTRIBUTES := Attributes(),
    CLASS_ATTRIBUTES := ClassAttributes(),
    GLOBALS := Globals(),
    ENVIRONMENT := Environment(),
    MEMBERS := Members(),
    ITEMS := Items(),
    ELEMENTS := Elements(),
    PICKLED := Pickled(has_parts=False),
    PICKLED_PARTS := Pickled(has_parts=True),
)
