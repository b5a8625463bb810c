"""Order statistics of arrays, by a recursion whose every step was chosen by learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# At once, so that a limit on threads holds even if it is set before the first function is loaded.
from yielory.kernels import threads as threads

if TYPE_CHECKING:
    from yielory.kernels.quantiles import median as median
    from yielory.kernels.quantiles import nanmedian as nanmedian
    from yielory.kernels.quantiles import nanpercentile as nanpercentile
    from yielory.kernels.quantiles import nanquantile as nanquantile
    from yielory.kernels.quantiles import percentile as percentile
    from yielory.kernels.quantiles import quantile as quantile
    from yielory.kernels.rolling import rolling_median as rolling_median
    from yielory.kernels.rolling import rolling_quantile as rolling_quantile
    from yielory.kernels.selection import argselect as argselect
    from yielory.kernels.selection import select as select
    from yielory.kernels.selection import topk as topk
    from yielory.kernels.service.client import KernelClient as KernelClient

# Loaded on first use, so that a client of the service never waits for numba.
_MODULES = {
    "KernelClient": "service.client",
    "argselect": "selection",
    "median": "quantiles",
    "nanmedian": "quantiles",
    "nanpercentile": "quantiles",
    "nanquantile": "quantiles",
    "percentile": "quantiles",
    "quantile": "quantiles",
    "rolling_median": "rolling",
    "rolling_quantile": "rolling",
    "select": "selection",
    "topk": "selection",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
