"""A task's sampled runs and causes of failure, for the dashboard and the report.

It is part of the CIA's state, so a view of ten million episodes opens as fast as one of ten.
"""

from dataclasses import dataclass

import msgspec

from yielory.cia.history.sample import EpisodeSample, SampledEpisode
from yielory.cia.history.timeline import TimelinePoint
from yielory.protocol.messages import Batch, TaskInfo
from yielory.protocol.summary import Summary

_KEPT_CAUSES = 100


class FailureCause(msgspec.Struct, frozen=True):
    """One way in which an algorithm fails, and where it last did."""

    algorithm: str
    text: str
    count: int
    island: str
    time: float


class TaskHistory(msgspec.Struct):
    sample: EpisodeSample = msgspec.field(default_factory=EpisodeSample, name="survey")
    causes: dict[tuple[str, str], FailureCause] = {}  # the most recent last
    began: float = 0.0
    ended: float = 0.0

    def record_failures(self, batch: Batch, island: str, now: float) -> None:
        for notice in batch.notices:
            if notice.kind == "failure":
                key = (notice.algorithm, notice.text)
                count = notice.count + (self.causes.pop(key).count if key in self.causes else 0)
                if len(self.causes) >= _KEPT_CAUSES:
                    del self.causes[min(self.causes, key=lambda kept: self.causes[kept].count)]
                self.causes[key] = FailureCause(*key, count, island, now)


@dataclass(frozen=True)
class TaskSnapshot:
    """A copy of a task's state, which another thread can read while the CIA keeps running."""

    info: TaskInfo
    summary: Summary
    began: float
    ended: float
    feature_names: tuple[str, ...]
    sampled: dict[str, list[SampledEpisode]]
    earliest: dict[str, list[SampledEpisode]]
    timelines: dict[str, list[TimelinePoint]]
    causes: list[FailureCause]
    fixed_costs: dict[str, float]  # each algorithm's true total, if a trace is replayed
