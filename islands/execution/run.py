"""One run of one algorithm, and the interface of algorithms that can be stopped at a limit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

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
    # Makes the writes of a run in another process, and gives its value with the caller's objects.
    commit: Callable[[Any], Any] | None = field(default=None, repr=False, compare=False)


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
