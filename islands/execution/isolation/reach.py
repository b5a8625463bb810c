"""Finds the mutable objects that a function or an argument can reach."""

import array
import ctypes
import dis
import io
import itertools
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
from functools import cached_property, lru_cache, partial, partialmethod
from importlib.util import resolve_name
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from yielory.islands.execution.isolation import contents, origins
from yielory.islands.execution.isolation.channel import CODE, PLAIN, unpack
from yielory.islands.execution.isolation.contents import (
    ATTRIBUTES,
    GLOBALS,
    PICKLED,
    Contents,
    Scope,
)

Kinds = tuple[Contents, ...]

_CONSTANT = (
    Enum, Decimal, Fraction, PurePath, range, re.Pattern, date, time, timedelta, CodeType,
    np.number, np.bool_, np.dtype, np.ufunc, type(os.environ),
)  # fmt: skip
# Immutable, or nearly: only what they refer to is followed.
_LINKS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    defaultdict: ("default_factory",),
    FunctionType: ("__closure__",),
}
_CONTAINERS: tuple[tuple[Any, Contents], ...] = (
    (dict, contents.ENTRIES),
    (list | deque, contents.ITEMS),
    (set, contents.MEMBERS),
    (bytearray | array.array, contents.ELEMENTS),
)
_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
_NEUTRAL_BASES = ("abc", "typing", "collections.abc", "builtins")


class Data:
    """A walk through arguments, a level at a time. It stops at code, and lists that."""

    def __init__(self, level: list[Any]) -> None:
        self.lists: dict[int, Any] = {}
        self.dicts: dict[int, Any] = {}
        self.found: dict[int, tuple[Any, Kinds]] = {}  # all the others
        self.code: dict[int, Any] = {}
        while not (met := set(map(type, level))) <= PLAIN:
            following: list[Any] = []
            for kind in met - PLAIN:
                group = level if len(met) == 1 else [it for it in level if type(it) is kind]
                following += self._enter(kind, group)
            level = following

    def objects(self) -> list[Any]:
        return [*self.lists.values(), *self.dicts.values(), *(it for it, _ in self.found.values())]

    def leave_out(self, known: dict[int, Any]) -> bool:
        """Returns whether there were any."""
        has_any = False
        for table in (self.lists, self.dicts, self.found):
            for number in table.keys() & known.keys() if table else ():
                has_any = True
                del table[number]
        return has_any

    def _enter(self, kind: type, group: list[Any]) -> Iterable[Any]:
        if kind is list or kind is dict:
            table = self.lists if kind is list else self.dicts
            new = {id(it): it for it in group if id(it) not in table}
            table.update(new)
            group = [*new.values(), *map(dict.values, new.values() if kind is dict else ())]
        elif issubclass(kind, CODE) or contents.is_selector(group[0]):
            self.code.update((id(it), it) for it in group)
            return ()
        elif kind is not tuple and kind is not frozenset:
            group = [self._add(it) for it in group if id(it) not in self.found]
        return itertools.chain.from_iterable(group)

    def _add(self, it: Any) -> list[Any]:
        kinds = () if isinstance(it, np.ndarray) and not it.flags.writeable else _kinds(it)
        self.found[id(it)] = it, kinds
        return _children(it, kinds)


class State:
    """A walk through functions, and the globals, closures and attributes that they use.

    It stays out of libraries. `routes` lead to what a worker must get from its own imports.
    """

    def __init__(
        self, roots: list[Any], is_own: Callable[[Any], bool], last: "State | None"
    ) -> None:
        self.found: dict[int, tuple[Any, Kinds]] = {}
        self._parents: dict[int, Any] = {}
        self.scopes: dict[tuple[int, bool], Scope] = {}
        self.scope_of: dict[int, Scope] = {}  # for functions and modules
        self.routes: dict[int, origins.Route] = {}
        self._is_own, self._last = is_own, last or self
        self._names: set[str] = set()  # that any of the code mentions
        self._modules: list[ModuleType] = []
        self._visit(roots)
        size = -1
        while size != len(self._parents):  # a module's attribute may be code with more names
            size = len(self._parents)
            for module in self._modules:
                self._look_into(module)
            for scope in list(self.scopes.values()):
                self._visit(list(GLOBALS.read(scope).values()), scope)
        del self._last

    def is_imported(self, scope: Scope) -> bool:
        return self.scopes.get((id(scope.namespace), True)) is scope

    def _visit(self, items: Iterable[Any], parent: Any = None) -> None:
        pending = [(items, parent)]
        while pending:
            items, parent = pending.pop()
            for it in () if set(map(type, items)) <= PLAIN else items:
                if type(it) is tuple or type(it) is frozenset:
                    pending.append((it, parent))
                elif type(it) not in PLAIN and id(it) not in self._parents:
                    self._parents[id(it)] = parent
                    pending.append((self._enter(it), it))

    def _add(self, it: Any, kinds: Kinds) -> list[Any]:
        self.found[id(it)] = it, kinds
        return _children(it, kinds)

    def _enter(self, it: Any) -> list[Any]:
        if type(it) is list or type(it) is dict:
            return self._add(it, _kinds(it))
        if contents.is_selector(it):
            self.found[id(it)] = it, ()
            if self._is_own(it):
                return []
            return list(it.__yielory_nested__()[0])
        if isinstance(it, ModuleType):
            self.found[id(it)] = it, ()
            self._modules.append(it)
            return []
        if isinstance(it, type | FunctionType) or _is_wrapper(it):
            return self._enter_code(it)
        if isinstance(it, contents.METHODS):  # it stays in its class
            return _children(it, ())
        if id(it) in self._last.routes:
            self.routes[id(it)] = self._last.routes[id(it)]
            return self._add(it, ())
        kinds = self._last.found[id(it)][1] if id(it) in self._last.found else _kinds(it)
        if id(it) not in self._last.found:
            travels = _travels(it, kinds)
            if (not travels or contents.is_resource(it)) and (route := self._route(it)):
                self.routes[id(it)] = route
            if not travels or id(it) in self.routes:
                kinds = ()
        if isinstance(it, np.ndarray) and _is_frozen(it):
            kinds = ()
        children = self._add(it, kinds)
        for kind in kinds:
            if isinstance(kind, contents.Pickled):
                children += kind.read(it)[2].values()  # the code in it
        return children

    def _enter_code(self, it: Any) -> list[Any]:
        if route := origins.route_by_name(it):
            if not origins.is_users(origins.home(it)):
                return []
            self.routes[id(it)] = route
        if isinstance(it, type):
            if not _is_users(it):
                return []
            is_enum = isinstance(it, EnumType)
            methods = [m for m in vars(it).values() if _links(m)]
            kinds = () if is_enum else (contents.CLASS_ATTRIBUTES,)
            return [*self._add(it, kinds), *it.__bases__, *methods]
        if not isinstance(it, FunctionType) or not origins.is_users(it.__globals__):
            # A library's wrapper keeps its cache or its compiled code in the worker.
            self.found[id(it)] = it, ()
            cells = () if route else getattr(it, "__closure__", None)
            overloads = getattr(it, "registry", {}).values()  # of `singledispatch`
            return [getattr(it, "__wrapped__", None), cells, *overloads]
        namespace = it.__globals__
        used, names, imports = names_in(it.__code__)
        if "globals" in used:
            used = (*used, *_public(namespace))
        self._names.update(names)
        # A module is imported only if it is needed: a lambda may use nothing of its own module.
        is_needed = route or any(
            not isinstance(namespace.get(name, sys), ModuleType) for name in used
        )
        scope = self._scope(it, namespace, bool(is_needed))
        scope.names.update(dict.fromkeys(used))
        children = self._add(it, (ATTRIBUTES,))
        if route:  # the worker's own has its own cells
            children = [*ATTRIBUTES.children(it)]
        for level, name in imports:
            package = namespace.get("__package__")
            module = sys.modules.get(
                resolve_name("." * level + name, package) if level and package else name
            )
            own = getattr(module, "__dict__", {})
            if origins.is_importable(own) and origins.is_users(own):
                children.append(module)
        return children

    def _scope(self, user: Any, namespace: dict[str, Any], is_needed: bool) -> Scope:
        key = id(namespace), is_needed and origins.is_importable(namespace)
        if key not in self.scopes:
            scope = self.scopes[key] = self._last.scopes.get(key) or Scope(namespace)
            scope.names = {}
            self.found[id(scope)] = scope, (GLOBALS,)
        self.scope_of[id(user)] = self.scopes[key]
        return self.scopes[key]

    def _look_into(self, module: ModuleType) -> None:
        if type(module) is not ModuleType:  # looking into a lazy one would load it
            return
        namespace = vars(module)
        if "__path__" in namespace:  # a worker must import these too
            parts = (sys.modules.get(f"{module.__name__}.{name}") for name in self._names)
            self._visit([part for part in parts if part])
        if origins.is_users(namespace):
            is_dynamic = not self._names.isdisjoint(("getattr", "vars", "__dict__"))
            names = self._names.union(_public(namespace)) if is_dynamic else self._names
            scope = self._scope(module, namespace, True)
            scope.names.update(dict.fromkeys(sorted(_public(names))))

    def _route(self, it: Any) -> origins.Route | None:
        steps: list[Any] = []
        while (parent := self._parents.get(id(it))) is not None:
            if (step := _steps(parent, it)) is None:
                return None
            steps, it = step + steps, parent
            if isinstance(it, Scope):
                name = it.namespace.get("__name__", "")
                return (name, steps[0][1], steps[1:]) if self.is_imported(it) else None
            if route := self.routes.get(id(it)):
                return route[0], route[1], [*route[2], *steps]
        return None


def _children(it: Any, kinds: Kinds) -> list[Any]:
    children = [child for kind in kinds for child in kind.children(it)]
    children += [getattr(it, name) for name in _links(it)]
    if isinstance(it, tuple | frozenset):
        children += it
    return [*children, type(it)] if _is_users(type(it)) else children


def _steps(parent: Any, child: Any) -> list[Any] | None:
    items: Any = GLOBALS.read(parent) if isinstance(parent, Scope) else parent
    if isinstance(parent, list | tuple | deque):
        items = dict(enumerate(parent))
    attributes = {name: getattr(parent, name) for name in _links(parent)} | ATTRIBUTES.read(parent)
    for get, values in ((operator.getitem, items), (getattr, attributes)):
        for key, value in values.items() if isinstance(values, dict) else ():
            if value is child:
                return [(get, key)]
            if type(value) is tuple and (rest := _steps(value, child)):
                return [(get, key), *rest]
    return None


def _kinds(it: Any) -> Kinds:
    if isinstance(it, np.ndarray):
        elements = contents.ITEMS if it.dtype == object else contents.ELEMENTS
        if it.dtype.hasobject and elements is contents.ELEMENTS:
            return (PICKLED,)
        if type(it).__reduce__ is not np.ndarray.__reduce__:
            return (PICKLED,)
        return (elements,) if it.itemsize else ()
    kinds = _kinds_of(type(it))
    if kinds and isinstance(kinds[0], contents.Pickled):
        try:
            return () if _is_wrapper(it) or isinstance(contents.reduced(it), str) else kinds
        except Exception:
            return ()
    return kinds


@contents.per_class
def _kinds_of(kind: type) -> Kinds:
    attributes = (ATTRIBUTES,) if kind.__dictoffset__ or hasattr(kind, "__slots__") else ()
    if kind in (CellType, types.SimpleNamespace, partial):
        return (ATTRIBUTES,)
    for base, container in _CONTAINERS:
        if issubclass(kind, base):
            return (container, *attributes)
    if issubclass(kind, (*_CONSTANT, *_LINKS)) or kind is object:
        return ()
    is_default = all(getattr(kind, n, None) is getattr(object, n, None) for n in _PICKLING)
    if attributes and (is_default or issubclass(kind, tuple | frozenset)):
        return attributes
    return (contents.PICKLED_PARTS if _is_users(kind) else PICKLED,)


_is_users = contents.per_class(origins.is_users_class)


def _links(it: Any) -> tuple[str, ...]:
    return ("__wrapped__",) if _is_wrapper(it) else _links_of(type(it))


@contents.per_class
def _links_of(kind: type) -> tuple[str, ...]:
    return next((_LINKS[base] for base in kind.__mro__ if base in _LINKS), ())


def _is_wrapper(it: Any) -> bool:
    """Such as `lru_cache` and `numba.njit` make."""
    if not callable(it) or type(it) in _LINKS or _is_users(type(it)):
        return False
    return "__wrapped__" in getattr(it, "__dict__", ())


def _is_frozen(it: Any) -> bool:
    while isinstance(it, np.ndarray) and not it.flags.writeable:
        it = it.base
    return it is None or isinstance(it, bytes)


def _travels(it: Any, kinds: Kinds) -> bool:
    """Whether it survives pickling. Containers and the user's own objects go part by part."""
    if isinstance(it, ctypes.CDLL | io.TextIOWrapper):  # they pickle, but not as themselves
        return False
    if isinstance(it, (np.ndarray, dict, list, deque, set, CellType, *_CONSTANT, *_LINKS)):
        return True
    bases = type(it).__mro__[:-1]
    is_users = all(_is_users(base) or base.__module__ in _NEUTRAL_BASES for base in bases)
    if kinds == (ATTRIBUTES,) and is_users:
        return True
    try:
        if not isinstance(contents.reduced(it), str):
            *packed, parts = PICKLED.read(it)
            for part in packed:
                unpack([part], parts)
    except Exception:
        return False
    return True


def _public(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith("__")]


@lru_cache(4096)
def names_in(code: CodeType) -> tuple[tuple[str, ...], set[str], list[tuple[int, str]]]:
    """The globals that it uses, all the names that it mentions, and what it imports."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    used = [step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    names = set(code.co_names)
    imports = [
        (steps[place - 2].argval, name)
        for place, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
        for name in (step.argval, step.argval.partition(".")[0])
    ]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner = names_in(constant)
            used, names, imports = [*used, *inner[0]], names | inner[1], imports + inner[2]
    return tuple(used), names, imports
