"""A selector's keywords, checked."""

import inspect
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

import numpy as np

from yielory.islands.execution.run import Algorithm, Kind, Run, check_timeout
from yielory.islands.link.base import InMemoryCIA
from yielory.islands.link.spool import Spool
from yielory.islands.policies import Policy
from yielory.protocol.errors import InputError
from yielory.protocol.limits import check_name
from yielory.protocol.messages import TaskInfo

FilePath = str | os.PathLike[str]


class Keywords(TypedDict, total=False):
    """As type checkers see them. `Selector` documents them, and `Options` has the defaults."""

    features: Callable[..., Any] | Literal[False] | None
    cost: Callable[[Run], float] | None
    verify: Callable[[Run], bool] | None
    timeout: float | None
    handover: bool | None
    compare: bool
    policy: str | Policy
    switch_cost: float
    cia: str | InMemoryCIA | None
    task: str | TaskInfo | None
    state: FilePath | None
    learn: bool
    seed: int | np.random.SeedSequence | None
    name: str | None
    repertoire: Iterable[str] | None
    g_island: bool
    credit: Callable[[Run], float] | None
    isolate: bool
    secret_file: FilePath | None
    spool: Spool | None
    find_algorithm: Callable[[str], Algorithm | None] | None
    start_on_first_use: bool


@dataclass(frozen=True)
class Options:
    """They hold no secret, so they can go with a copy."""

    features: Callable[..., Any] | Literal[False] | None = None
    cost: Callable[[Run], float] | None = None
    verify: Callable[[Run], bool] | None = None
    credit: Callable[[Run], float] | None = None
    timeout: float | None = None
    handover: bool | None = None
    compare: bool = False
    isolate: bool = False
    policy: str | Policy = "adaptive"
    switch_cost: float = 0.0
    g_island: bool = False
    cia: str | InMemoryCIA | None = None
    task: str | TaskInfo | None = None
    name: str | None = None
    secret_file: FilePath | None = None
    state: FilePath | None = None
    seed: int | np.random.SeedSequence | None = None
    learn: bool = True

    def __post_init__(self) -> None:
        check_timeout(self.timeout)
        if not (self.features is None or self.features is False or callable(self.features)):
            raise InputError(f"features must be a function, None or False, not {self.features!r}")
        for keyword in ("cost", "verify", "credit"):
            if (function := getattr(self, keyword)) is not None and not callable(function):
                raise InputError(f"{keyword} must be a function, not {function!r}")
        for keyword in ("features", "cost", "verify", "credit"):
            if Kind.of(getattr(self, keyword)) is not Kind.PLAIN:
                raise InputError(f"{keyword} must be a plain function, not an async one")
        if self.compare and self.cost is None:
            raise InputError("compare needs a cost function, by which to keep the better answer")
        if not self.learn and (self.state is None or self.cia is not None):
            raise InputError("learn=False chooses from a state file alone: give state, and no cia")
        if not (isinstance(self.switch_cost, Real) and 0 <= self.switch_cost < math.inf):
            raise InputError(f"switch_cost must be zero or more, not {self.switch_cost!r}")
        if not isinstance(self.policy, str | Policy):
            raise InputError(f"policy must be a name or a Policy object, not {self.policy!r}")
        if not isinstance(self.cia, str | None) and not hasattr(self.cia, "new_name"):
            raise InputError(f"cia must be an address or a LocalCIA, not {self.cia!r}")
        if isinstance(self.cia, str) and self.task is None:
            raise InputError('with a CIA address, name the task to pool under: task="..."')
        if not isinstance(self.task, TaskInfo | None):
            check_name(self.task, "a task's name")
        if self.name is not None:
            check_name(self.name, "an island's name")
        if not isinstance(self.seed, np.random.SeedSequence | None) and not (
            isinstance(self.seed, Integral) and self.seed >= 0
        ):
            raise InputError(f"seed must be a whole number, zero or more, not {self.seed!r}")

    @property
    def compares(self) -> bool:
        return self.compare and self.handover is not False

    def isolates(self, kind: Kind) -> bool:
        """Whether algorithms of this kind run in a worker. A timeout cancels async ones instead."""
        if kind is not Kind.PLAIN and self.isolate:
            raise InputError(f"{kind.value} runs in the caller's event loop, and is not isolated")
        return kind is Kind.PLAIN and (self.isolate or self.timeout is not None)

    def check(self, name: str, algorithm: object) -> None:
        """Refuses a generator that these options cannot serve."""
        if inspect.isgeneratorfunction(algorithm) and self.isolates(Kind.PLAIN):
            raise InputError(f"{name!r} is a generator, which cannot have a timeout or be isolated")
        if inspect.isasyncgenfunction(algorithm) and self.verify:
            raise InputError(f"{name!r} is an async generator, whose items verify cannot hold back")
