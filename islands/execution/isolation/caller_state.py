"""The caller's half of the sync with one worker. `worker_state.py` is the other half."""

import copyreg
import functools
import os
import sys
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from yielory.islands.execution.isolation import modules, snapshot, worker_state
from yielory.islands.execution.isolation.channel import CODE, Frames, Pickler, SharingPickler, loads
from yielory.islands.execution.isolation.graph import Graph, StateGraph
from yielory.islands.execution.isolation.object_types import is_selector
from yielory.islands.execution.isolation.snapshot import ENVIRON, KINDS, PatchError, Snapshot
from yielory.protocol.errors import InputError

_LRU_CACHE = type(functools.cache(len))
_FUNCTION_METADATA = ("__qualname__", "__module__", "__doc__", "__annotations__")


class CallerState:
    def __init__(self, is_own: Callable[[Any], bool]) -> None:
        """`is_own` tells the selector that makes the calls from any other."""
        self.objects: dict[int, Any] = {}  # held, so that their ids stay theirs
        self._keys: dict[int, int] = {}
        # The worker starts with the environment as it is now.
        self._snapshots = {(id(os.environ), KINDS.index(ENVIRON)): Snapshot(os.environ, ENVIRON)}
        self._is_own = is_own
        self._graph: StateGraph | None = None
        self._roots: dict[int, Any] = {}  # the functions and classes of earlier calls
        self._module_count = 0

    def sync(self, function: Any, code: list[Any]) -> Frames | None:
        """What the worker lacks in order to call `function` on arguments that hold `code`."""
        roots = [function, *code]
        is_known = all(id(it) in self.objects for it in roots)
        is_current = is_known and self._module_count == len(sys.modules)
        if is_current and not snapshot.dirty(self._snapshots.values()):
            return None
        try:
            update = self._update([*self._roots.values(), *roots])
        except PatchError:
            raise
        except Exception:  # another function's state must not fail this one
            update, self._roots = self._update(roots), {}
        # Functions among the arguments may be new each time, so they are not kept.
        self._roots |= {id(it): it for it in roots if it is function or isinstance(it, type)}
        return update

    def _update(self, roots: list[Any]) -> Frames:
        self._module_count = 0  # out of date until this has succeeded
        graph = StateGraph([*roots, os.environ], self._is_own, self._graph)
        graph.mutable[ENVIRON].append(os.environ)
        snapshots, patches = {}, []
        for index, kind in enumerate(KINDS):
            for it in graph.mutable[kind]:
                old = self._snapshots.get((id(it), index))
                is_clean = old and kind.matches(it, old.saved)
                now = snapshots[id(it), index] = old if old and is_clean else Snapshot(it, kind)
                if old and not is_clean:
                    patches.append(old.patch(now.saved))
                elif not old and (id(it) in graph.imported or kind is snapshot.GLOBALS):
                    patches.append((index, it, ((), _overrides(it, now.saved))))
        objects = graph.objects | {id(it): it for it in roots}
        new = {key: it for key, it in objects.items() if key not in self.objects}
        pickler = SharingPickler(self._keys, functools.partial(self._reduce, graph))
        update = pickler.dumps((new, list(objects), list(snapshots), patches))
        self.objects, self._keys = objects, {key: key for key in objects}
        self._snapshots, self._graph, self._module_count = snapshots, graph, len(sys.modules)
        return update

    def _reduce(self, graph: StateGraph, it: Any) -> Any:
        """Unlike cloudpickle's, these functions share their globals and cells across pickles."""
        if it is os.environ:
            return modules.resolve, ("os", "environ", ())
        if type(it) is functools.cached_property:  # it holds a lock before Python 3.12
            return type(it), (it.func,), {"attrname": it.attrname}
        if id(it) not in graph.objects:
            return None
        if path := graph.imported.get(id(it)):
            return modules.resolve, path
        if (its_globals := graph.globals_of.get(id(it))) and isinstance(it, ModuleType):
            return getattr, (its_globals, "module")
        if its_globals and isinstance(it, FunctionType):
            metadata = {name: getattr(it, name) for name in _FUNCTION_METADATA}
            # Unpickling an object may call its methods, before any patch has been applied.
            used = it.__globals__.keys() & modules.names_in(it.__code__).globals
            state = metadata | snapshot.ATTRIBUTES.read(it), {n: it.__globals__[n] for n in used}
            arguments = it.__code__, its_globals, it.__name__, it.__closure__
            return worker_state.new_function, arguments, state, None, None, worker_state.set_state
        if isinstance(it, CellType):
            state = snapshot.ATTRIBUTES.read(it), {}
            return worker_state.new_cell, (), state, None, None, worker_state.set_state
        if isinstance(it, _LRU_CACHE):
            return worker_state.new_lru_cache, (it.__wrapped__, it.cache_parameters())
        if is_selector(it):
            if self._is_own(it):
                return worker_state.OwnSelector, ()
            return copyreg.__newobj__, (type(it),), it.__getstate__()  # type: ignore[attr-defined]
        return None

    def request(self, call: tuple[Any, ...], arguments: Graph | None) -> Frames:
        """`arguments` is given if the function's writes to them are wanted."""
        if arguments is None:
            return Pickler(self._keys).dumps((*call, ([], [], [], {})))
        groups = [arguments.lists, arguments.dicts, *arguments.mutable.values()]
        if shared := arguments.objects.keys() & self.objects.keys():  # tracked as state already
            groups = [[it for it in group if id(it) not in shared] for group in groups]
        others = dict(zip(map(KINDS.index, arguments.mutable), groups[2:], strict=True))
        tracked = [*arguments.objects.values()], groups[0], groups[1], others
        shares_data = shared and not all(isinstance(self.objects[key], CODE) for key in shared)
        pickler = SharingPickler if shares_data else Pickler
        return pickler(self._keys).dumps((*call, tracked))

    def committer(self, writes: Frames, arguments: Graph | None) -> Callable[[Any], Any]:
        """A function that applies the worker's writes, and gives the value with our own objects."""
        passed = [*arguments.objects.values()] if arguments else []
        objects = self.objects | {~index: it for index, it in enumerate(passed)}

        def commit(value: Any) -> Any:
            try:
                problem, patches, *shared_value = loads(writes, objects)
                if problem:
                    raise PatchError(problem)
                _refuse_overlaps([it for _, it, _ in patches], passed)
                snapshot.apply_patches(patches)
            except Exception as error:
                raise InputError(
                    "what the function wrote in its worker process cannot be repeated on the "
                    f"caller's objects: {error}. Return the new value instead"
                ) from error
            return shared_value[0] if shared_value else value

        return commit


def _refuse_overlaps(written: list[Any], arguments: list[Any]) -> None:
    """The worker had a copy of each array, so a write to one did not show in the other."""
    arrays = [it for it in arguments if isinstance(it, np.ndarray)]
    if len(arrays) < 2:
        return
    low, high = np.array([byte_bounds(it) for it in arrays]).T
    for it in written:
        if isinstance(it, np.ndarray):
            start, end = byte_bounds(it)
            for index in np.flatnonzero((low < end) & (start < high)):
                if arrays[index] is not it and np.shares_memory(it, arrays[index]):
                    raise PatchError("it shares memory with another array argument")


def _overrides(it: Any, contents: dict[str, Any]) -> dict[str, Any]:
    """What to set on an imported object. A class keeps its descriptors and special methods."""
    if not isinstance(it, type):
        return contents
    return {
        name: value
        for name, value in contents.items()
        if not name.startswith("__")
        and (isinstance(value, FunctionType) or not isinstance(value, snapshot.METHODS))
    }
