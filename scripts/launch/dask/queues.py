"""What is left to assign: the instances of a fixed set, or parts of streams."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from yielory.islands.link.spool import Spool
from yielory.islands.work.batch_size import BatchSizer
from yielory.islands.work.ledger import Ledger
from yielory.scripts.launch.dask.messages import (
    ASSIGNMENT_SECONDS,
    Assignment,
    InstanceRef,
    Report,
    StreamRange,
)

# The name under which the launcher claims instances, in the run's folder.
LAUNCHER = "dask"
_LARGEST_BATCH = 1024
# A replayed instance takes no time, and islands hear of each other's only after a report.
_LARGEST_REPLAY_BATCH = 16
# One running and one on its way, so that no worker waits for the launcher.
_ASSIGNMENTS_PER_WORKER = 2


class WorkQueue(Protocol):
    def next_assignment(
        self, workers: Collection[str], submitted: int
    ) -> tuple[Assignment, str | None] | None:
        """One that is due with so many under way, and the worker that suits it best."""

    def complete(self, assignment: Assignment, report: Report) -> None:
        """Take back what was not done."""


def progress_name(assignment: Assignment) -> str:
    """Whose count of episodes it adds to."""
    return assignment.stream if isinstance(assignment, StreamRange) else LAUNCHER


class InstanceQueue:
    def __init__(self, ledger: Ledger, episodes: int | None, is_replay: bool) -> None:
        self._ledger = ledger
        self._unassigned = len(ledger.positions)
        if episodes is not None:
            self._unassigned = max(0, episodes - ledger.progress(LAUNCHER).episodes)
        largest = _LARGEST_REPLAY_BATCH if is_replay else _LARGEST_BATCH
        self._sizer = BatchSizer(ASSIGNMENT_SECONDS / 2, largest)  # so that most finish in time
        self._returned: deque[InstanceRef] = deque()

    def next_assignment(
        self, workers: Collection[str], submitted: int
    ) -> tuple[Assignment, None] | None:
        if submitted >= _ASSIGNMENTS_PER_WORKER * max(1, len(workers)):
            return None
        refs = [self._returned.popleft() for _ in range(min(self._sizer.size, len(self._returned)))]
        if not refs and self._unassigned:
            claimed = self._ledger.claim(LAUNCHER, min(self._sizer.size, self._unassigned))
            self._unassigned = self._unassigned - len(claimed) if claimed else 0
            refs = [
                InstanceRef(instance.name, instance.version, instance.position)
                for instance in claimed
            ]
        return (tuple(refs), None) if refs else None

    def complete(self, assignment: Assignment, report: Report) -> None:
        assert not isinstance(assignment, StreamRange)
        done = report.episodes
        self._returned += assignment[done:]
        self._sizer.update(done, report.seconds)


@dataclass
class _Stream:
    done: int
    worker: str | None = None
    is_assigned: bool = False


class StreamQueue:
    """The streams of a local run's islands. Each stays with its worker while that lives."""

    def __init__(self, spool: Spool, count: int | None, episodes: int | None) -> None:
        """Without a count, there are as many streams as there have been workers at once."""
        self._spool, self._count, self._episodes = spool, count, episodes
        self._streams: dict[str, _Stream] = {}
        self._opened = 0

    def next_assignment(
        self, workers: Collection[str], submitted: int
    ) -> tuple[Assignment, str | None] | None:
        while self._opened < (self._count or max(1, len(workers))):
            self._opened += 1
            progress = self._spool.progress(name := f"island-{self._opened}")
            if not progress.exhausted:
                self._streams[name] = _Stream(progress.episodes)
        for name, stream in self._streams.items():
            limit = None if self._episodes is None else max(0, self._episodes - stream.done)
            if stream.is_assigned or limit == 0:
                continue
            taken = {other.worker for other in self._streams.values() if other is not stream}
            if stream.worker in taken or stream.worker not in workers:
                stream.worker = next((w for w in workers if w not in taken), None)
            stream.is_assigned = True
            return StreamRange(name, stream.done, limit), stream.worker
        return None

    def complete(self, assignment: Assignment, report: Report) -> None:
        assert isinstance(assignment, StreamRange)
        stream = self._streams[assignment.stream]
        stream.done += report.episodes
        stream.is_assigned = False
        if report.exhausted:
            self._spool.mark_exhausted(assignment.stream)
            del self._streams[assignment.stream]
