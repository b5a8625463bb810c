"""Yielory finds the best of several algorithms online, while doing your real work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yielory.cia.storage.episodes import load as load
    from yielory.cia.serving.local import LocalCIA as LocalCIA
    from yielory.islands.selector.decorator import choose as choose
    from yielory.islands.selector.choice import Choice as Choice
    from yielory.islands.execution.executor import UnsolvedError as UnsolvedError
    from yielory.islands.policies import Policy as Policy
    from yielory.islands.policies.conformance import check_policy as check_policy
    from yielory.islands.execution.run import Run as Run
    from yielory.islands.selector.selector import Selector as Selector
    from yielory.islands.tasks.task import Task as Task
    from yielory.protocol.errors import YieloryError as YieloryError

# Loaded on first use, so that the command line and each child process start quickly.
_HOMES = {
    "Choice": "islands.selector.choice",
    "LocalCIA": "cia.serving.local",
    "Policy": "islands.policies",
    "Run": "islands.execution.run",
    "Selector": "islands.selector.selector",
    "Task": "islands.tasks.task",
    "UnsolvedError": "islands.execution.executor",
    "YieloryError": "protocol.errors",
    "check_policy": "islands.policies.conformance",
    "choose": "islands.selector.decorator",
    "load": "cia.storage.episodes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'yielory' has no attribute {name!r}")
    return getattr(import_module(f"yielory.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
