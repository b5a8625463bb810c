"""The text that stands for a category in a column's name."""

import zlib
from enum import Enum
from typing import Any

import numpy as np


def label(value: Any) -> str | None:
    """None if the value is not a string, an enum or a dtype."""
    if isinstance(value, Enum):
        return str(value.name)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, np.dtype):
        # Not `name`, which for text has the width in it.
        return value.name if value.kind in "biufc" else value.type.__name__.rstrip("_")
    if isinstance(value, type):
        is_dtype = issubclass(value, np.generic) or value in (bool, int, float, complex)
        return label(np.dtype(value)) if is_dtype else None
    return dtype_label(value) if is_dtype_class(type(value)) else None


def is_dtype_class(cls: type) -> bool:
    """By name, since pandas, polars and torch must not be imported."""
    return any(base.__name__ in ("dtype", "ExtensionDtype", "DataType") for base in cls.__mro__)


def dtype_label(dtype: Any) -> str:
    """For other libraries' dtypes, whose text may list the data's own categories or fields."""
    name = type(dtype).__name__
    return str(dtype) if name == "dtype" else str(getattr(dtype, "name", name))


def digest(text: str) -> str:
    """16 bits: enough to tell a few values apart, too few to identify a secret."""
    return f"~{zlib.crc32(text.encode(errors='surrogatepass')) & 0xFFFF:04x}"
