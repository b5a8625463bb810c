"""What the launcher and the workers' islands tell each other. Dask carries it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from yielory.islands.link.recorder import PendingBatch
from yielory.protocol.messages import Hello, TaskInfo
from yielory.scripts.launch.config import RunConfig
from yielory.scripts.launch.supervisor import Death

# An island reports after about this much work, so this much is all that a lost worker wastes.
ASSIGNMENT_SECONDS = 0.25
# The most of any answers that one message carries.
PIECE_BYTES = 8 << 20
UNFETCHED = ".unfetched"  # ends the names of the files that did not fit in a report


@dataclass(frozen=True)
class ClusterConfig:
    """What a worker needs beyond the run's settings. It names a secret's file, never the secret."""

    run: RunConfig
    task: TaskInfo
    directory: Path
    kernels: str | None
    secret_file: Path | None
    workers: tuple[str, ...]  # their addresses at the start


class InstanceRef(NamedTuple):
    """An instance of a fixed set. The island takes the item from its own copy of the task."""

    name: str
    version: str
    position: int


class StreamRange(NamedTuple):
    """The next part of one of a task's streams."""

    stream: str
    done: int
    limit: int | None


Assignment = tuple[InstanceRef, ...] | StreamRange


@dataclass
class Report:
    """What came of an assignment. It may be only partly done, or not at all."""

    hello: Hello | None = None
    batches: list[PendingBatch] = field(default_factory=list)
    # By their path in the run's folder: the content, or where on the worker to fetch it.
    files: dict[str, bytes | Path] = field(default_factory=dict)
    worker: str = ""  # its address
    exhausted: bool = False
    seconds: float = 0.0
    warning: str | None = None
    error: str | None = None  # it ends the run
    deaths: list[Death] = field(default_factory=list)
    island: str = ""
    log: bytes = b""

    @property
    def episodes(self) -> int:
        return sum(pending.episodes for pending in self.batches)
