"""The door to compiled code, which keeps numba unloaded until something needs it."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from yielory.kernels.plan import ACTIONS, Plan, fixed_plan
from yielory.protocol.errors import InputError

if TYPE_CHECKING:
    from yielory.kernels.native.library import Library

ALGORITHMS = ("learned", *ACTIONS)
COMPILED_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"]))


@functools.cache
def library(dtype: np.dtype[Any]) -> "Library":
    from yielory.kernels.native.library import Library

    return Library(dtype)


def check(status: int) -> None:
    if status:
        from yielory.kernels.native.library import check

        check(status)


@functools.cache
def _learned_plan() -> Plan:
    from yielory.kernels.tables import current_learner

    return Plan(current_learner().greedy, tries_sorted=True)


def plan_for(algorithm: str | Plan) -> Plan:
    if isinstance(algorithm, Plan):
        return algorithm
    if not isinstance(algorithm, str) or algorithm not in ALGORITHMS:
        raise InputError(f"unknown algorithm {algorithm!r}: use one of {', '.join(ALGORITHMS)}")
    return _learned_plan() if algorithm == "learned" else fixed_plan(algorithm)
