"""Order statistics: NumPy's results, by a recursion that has learned its own fastest path."""

from typing import TYPE_CHECKING, Any

from yielory.kernels.quantiles import median, nanmedian, nanquantile, quantile
from yielory.kernels.selection import argselect, select, topk

if TYPE_CHECKING:
    from yielory.kernels.client import KernelClient

__all__ = [
    "KernelClient",
    "argselect",
    "median",
    "nanmedian",
    "nanquantile",
    "quantile",
    "select",
    "topk",
]


def __getattr__(name: str) -> Any:
    if name != "KernelClient":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from yielory.kernels.client import KernelClient

    return KernelClient
