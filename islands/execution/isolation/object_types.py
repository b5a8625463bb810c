"""Tells apart the objects that need special treatment. It does not import NumPy."""

import ctypes
import io
import sys
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from yielory.islands.execution.isolation.channel import CODE

T = TypeVar("T")


def cached_per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return lru_cache(1024)(function)


def is_numpy(it: Any, type_name: str) -> bool:
    return isinstance(it, getattr(sys.modules.get("numpy"), type_name, ()))


def is_selector(it: Any) -> bool:
    return hasattr(type(it), "__yielory_nested__")


def is_code(it: Any) -> bool:
    return isinstance(it, CODE) or is_selector(it)


def is_resource(it: Any) -> bool:
    """Whether it is a handle on something in its process, so that a copy would not be the same."""
    if isinstance(it, ctypes.CDLL | weakref.finalize) or is_numpy(it, "memmap"):
        return True
    return hasattr(type(it), "__del__") and not isinstance(it, io.StringIO | io.BytesIO)
