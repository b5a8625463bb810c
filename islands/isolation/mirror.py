"""Keeps a worker's copies of the caller's objects in step with them.

The caller's objects are the truth. Before a call, the worker gets what has changed in them. After
it, the worker reports what the function wrote and undoes it. The caller repeats a winner's writes,
and they reach every worker as changes like any other.

An object's number is its `id` in the caller, which keeps it alive for as long as it is mirrored.
"""

import functools
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from yielory.islands.isolation import contents, origins, reach
from yielory.islands.isolation.channel import CODE, Packer, Parts, SharingPacker, pack, unpack
from yielory.islands.isolation.contents import ATTRIBUTES, ENVIRONMENT, KINDS, Contents, Scope
from yielory.protocol.errors import InputError

Edit = tuple[int, Any, Any]  # which of KINDS, the object, and how to change it

_CACHED = type(functools.cache(len))
_MODULE_FACTS = ("__name__", "__package__", "__file__")


@dataclass(slots=True)
class Watch:
    it: Any
    kind: Contents
    seen: Any


class Mirror:
    """What both sides keep."""

    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # by `id` in this process
        self._watches: dict[tuple[int, Contents], Watch] = {}

    def _changed(self, watches: Iterable[Watch]) -> list[Watch]:
        return [watch for watch in watches if not watch.kind.is_same(watch.it, watch.seen)]


class Original(Mirror):
    """The caller's side, for one worker, which starts with the environment as it is now."""

    def __init__(self, is_own: Callable[[Any], bool]) -> None:
        """`is_own` tells the selector that makes the calls from any other."""
        super().__init__()
        self._is_own = is_own
        self._roots: dict[int, Any] = {}
        self._kept: set[int] = set()
        self._walk = reach.State([], is_own, None)
        self._modules = 0
        environment = Watch(os.environ, ENVIRONMENT, ENVIRONMENT.read(os.environ))
        self._watches[id(os.environ), ENVIRONMENT] = environment

    def update(self, function: Any, code: list[Any]) -> Parts | None:
        """What the worker needs in order to call `function` on arguments that hold `code`."""
        roots = {id(it): it for it in (function, *code)}
        is_known = roots.keys() <= self._roots.keys() and self._modules == len(sys.modules)
        if is_known and not self._changed(self._watches.values()):
            return None
        # Functions among the arguments may be new each time, so they are not kept.
        kept = {n: it for n, it in self._roots.items() if n in self._kept}
        try:
            parts = self._update(kept | roots)
        except contents.UnwritableError:
            raise
        except Exception:  # another function's state must not fail this one
            parts = self._update(roots)
        self._kept = {*kept, id(function), *(id(it) for it in code if isinstance(it, type))}
        return parts

    def _update(self, roots: dict[int, Any]) -> Parts:
        self._modules = 0  # until this has succeeded
        walk = reach.State(list(roots.values()), self._is_own, self._walk)
        found = {n: (it, ()) for n, it in roots.items()} | walk.found
        found[id(os.environ)] = os.environ, (ENVIRONMENT,)
        watches, edits = {}, []
        for number, (it, kinds) in found.items():
            for kind in kinds:
                watch = self._watches.get((number, kind))
                if watch is None or not kind.is_same(it, watch.seen):
                    now = kind.read(it)
                    if watch is not None:
                        edits.append((KINDS.index(kind), it, kind.edit(watch.seen, now)))
                    elif number in walk.routes or isinstance(it, Scope):
                        edits.append((KINDS.index(kind), it, ((), _without_hooks(it, now))))
                    watch = Watch(it, kind, now)
                watches[number, kind] = watch
        objects = {number: it for number, (it, _) in found.items()}
        new = {n: it for n, it in objects.items() if n not in self.objects}
        watched = [(n, KINDS.index(kind)) for n, kind in watches]
        packer = SharingPacker(self._numbers, functools.partial(self._reduce, walk))
        parts = packer.pack((new, list(objects), watched, edits))
        self.objects, self._numbers = objects, {number: number for number in objects}
        self._watches, self._roots, self._walk = watches, roots, walk
        self._modules = len(sys.modules)
        return parts

    def _reduce(self, walk: reach.State, it: Any) -> Any:
        if it is os.environ:
            return origins.follow, ("os", "environ", ())
        if id(it) not in walk.found:
            return None
        if route := walk.routes.get(id(it)):
            return origins.follow, route
        if isinstance(it, Scope):
            facts = {name: it.namespace.get(name) for name in _MODULE_FACTS}
            return _scope, (facts, walk.is_imported(it))
        if scope := walk.scope_of.get(id(it)):
            if isinstance(it, ModuleType):
                return getattr, (scope, "module")
            names = {name: getattr(it, name) for name in ("__qualname__", "__module__", "__doc__")}
            state = {**names, "__annotations__": it.__annotations__, **ATTRIBUTES.read(it)}
            made = it.__code__, scope, it.__name__, it.__closure__
            return _function, made, state, None, None, _set_attributes
        if isinstance(it, CellType):
            return _cell, (), ATTRIBUTES.read(it), None, None, _set_attributes
        if isinstance(it, _CACHED):
            return _cached, (it.__wrapped__, it.cache_parameters())
        if contents.is_selector(it):
            if self._is_own(it):
                return _own_selector, ()
            from yielory.islands import copies

            return copies.blank, (type(it),), copies.recipe_of(it), None, None, copies.fill
        return None

    def request(self, call: tuple[Any, ...], data: reach.Data | None) -> Parts:
        """`data` holds the arguments whose writes are wanted, if any are."""
        lent, is_shared = [], False
        for number, (it, kinds) in data.found.items() if data else ():
            if number in self.objects:
                is_shared = True
            else:
                lent.append((number, it, [*map(KINDS.index, kinds)]))
        return (SharingPacker if is_shared else Packer)(self._numbers).pack((*call, lent))

    def writes(self, packed: Parts, data: reach.Data | None) -> Callable[[Any], Any]:
        """A function that makes the worker's writes, and gives the value with our own objects."""
        lent = {number: it for number, (it, _) in data.found.items()} if data else {}
        objects = self.objects

        def commit(value: Any) -> Any:
            try:
                refusal, edits, *same_value = unpack(packed, objects | lent)
                if refusal:
                    raise contents.UnwritableError(refusal)
                _refuse_overlaps([it for _, it, _ in edits if id(it) in lent], lent.values())
                _apply(edits)
            except Exception as error:
                raise InputError(
                    "what the function wrote in its worker process cannot be repeated on the "
                    f"caller's objects: {error}. Return the new value instead"
                ) from error
            return same_value[0] if same_value else value

        return commit


class Copy(Mirror):
    """The worker's side."""

    def update(self, packed: Parts) -> None:
        new, kept, watched, edits = unpack(packed, self.objects)
        self.objects = {number: new[number] if number in new else self.objects[number] for number in kept}
        self._numbers = {id(it): number for number, it in self.objects.items()}
        _apply(edits)
        old, self._watches = self._watches, {}
        for number, index in watched:
            it, kind = self.objects[number], KINDS[index]
            watch = old.get((number, kind))
            is_current = watch is not None and kind.is_same(it, watch.seen)
            self._watches[number, kind] = watch if watch and is_current else Watch(it, kind, kind.read(it))

    def watch(self, lent: list[tuple[int, Any, list[int]]]) -> list[Watch]:
        return [Watch(it, KINDS[k], KINDS[k].read(it)) for _, it, kinds in lent for k in kinds]

    def reply(
        self, seconds: float, value: Any, lent: list[tuple[int, Any, Any]], watches: list[Watch]
    ) -> Parts:
        """The value as it is now, and apart from it what was written, which is then undone.

        If there are both, the first part is the number of parts that the value takes.
        """
        written, arguments = self._changed(self._watches.values()), self._changed(watches)
        if not written and not arguments and type(value) in reach.PLAIN:
            return [pickle.dumps((seconds, value, "", None), 5)]
        numbers = self._numbers | {id(it): number for number, it, _ in lent}
        packer = self.packer()
        parts = packer.pack((seconds, value, "", None))
        if written:  # large buffers are sent from where they are
            parts = [parts[0], *(memoryview(bytes(part)) for part in parts[1:])]
        met = numbers.keys() & packer.memo.copy().keys()
        holds_ours = any(not isinstance(self.objects.get(numbers[i]), CODE) for i in met)
        refusal, edits = "", self._undo(written, numbers)
        for watch in arguments:
            try:
                edits.append(_edit(watch, watch.kind.read(watch.it)))
            except Exception as error:
                refusal = f"{type(watch.it).__name__}: {error}"
        if not (edits or refusal or holds_ours):
            return parts
        try:
            writes = SharingPacker(numbers).pack((refusal, edits, *[value] * holds_ours))
        except Exception as error:
            writes = pack((str(error), ()))
        return [pickle.dumps(len(parts)), *map(memoryview, (*parts, *writes))]

    def packer(self) -> Packer:
        return Packer(self._numbers)

    def undo(self) -> None:
        self._undo(self._changed(self._watches.values()), self._numbers)

    def _undo(self, written: list[Watch], numbers: Mapping[int, int]) -> list[Edit]:
        """What cannot be sent or undone stays, such as a connection opened on first use."""
        edits = []
        for watch in written:
            it, kind = watch.it, watch.kind
            try:
                now = kind.read(it)
                edit = _edit(watch, now)
                if not _can_send(edit, numbers):
                    if not isinstance(watch.seen, dict):
                        raise contents.UnwritableError
                    removed, changed = edit[2]
                    local = {k: v for k, v in changed.items() if not _can_send(v, numbers)}
                    watch.seen = watch.seen | local
                    edit = *edit[:2], (removed, {k: v for k, v in changed.items() if k not in local})
                kind.apply(it, kind.edit(now, watch.seen))
                edits.append(edit)
            except Exception:
                pass
            try:
                watch.seen = kind.read(it)
            except Exception:
                self._watches = {key: w for key, w in self._watches.items() if w is not watch}
        return edits


class OwnSelector:
    """In a worker, the selector whose function is running. A recursive call stays here."""

    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


OWN_SELECTOR = OwnSelector()


def _own_selector() -> OwnSelector:
    return OWN_SELECTOR


def _edit(watch: Watch, now: Any) -> Edit:
    return KINDS.index(watch.kind), watch.it, watch.kind.edit(watch.seen, now)


def _apply(edits: Iterable[Edit]) -> None:
    for index, it, edit in edits:
        KINDS[index].apply(it, edit)


def _can_send(value: Any, numbers: Mapping[int, int]) -> bool:
    try:
        SharingPacker(numbers, _refuse_resources).pack(value)
    except Exception:
        return False
    return True


def _refuse_resources(it: Any) -> None:
    if reach.is_resource(it):
        raise contents.UnwritableError


def _refuse_overlaps(written: list[Any], arguments: Iterable[Any]) -> None:
    """The worker had a copy of each array, so a write to one did not show in the other."""
    arrays = [it for it in arguments if isinstance(it, np.ndarray)]
    if len(arrays) < 2:
        return
    low, high = np.array([byte_bounds(it) for it in arrays]).T
    for it in written:
        if isinstance(it, np.ndarray):
            start, end = byte_bounds(it)
            for place in np.flatnonzero((low < end) & (start < high)):
                if arrays[place] is not it and np.shares_memory(it, arrays[place]):
                    raise contents.UnwritableError("it shares memory with another array argument")


def _without_hooks(it: Any, now: dict[str, Any]) -> dict[str, Any]:
    """An imported class keeps its own descriptors and special methods."""
    if not isinstance(it, type):
        return now
    return {
        name: value
        for name, value in now.items()
        if not name.startswith("__")
        and (isinstance(value, FunctionType) or not isinstance(value, contents.METHODS))
    }


def _scope(facts: dict[str, Any], is_imported: bool) -> Scope:
    if is_imported:
        module = origins.imported(facts["__name__"])
    else:
        module = ModuleType(str(facts["__name__"]))
        vars(module).update(facts, __builtins__=__builtins__)
    return Scope(vars(module), module)


def _function(code: Any, scope: Scope, name: str, cells: Any) -> FunctionType:
    return FunctionType(code, scope.namespace, name, None, cells)


def _cell() -> CellType:
    return CellType()


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _set_attributes(it: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(it, name, value)
