"""The policies, by name."""

import inspect
from importlib import import_module
from typing import Any

from yielory.islands.policies.base import Attempt, Decision, Experience, Policy, Setting
from yielory.protocol.errors import InputError

__all__ = ["Attempt", "Decision", "Experience", "Policy", "Setting", "make_policy"]

POLICY_NAMES = ("adaptive", "paper", "greedy")


def make_policy(name: str, **parameters: Any) -> Policy:
    if name not in POLICY_NAMES:
        raise InputError(f"there is no policy {name!r}; choose from {', '.join(POLICY_NAMES)}")
    kind: type[Policy] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    known = inspect.signature(kind).parameters
    if unknown := [parameter for parameter in parameters if parameter not in known]:
        offered = ", ".join(known) or "none"
        raise InputError(f"the {name} policy has no parameter {unknown[0]!r}; it has: {offered}")
    return kind(**parameters)
