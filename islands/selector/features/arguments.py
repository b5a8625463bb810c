"""Features read from a call's arguments, in constant time and without side effects.

A reader appends a value's numbers to a list and returns its kind: a hashable description of those
numbers and of its categories. Names are worked out only for a kind that has not been seen.
"""

import array
import contextlib
import dataclasses
import inspect
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from numbers import Real
from types import CodeType, NoneType
from typing import Any

import numpy as np

from yielory.islands.selector.features.categories import digest, is_dtype_class, label
from yielory.protocol.runs import FEATURE

LARGEST = float(np.finfo(FEATURE).max)
DEPTH = 2
MAX_PARTS = 16  # of a call, a named tuple or a dataclass
NO_COLUMN = ""  # a category that is all zeros
_SHORT_TUPLE = 8
SHORT_STRING = 32
_MAX_TYPES, _MAX_STRINGS = 256, 64
_CONTAINERS = (list, tuple, dict, set, frozenset, bytes, bytearray, range, deque, array.array)
_CONSTANT_TIME_NNZ = ("csr", "csc", "bsr", "coo", "dok")

# None is a number, and a string or a dtype is a category. An array is (dimensions, dtype).
# Anything else is a tuple of (template for the name, kind).
Kind = Any
Reader = Callable[[Any, list[float], int], Kind]
_LENGTH = ("len({})", None)


class ArgumentReader:
    """Safe to use from several threads: its caches only ever gain or lose whole entries."""

    def __init__(self, functions: Iterable[Any]) -> None:
        self._functions = functions
        self._readers: dict[type, Reader] = {}
        self.allowed_digests: frozenset[str] | None = None  # None: all
        self.string_kinds: dict[str, Kind] = {}  # of the first short ones

    def read(self, value: Any, numbers: list[float], depth: int = DEPTH) -> Kind:
        start = len(numbers)
        try:
            reader = self._readers.get(type(value)) or self._add_reader(type(value))
            return reader(value, numbers, depth)
        except Exception:  # a value that cannot be described must not fail the call
            del numbers[start:]
            return ()

    def describe(
        self, kinds: Sequence[Kind], keywords: Sequence[str]
    ) -> Iterator[tuple[str, str | None]]:
        """Each feature's name, and its category or None for the next of the numbers."""
        known, count = self.parameters, len(kinds) - len(keywords)
        names = [known[i] if i < len(known) else f"args[{i}]" for i in range(count)]
        names += [word if word in self._public else digest(word) for word in keywords]
        for name, kind in zip(names, kinds, strict=True):
            yield from _describe(name, kind)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        try:
            parameters = inspect.signature(next(iter(self._functions))).parameters.values()
        except Exception:
            return ()
        return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)

    @cached_property
    def _public(self) -> frozenset[str]:
        words: set[str] = set()
        for function in filter(None, list(self._functions)):
            with contextlib.suppress(Exception):
                words.update(_words(function))
        return frozenset(words)

    def _add_reader(self, cls: type) -> Reader:
        if len(self._readers) >= _MAX_TYPES:
            self._readers = {}
        reader = self._readers[cls] = self._reader_for(cls)
        return reader

    def _reader_for(self, cls: Any) -> Reader:
        if cls is NoneType:
            return lambda *_: "None"
        if issubclass(cls, Enum | type) or is_dtype_class(cls):
            return lambda value, *_: label(value) or ()
        if issubclass(cls, Real | Decimal | np.bool_):
            return _read_number
        if issubclass(cls, str):
            return self._read_string
        if any(base.__name__ in ("spmatrix", "sparray") for base in cls.__mro__):
            return _read_sparse
        if dataclasses.is_dataclass(cls):
            return partial(self._read_fields, [field.name for field in dataclasses.fields(cls)])
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return partial(self._read_fields, cls._fields)
        for base in _CONTAINERS:
            if issubclass(cls, base):
                return partial(self._read_container, base)
        return _read_array if hasattr(cls, "shape") else lambda *_: ()

    def _read_string(self, value: str, numbers: list[float], depth: int) -> Kind:
        numbers.append(length := str.__len__(value))
        if length > SHORT_STRING:
            return _LENGTH, ("{}", NO_COLUMN)
        text = given = str.__str__(value)
        if text not in self._public:
            text, allowed = digest(text), self.allowed_digests
            if allowed is not None and text not in allowed:
                text = NO_COLUMN
        kind = _LENGTH, ("{}", text)
        if len(self.string_kinds) < _MAX_STRINGS:
            self.string_kinds[given] = kind
        return kind

    def _read_fields(
        self, fields: Sequence[str], value: Any, numbers: list[float], depth: int
    ) -> Kind:
        return tuple(
            ("{}." + field, self.read(getattr(value, field, ()), numbers, depth - 1))
            for field in fields[: MAX_PARTS if depth > 0 else 0]
        )

    def _read_container(self, base: Any, value: Any, numbers: list[float], depth: int) -> Kind:
        # The built-in's own methods, since a subclass's may do anything.
        numbers.append(length := base.__len__(value))
        if base is tuple and length <= _SHORT_TUPLE and depth > 0:
            parts = enumerate(tuple.__iter__(value))
            return _LENGTH, *((f"{{}}[{i}]", self.read(x, numbers, depth - 1)) for i, x in parts)
        if (base is list or base is tuple) and length and depth >= 0:
            cls = type(first := base.__getitem__(value, 0))
            if cls is not int and cls is not float and _is_sized(cls):
                return _LENGTH, ("{}[0]", self.read(first, numbers, -1))
        return (_LENGTH,)


def _is_sized(cls: type) -> bool:
    return issubclass(cls, _CONTAINERS) or (
        hasattr(cls, "shape") and not issubclass(cls, np.generic)
    )


def _read_number(value: Any, numbers: list[float], depth: int) -> Kind:
    numbers.append(finite(value))
    return None


def finite(value: Any) -> float:
    """Within the range of a stored feature, or NaN. Raises what `float` does for a non-number."""
    try:
        number = math.nan if value is None else float(value)
    except OverflowError:
        return LARGEST if value > 0 else -LARGEST
    if -LARGEST <= number <= LARGEST:
        return number
    return math.copysign(LARGEST, number) if math.isfinite(number) else math.nan


def _read_array(value: Any, numbers: list[float], depth: int) -> Kind:
    shape = value.shape
    if not isinstance(shape, tuple) or len(shape) > MAX_PARTS:
        return ()
    for size in shape:
        if type(size) is not int or not 0 <= size <= LARGEST:  # a lazy frame's is a computation
            return ()
    numbers += shape
    # Asked of the class, since a data frame would look for a column of that name.
    dtype = value.dtype if hasattr(type(value), "dtype") else None
    if isinstance(dtype, np.dtype):
        return len(shape), dtype
    return len(shape), label(dtype) if is_dtype_class(type(dtype)) else ()


def _read_sparse(value: Any, numbers: list[float], depth: int) -> Kind:
    numbers += value.shape
    kind = ("{}", (len(value.shape), value.dtype)), ("{}.format", value.format)
    if value.format not in _CONSTANT_TIME_NNZ:
        return kind
    numbers.append(float(value.nnz))
    return *kind, ("{}.nnz", None)


def _describe(name: str, kind: Kind) -> Iterator[tuple[str, str | None]]:
    if not isinstance(kind, tuple):
        yield name, label(kind)
    elif kind and isinstance(kind[0], int):
        yield from ((f"{name}.shape[{axis}]", None) for axis in range(kind[0]))
        yield from _describe(f"{name}.dtype", kind[1])
    else:
        for template, part in kind:
            yield from _describe(template.replace("{}", name, 1), part)


def _words(function: Any) -> Iterator[str]:
    """Text that is part of the program, and so may be shown."""
    while isinstance(function, partial):  # what it binds is data
        function = function.func
    yield from re.findall(r"\w+", doc := function.__doc__ or "")
    yield from re.findall(r"\w+(?:[-.]\w+)+", doc)
    pending = [getattr(inspect.unwrap(function), "__code__", None)]
    with contextlib.suppress(TypeError, ValueError):
        for parameter in inspect.signature(function).parameters.values():
            pending += [parameter.name, parameter.default]
    while pending:
        if isinstance(constant := pending.pop(), str):
            yield constant
        elif isinstance(constant, CodeType):
            pending += constant.co_consts
        elif isinstance(constant, tuple | frozenset):
            pending += constant
