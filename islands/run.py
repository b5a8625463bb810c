"""One run of one algorithm, and the interface of algorithms that can be stopped at a limit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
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

    def close(self) -> None:  # noqa: B027
        """End any process that it keeps."""
