"""One run of one algorithm, and the interface of algorithms that can be stopped at a limit."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from numbers import Real
from typing import Any, TypeAlias

from yielory.islands.execution.measurement import Measurement
from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_ALGORITHMS, check_name
from yielory.protocol.runs import OK


@dataclass(slots=True)
class Run:
    """What `cost`, `verify` and `credit` functions are given."""

    algorithm: str
    args: tuple[Any, ...]
    value: Any
    seconds: float
    outcome: int = OK
    cause: str = ""  # why it did not succeed
    error: BaseException | None = None  # what it raised, if that is at hand
    kwargs: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    # Makes the writes of a run in another process, and gives its value with the caller's objects.
    commit: Callable[[Any], Any] | None = field(default=None, repr=False, compare=False)
    measured: Measurement | None = None  # only of a program


class Runner(ABC):
    """An algorithm that keeps to a time limit and cannot harm the island or its input.

    Isolated functions, external commands and replayed traces are runners.
    """

    @abstractmethod
    def run(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        """Make one attempt. A crash or timeout is reported in the result, not raised.

        May be called from several threads at once.
        """

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        """The same, for a caller who expects the run's `commit` to write into the arguments."""
        return self.run(name, args, kwargs, limit)

    def close(self) -> None:  # noqa: B027
        """End any process that it keeps."""


Algorithm: TypeAlias = Callable[..., Any] | Runner


class Kind(Enum):
    """How an algorithm is called. A selector's are all of one kind."""

    PLAIN = "a plain function"
    COROUTINE = "a coroutine function"
    ASYNC_GENERATOR = "an async generator"

    @classmethod
    def of(cls, algorithm: object) -> "Kind":
        for function in (algorithm, type(algorithm).__call__):
            if inspect.iscoroutinefunction(function):
                return cls.COROUTINE
            if inspect.isasyncgenfunction(function):
                return cls.ASYNC_GENERATOR
        return cls.PLAIN


def check_algorithms(algorithms: Mapping[str, Algorithm | None], runnable: bool = True) -> None:
    if not 0 < len(algorithms) <= MAX_ALGORITHMS:
        raise InputError(f"give 1 to {MAX_ALGORITHMS:,} algorithms, not {len(algorithms):,}")
    for name, algorithm in algorithms.items():
        check_name(name, "an algorithm's name")
        if runnable and not (callable(algorithm) or isinstance(algorithm, Runner)):
            raise InputError(f"the algorithm {name!r} must be a function, not {algorithm!r}")


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, Real) and 0 < float(timeout) < math.inf):
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
