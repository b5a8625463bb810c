"""Yielory finds the best of several algorithms online, while doing your real work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yielory.cia.episodes import load as load
    from yielory.cia.local import LocalCIA as LocalCIA
    from yielory.islands.choice import Choice as Choice
    from yielory.islands.executor import UnsolvedError as UnsolvedError
    from yielory.islands.policies import Policy as Policy
    from yielory.islands.policies.conformance import check_policy as check_policy
    from yielory.islands.run import Run as Run
    from yielory.islands.selector import Selector as Selector
    from yielory.islands.task import Task as Task
    from yielory.protocol.errors import YieloryError as YieloryError

# Loaded on first use, so that the command line and each child process start quickly.
_HOMES = {
    "Choice": "islands.choice",
    "LocalCIA": "cia.local",
    "Policy": "islands.policies",
    "Run": "islands.run",
    "Selector": "islands.selector",
    "Task": "islands.task",
    "UnsolvedError": "islands.executor",
    "YieloryError": "protocol.errors",
    "check_policy": "islands.policies.conformance",
    "load": "cia.episodes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'yielory' has no attribute {name!r}")
    return getattr(import_module(f"yielory.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
