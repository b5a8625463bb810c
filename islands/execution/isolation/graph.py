"""Finds the mutable objects that arguments and functions can reach."""

import array
import ctypes
import io
import operator
import os
import re
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, EnumType
from fractions import Fraction
from functools import cached_property, partial, partialmethod
from itertools import chain
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from yielory.islands.execution.isolation import modules, object_types, snapshot
from yielory.islands.execution.isolation.channel import ATOMIC, loads
from yielory.islands.execution.isolation.modules import Globals, ImportPath, is_user_class
from yielory.islands.execution.isolation.object_types import is_code, is_resource, is_selector
from yielory.islands.execution.isolation.snapshot import ATTRIBUTES, METHODS, OPAQUE, Kind, Opaque

_IMMUTABLE = (
    Enum, Decimal, Fraction, PurePath, range, re.Pattern, date, time, timedelta, CodeType,
    np.number, np.bool_, np.dtype, np.ufunc, type(os.environ),
)  # fmt: skip
# Read-only attributes, or nearly: they are followed, but not tracked.
_REFERENCES: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    defaultdict: ("default_factory",),
}
_CONTAINERS: dict[Any, Kind] = {
    dict: snapshot.DICT,
    list | deque: snapshot.ITEMS,
    set: snapshot.SET,
    bytearray | array.array: snapshot.BUFFER,
}
_PICKLE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
_STATELESS_BASES = ("abc", "typing", "collections.abc", "builtins")


class Graph:
    """The objects that some roots can reach. It stops at code, and lists that."""

    def __init__(self, roots: list[Any]) -> None:
        self.objects: dict[int, Any] = {}  # by `id`
        self.mutable: dict[Kind, list[Any]] = defaultdict(list)
        self.lists: list[Any] = []  # these two are not in `mutable`: there may be millions
        self.dicts: list[Any] = []
        self.code: list[Any] = []
        self._visit(roots)

    def _visit(self, level: list[Any]) -> None:
        while not ATOMIC.issuperset(map(type, level)):
            new = (it for it in level if type(it) not in ATOMIC and id(it) not in self.objects)
            level = list(chain.from_iterable(map(self._expand, new)))

    def _expand(self, it: Any) -> Iterable[Any]:
        """Records an object, and returns its children."""
        if type(it) is tuple or type(it) is frozenset:
            return it
        self.objects[id(it)] = it
        if type(it) is list:
            self.lists.append(it)
            return it
        if type(it) is dict:
            self.dicts.append(it)
            return [*it, *it.values()]
        if is_code(it) or _is_wrapper(it):
            return self._expand_code(it)
        return self._track(it, self._kinds(it))

    def _expand_code(self, it: Any) -> Iterable[Any]:
        self.code.append(it)
        return ()

    def _kinds(self, it: Any) -> tuple[Kind, ...]:
        return _kinds(it)

    def _track(self, it: Any, kinds: tuple[Kind, ...]) -> list[Any]:
        children = [*_references(it).values(), *(it if isinstance(it, tuple | frozenset) else ())]
        for kind in kinds:
            self.mutable[kind].append(it)
            children += kind.children(it)
        return [*children, type(it)] if is_user_class(type(it)) else children


class StateGraph(Graph):
    """Goes on through the user's code, to the globals, closures and attributes that it uses."""

    def __init__(
        self, roots: list[Any], is_own: Callable[[Any], bool], previous: "StateGraph | None"
    ) -> None:
        self.imported: dict[int, ImportPath] = {}  # what a worker gets from its own imports
        self.globals_of: dict[int, Globals] = {}  # by the `id` of a function or module
        self._globals: dict[tuple[int, bool], Globals] = {}
        self._parents: dict[int, Any] = {}
        self._names: set[str] = set()  # that any of the code mentions
        self._is_own, self._previous = is_own, previous or self
        self._pickled: set[int] = set()  # found to be picklable, which is slow to find out
        super().__init__(roots)
        size = 0
        while size != len(self.objects):  # a module's attribute may be code with more names
            size = len(self.objects)
            for module in self.code:
                self._visit_module(module)
            for each in list(self._globals.values()):
                self._visit(self._adopt(each, each.read().values()))
        self.mutable[snapshot.ITEMS] += self.lists
        self.mutable[snapshot.DICT] += self.dicts
        del self._previous  # or every earlier graph would stay alive

    def _expand(self, it: Any) -> Iterable[Any]:
        return self._adopt(it, super()._expand(it))

    def _adopt(self, parent: Any, children: Iterable[Any]) -> list[Any]:
        children = [it for it in children if type(it) not in ATOMIC and id(it) not in self.objects]
        for child in children:
            self._parents.setdefault(id(child), parent)
        return children

    def _kinds(self, it: Any) -> tuple[Kind, ...]:
        if isinstance(it, METHODS):  # it stays in its class
            del self.objects[id(it)]
            return ()
        kinds = _kinds(it)
        if path := self._previous.imported.get(id(it)):
            self.imported[id(it)] = path
            return ()
        is_picklable = id(it) in self._previous._pickled or _is_picklable(it, kinds)
        if (not is_picklable or is_resource(it)) and (path := self._import_path(it)):
            self.imported[id(it)] = path
            return ()
        if is_picklable:
            self._pickled.add(id(it))
        return kinds if is_picklable else ()

    def _track(self, it: Any, kinds: tuple[Kind, ...]) -> list[Any]:
        code = [c for kind in kinds if isinstance(kind, Opaque) for c in kind.read(it)[2].values()]
        return super()._track(it, kinds) + code

    def _expand_code(self, it: Any) -> Iterable[Any]:
        if is_selector(it):
            return () if self._is_own(it) else it.__yielory_nested__()[0]
        if isinstance(it, ModuleType):
            return super()._expand_code(it)  # which attributes are used is known only later
        if path := modules.import_path(it):
            if not modules.is_user_module(modules.defining_module(it)):
                return ()
            self.imported[id(it)] = path
        if isinstance(it, type):
            if not is_user_class(it):
                return ()
            methods = [m for m in vars(it).values() if _is_wrapper(m) or isinstance(m, METHODS)]
            kinds = () if isinstance(it, EnumType) else (snapshot.CLASS,)
            return [*self._track(it, kinds), *it.__bases__, *methods]
        cells = None if path else getattr(it, "__closure__", None)  # an import makes its own
        if isinstance(it, FunctionType) and modules.is_user_module(it.__globals__):
            return [*self._expand_function(it), cells]
        # A library's wrapper is not tracked: its cache or compiled code stays in the worker.
        overloads = getattr(it, "registry", {}).values()  # of `singledispatch`
        return [getattr(it, "__wrapped__", None), cells, *overloads]

    def _expand_function(self, it: FunctionType) -> list[Any]:
        namespace, names = it.__globals__, modules.names_in(it.__code__)
        used = [*names.globals, *(_public(namespace) if "globals" in names.globals else ())]
        self._names.update(names.mentioned)
        # A module is imported only if it is needed: a lambda may use nothing of its own module.
        is_needed = id(it) in self.imported or any(
            not isinstance(namespace.get(name, sys), ModuleType) for name in used
        )
        self._use_globals(it, namespace, used, is_needed)
        return [*self._track(it, (ATTRIBUTES,)), *modules.user_imports(it)]

    def _visit_module(self, module: ModuleType) -> None:
        if type(module) is not ModuleType:  # looking into a lazy one would load it
            return
        namespace = vars(module)
        if "__path__" in namespace:  # a worker must import the submodules too
            self._visit([sys.modules.get(f"{module.__name__}.{name}") for name in self._names])
        if modules.is_user_module(namespace):
            is_dynamic = not self._names.isdisjoint(("getattr", "vars", "__dict__"))
            names = self._names.union(namespace) if is_dynamic else self._names
            self._use_globals(module, namespace, sorted(_public(names)), True)

    def _use_globals(
        self, user: Any, namespace: dict[str, Any], names: list[str], is_needed: bool
    ) -> None:
        is_imported = is_needed and modules.is_importable(namespace)
        if (key := (id(namespace), is_imported)) not in self._globals:
            new = self._previous._globals.get(key) or Globals(namespace, is_imported)
            self._globals[key] = self.objects[id(new)] = new
            self.mutable[snapshot.GLOBALS].append(new)
            new.names = {}
        self.globals_of[id(user)] = self._globals[key]
        self._globals[key].names.update(dict.fromkeys(names))

    def _import_path(self, it: Any) -> ImportPath | None:
        """How a worker finds the counterpart that its own import made, if it makes one."""
        steps: list[Any] = []
        while id(it) not in self.imported:
            parent = self._parents.get(id(it))
            if (step := _step(parent, it)) is None:
                return None
            if isinstance(parent, Globals):
                name = parent.namespace.get("__name__", "")
                return (name, step[1], steps) if parent.is_imported else None
            steps, it = [step, *steps], parent
        module, name, first_steps = self.imported[id(it)]
        return module, name, [*first_steps, *steps]


def _step(parent: Any, child: Any) -> tuple[Callable[..., Any], Any] | None:
    items = parent.read() if isinstance(parent, Globals) else parent
    if isinstance(parent, list | tuple | deque):
        items = dict(enumerate(parent))
    attributes = _references(parent) | ATTRIBUTES.read(parent)
    for get, values in ((operator.getitem, items), (getattr, attributes)):
        for key, value in values.items() if isinstance(values, dict) else ():
            if value is child:
                return get, key
    return None


def _kinds(it: Any) -> tuple[Kind, ...]:
    """The kinds of contents in which it can change."""
    if isinstance(it, np.ndarray):
        if _is_read_only(it) or not it.itemsize:
            return ()
        if type(it).__reduce__ is not np.ndarray.__reduce__:
            return (OPAQUE,)
        if it.dtype.hasobject:
            return (snapshot.ITEMS if it.dtype == object else OPAQUE,)
        return (snapshot.BUFFER,)
    kinds = _kinds_of_class(type(it))
    try:
        is_singleton = kinds and isinstance(kinds[0], Opaque) and type(snapshot.reduce(it)) is str
    except Exception:
        return ()
    return () if is_singleton else kinds


@object_types.cached_per_class
def _kinds_of_class(cls: type) -> tuple[Kind, ...]:
    attributes = (ATTRIBUTES,) if cls.__dictoffset__ or hasattr(cls, "__slots__") else ()
    if cls in (CellType, types.SimpleNamespace, partial):
        return (ATTRIBUTES,)
    for base, container in _CONTAINERS.items():
        if issubclass(cls, base):
            return (container, *attributes)
    if issubclass(cls, (*_IMMUTABLE, *_REFERENCES)) or cls is object:
        return ()
    is_default = all(getattr(cls, n, None) is getattr(object, n, None) for n in _PICKLE_HOOKS)
    if attributes and (is_default or issubclass(cls, tuple | frozenset)):
        return attributes
    return (snapshot.USER_OPAQUE if is_user_class(cls) else OPAQUE,)


def _references(it: Any) -> dict[str, Any]:
    names = next((_REFERENCES[base] for base in type(it).__mro__ if base in _REFERENCES), ())
    return {name: getattr(it, name) for name in names}


def _is_wrapper(it: Any) -> bool:
    """Such as `lru_cache` and `numba.njit` make."""
    if not callable(it) or type(it) in _REFERENCES or is_user_class(type(it)):
        return False
    return "__wrapped__" in getattr(it, "__dict__", ())


def _is_read_only(it: Any) -> bool:
    while isinstance(it, np.ndarray) and not it.flags.writeable:
        it = it.base
    return it is None or isinstance(it, bytes)


def _is_picklable(it: Any, kinds: tuple[Kind, ...]) -> bool:
    """Containers and the user's own objects always are: each child is judged by itself."""
    if isinstance(it, ctypes.CDLL | io.TextIOWrapper):  # they pickle, but not as themselves
        return False
    if isinstance(it, (np.ndarray, dict, list, deque, set, CellType, *_IMMUTABLE, *_REFERENCES)):
        return True
    bases = type(it).__mro__
    is_users = all(is_user_class(base) or base.__module__ in _STATELESS_BASES for base in bases)
    try:
        if not (kinds == (ATTRIBUTES,) and is_users) and type(snapshot.reduce(it)) is not str:
            arguments, state, shared = OPAQUE.read(it)
            loads([arguments], shared), loads([state], shared)
    except Exception:
        return False
    return True


def _public(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith("__")]
