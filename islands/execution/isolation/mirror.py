"""Keeps a worker's copies of the caller's objects in step with them.

The caller's objects are the truth. Before a call, the worker gets what has changed in them. After
it, the worker reports what the function wrote and undoes it. The caller repeats a winner's writes,
and they reach every worker as changes like any other.

An object's number is its `id` in the caller, which keeps it alive for as long as it is mirrored.
The objects in one call's arguments are numbered from -1 down.
"""

import copyreg
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from yielory.islands.execution.isolation import contents, origins, reach, replica
from yielory.islands.execution.isolation.channel import Packer, Parts, SharingPacker, unpack
from yielory.islands.execution.isolation.contents import (
    ATTRIBUTES,
    ENVIRONMENT,
    KINDS,
    Contents,
    Scope,
    Watch,
    apply_all,
    changed_among,
)
from yielory.protocol.errors import InputError

_CACHED = type(functools.cache(len))
_MODULE_FACTS = ("__name__", "__package__", "__file__")


class Mirror:
    """The caller's side, for one worker, which starts with the environment as it is now."""

    def __init__(self, is_own: Callable[[Any], bool]) -> None:
        """`is_own` tells the selector that makes the calls from any other."""
        self.objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # by `id`
        self._watches: dict[tuple[int, Contents], Watch] = {}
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
        if is_known and not changed_among(self._watches.values()):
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
        if type(it) is functools.cached_property:  # it holds a lock before Python 3.12
            return type(it), (it.func,), {"attrname": it.attrname}
        if id(it) not in walk.found:
            return None
        if route := walk.routes.get(id(it)):
            return origins.follow, route
        if isinstance(it, Scope):
            facts = {name: it.namespace.get(name) for name in _MODULE_FACTS}
            return replica.make_scope, (facts, walk.is_imported(it))
        if scope := walk.scope_of.get(id(it)):
            if isinstance(it, ModuleType):
                return getattr, (scope, "module")
            names = {name: getattr(it, name) for name in ("__qualname__", "__module__", "__doc__")}
            state = {**names, "__annotations__": it.__annotations__, **ATTRIBUTES.read(it)}
            made = it.__code__, scope, it.__name__, it.__closure__
            # Loading an object may call its methods, before the scope has been filled.
            used = reach.names_in(it.__code__)[0]
            values = {name: it.__globals__[name] for name in used if name in it.__globals__}
            return replica.make_function, made, (state, values), None, None, replica.fill_function
        if isinstance(it, CellType):
            return replica.make_cell, (), ATTRIBUTES.read(it), None, None, replica.set_attributes
        if isinstance(it, _CACHED):
            return replica.make_cached, (it.__wrapped__, it.cache_parameters())
        if contents.is_selector(it):
            if self._is_own(it):
                return replica.own_selector, ()
            return copyreg.__newobj__, (type(it),), it.__getstate__()  # type: ignore[attr-defined]
        return None

    def request(self, call: tuple[Any, ...], data: reach.Data | None) -> Parts:
        """`data` holds the arguments whose writes are wanted, if any are."""
        if data is None:
            return Packer(self._numbers).pack((*call, ([], [], [])))
        is_shared = data.leave_out(self.objects)
        others = [(it, [*map(KINDS.index, kinds)]) for it, kinds in data.found.values()]
        lent = [*data.lists.values()], [*data.dicts.values()], others
        return (SharingPacker if is_shared else Packer)(self._numbers).pack((*call, lent))

    def writes(self, packed: Parts, data: reach.Data | None) -> Callable[[Any], Any]:
        """A function that makes the worker's writes, and gives the value with our own objects."""
        lent = data.objects() if data else []
        objects = self.objects | dict(zip(itertools.count(-1, -1), lent, strict=False))

        def commit(value: Any) -> Any:
            try:
                refusal, edits, *same_value = unpack(packed, objects)
                if refusal:
                    raise contents.UnwritableError(refusal)
                _refuse_overlaps([it for _, it, _ in edits], lent)
                apply_all(edits)
            except Exception as error:
                raise InputError(
                    "what the function wrote in its worker process cannot be repeated on the "
                    f"caller's objects: {error}. Return the new value instead"
                ) from error
            return same_value[0] if same_value else value

        return commit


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
