"""How an exported module reads features. The source of what it needs is copied into it.

They give what `FeatureColumns` would, for one column, with only the standard library.
"""

import math
import sys
from array import array
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

from yielory.islands.selector.features.arguments import finite
from yielory.islands.selector.features.categories import digest, dtype_label, is_dtype_class
from yielory.islands.selector.features.columns import _category_name, _column_name

CONTAINERS = (list, tuple, dict, set, frozenset, bytes, bytearray, range, deque, array)


def argument(args: Sequence[Any], kwargs: Mapping[str, Any], place: int | None, name: str) -> Any:
    """`...` stands for a value that is not there."""
    return args[place] if place is not None and place < len(args) else kwargs.get(name, ...)


def hidden_keyword(kwargs: Mapping[str, Any], name_digest: str) -> Any:
    return next((value for name, value in kwargs.items() if digest(name) == name_digest), ...)


def field(value: Any, name: str) -> Any:
    """Of a dataclass, a named tuple, an array or a sparse matrix."""
    cls = type(value)
    if hasattr(cls, "__dataclass_fields__") or hasattr(cls, "_fields"):
        return getattr(value, name, ...)
    if name not in ("shape", "dtype", "format", "nnz") or not hasattr(cls, "shape"):
        return ...
    is_slow = name == "nnz" and getattr(value, "format", None) in ("lil", "dia")
    return ... if is_slow else getattr(value, name, ...)


def item(value: Any, index: int) -> Any:
    """Any of a short tuple, or the first of a sequence of containers or arrays."""
    if not isinstance(value, list | tuple) or index >= len(value) or hasattr(value, "_fields"):
        return ...
    part = value[index]
    is_sized = isinstance(part, CONTAINERS) or getattr(part, "shape", ()) != ()
    is_short = isinstance(value, tuple) and len(value) <= 8
    return part if is_short or (is_sized and index == 0) else ...


def axis(value: Any, index: int) -> float:
    shape = getattr(value, "shape", None)
    size = shape[index] if isinstance(shape, tuple) and index < len(shape) else None
    return size if type(size) is int else math.nan


def length(value: Any) -> float:
    is_plain = not isinstance(value, Enum) and not hasattr(value, "_fields")
    return len(value) if isinstance(value, (str, *CONTAINERS)) and is_plain else math.nan


def number(value: Any) -> float:
    is_number = isinstance(value, Real | Decimal) or type(value).__name__ in ("bool", "bool_")
    return finite(value) if is_number and not isinstance(value, Enum) else math.nan


def is_category(value: Any, category: str) -> bool:
    """A category that starts with ~ is the digest of a string that was not stored."""
    text = "None" if value is None else label(value)
    return text is not None and category in (text, digest(text))


def label(value: Any) -> str | None:
    """Of a string, an enum or a dtype."""
    if isinstance(value, Enum | str):
        return str(value.name if isinstance(value, Enum) else value)
    np = sys.modules.get("numpy")
    if isinstance(value, type):
        if not (np and issubclass(value, np.generic)):
            return {bool: "bool", int: "int64", float: "float64", complex: "complex128"}.get(value)
        value = np.dtype(value)
    if np and isinstance(value, np.dtype):
        return str(value.name if value.kind in "biufc" else value.type.__name__.rstrip("_"))
    return dtype_label(value) if is_dtype_class(type(value)) else None


def from_mapping(features: Any) -> dict[str, float]:
    if features is not None and not hasattr(features, "items"):
        raise TypeError(f"features must be a mapping, not {type(features).__name__}")
    items = () if features is None else features.items()
    return columns([(_column_name(key), value) for key, value in items])


def from_sequence(features: Any, width: int) -> dict[str, float]:
    if hasattr(features, "items") or isinstance(features, str | bytes):
        raise TypeError(f"features must be a sequence, not {type(features).__name__}")
    if hasattr(features, "ravel"):
        features = features.ravel().tolist()
    values = [features] if isinstance(features, Real) else [] if features is None else [*features]
    if len(values) not in (0, width):
        raise ValueError(f"got {len(values)} features, not {width}; use None for a missing value")
    return columns([(f"#{index}", value) for index, value in enumerate(values)])


def columns(items: list[tuple[str, Any]]) -> dict[str, float]:
    """A tuple gives `name[0]` and so on, and a category gives 1 for `name=value`."""
    row = {}
    while items:
        name, value = items.pop()
        if isinstance(value, tuple):
            items += [(f"{name}[{index}]", part) for index, part in enumerate(value[:16])]
            continue
        try:
            row[name] = finite(value)
        except (TypeError, ValueError):
            if (text := label(value)) is None:
                raise TypeError(f"the feature {name} cannot be a {type(value).__name__}") from None
            row[_category_name(name, text)] = 1.0
    return row


def candidates(among: Collection[str] | None, algorithms: Collection[str]) -> set[str]:
    names = set(algorithms if among is None else among)
    if isinstance(among, str) or not names or not names.issubset(algorithms):
        raise ValueError(f"among must list one or more of {algorithms}, not {among!r}")
    return names


def first(names: Collection[str], *ranking: str) -> str:
    return next(name for name in ranking if name in names)
