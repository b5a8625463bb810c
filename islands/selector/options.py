"""A selector's keywords, checked."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from yielory.islands.execution.run import Run, check_timeout
from yielory.islands.link.base import InMemoryCIA
from yielory.islands.policies import Policy
from yielory.protocol.errors import InputError
from yielory.protocol.limits import check_name
from yielory.protocol.messages import TaskInfo

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """They hold no secret, so they can go with a copy."""

    features: Callable[..., Any] | Literal[False] | None
    cost: Callable[[Run], float] | None
    verify: Callable[[Run], bool] | None
    credit: Callable[[Run], float] | None
    timeout: float | None
    handover: bool | None
    isolate: bool
    policy: str | Policy
    switch_cost: float
    g_island: bool
    cia: str | InMemoryCIA | None
    task: str | TaskInfo | None
    name: str | None
    secret_file: FilePath | None
    state: FilePath | None
    seed: int | np.random.SeedSequence | None

    def __post_init__(self) -> None:
        check_timeout(self.timeout)
        if not (self.features is None or self.features is False or callable(self.features)):
            raise InputError(f"features must be a function, None or False, not {self.features!r}")
        for keyword in ("cost", "verify", "credit"):
            if (function := getattr(self, keyword)) is not None and not callable(function):
                raise InputError(f"{keyword} must be a function, not {function!r}")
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
