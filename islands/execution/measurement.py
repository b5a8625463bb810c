"""What is known of one attempt by a program."""

from dataclasses import dataclass


@dataclass(slots=True)
class Measurement:
    seconds: float = 0.0  # by the wall clock
    cpu_seconds: float = 0.0
    peak_memory: int | None = None  # resident bytes
    exit_status: int | None = None  # negative for a signal
    verdict: str = ""
    cost: float | None = None  # if it is not time

    @property
    def was_killed(self) -> bool:
        """A shell reports a signal as a status over 128."""
        return not 0 <= (self.exit_status or 0) <= 128
