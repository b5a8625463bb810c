"""What became of one instance of a fixed set."""

from typing import NamedTuple


class AttemptRecord(NamedTuple):
    """One run of a program."""

    algorithm: str
    outcome: str
    seconds: float
    cost: float | None
    cpu_seconds: float
    peak_memory: int | None
    exit_status: int | None
    verdict: str


class Result(NamedTuple):
    instance: str
    version: str
    position: int
    solved: bool
    algorithm: str  # the winner, or empty
    seconds: float  # over all attempts
    cost: float | None
    attempts: int
    island: str
    answer: str  # a short answer itself
    answer_file: str  # or the file that holds it, relative to the run's folder
    failures: str  # why each other attempt did not succeed
    answer_size: int | None = None  # of that file, if it is this instance's alone
    fingerprint: str = ""  # of the instance's file, if it has one
    # Of programs only.
    cpu_seconds: float | None = None  # over all attempts
    peak_memory: int | None = None
    exit_status: int | None = None  # the winner's, or else the last attempt's
    verdict: str = ""
    attempt_records: str = "[]"  # as JSON
