"""A task's sampled runs, failures and unsolved instances, for the dashboard and the report.

It is part of the CIA's state, so a view of ten million episodes opens as fast as one of ten.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from yielory.cia.history.preferences import FitBudget
from yielory.cia.history.reservoirs import EpisodeSample, SampledEpisode
from yielory.cia.history.switches import Switch
from yielory.cia.history.timeline import TimelinePoint
from yielory.protocol.causes import cause_pattern
from yielory.protocol.limits import clip
from yielory.protocol.messages import Batch, RunEnd, TaskInfo
from yielory.protocol.runs import OK, OUTCOME_NAMES, episode_ends, episode_starts
from yielory.protocol.summary import Summary

_KEPT_CAUSES = 100
LISTED_UNSOLVED = 1000


class FailureCause(msgspec.Struct, frozen=True):
    """One way in which an algorithm fails, and where it last did."""

    algorithm: str
    text: str  # the message or, if they differed, what they have in common
    count: int
    island: str
    time: float
    example: str  # the latest whole message


class Unsolved(msgspec.Struct):
    """The instances of a fixed set that are unsolved now."""

    causes: dict[str, str] = {}  # by name, for the first `LISTED_UNSOLVED`
    unlisted: int = 0

    def add(self, instance: str, cause: str) -> None:
        if instance in self.causes or len(self.causes) < LISTED_UNSOLVED:
            self.causes[instance] = cause
        else:
            self.unlisted += 1

    def record(self, batch: Batch) -> None:
        """A batch tells only how each attempt ended, not why."""
        runs, rows = batch.runs, batch.runs.rows
        starts, ends = episode_starts(rows), episode_ends(rows)
        for instance in self.causes.keys() & batch.instances:
            del self.causes[instance]
        solved = np.searchsorted(starts, ends[rows["outcome"][ends] == OK], side="right") - 1
        bounds = [*starts.tolist(), len(rows)]
        for episode in sorted(set(range(len(starts))).difference(solved.tolist())):
            attempts = rows[bounds[episode] : bounds[episode + 1]][["algorithm", "outcome"]]
            ways = (f"{runs.algorithms[a]}: {OUTCOME_NAMES[end]}" for a, end in attempts.tolist())
            self.add(batch.instances[episode], clip("; ".join(dict.fromkeys(ways))))


class Loss(msgspec.Struct, frozen=True):
    """When and why an island was last lost."""

    time: float
    cause: str
    pid: int | None  # of the process, if it is known to have ended


class IslandHistory(NamedTuple):
    last_seen: float
    loss: Loss | None


class TaskHistory(msgspec.Struct):
    sample: EpisodeSample = msgspec.field(default_factory=EpisodeSample, name="survey")
    causes: dict[tuple[str, str], FailureCause] = {}  # the most recent last
    began: float = 0.0
    ended: float = 0.0
    unsolved: Unsolved | None = None  # None unless instances have names
    end: RunEnd | None = None  # until an island joins again
    fit_budget: FitBudget = msgspec.field(default_factory=FitBudget)

    def record_failures(self, batch: Batch, island: str, now: float) -> None:
        if batch.instances:
            self.unsolved = self.unsolved or Unsolved()
            self.unsolved.record(batch)
        for notice in batch.notices:
            if notice.kind != "failure":
                continue
            pattern = cause_pattern(notice.text)
            cause = FailureCause(
                notice.algorithm, notice.text, notice.count, island, now, notice.text
            )
            if known := self.causes.pop((notice.algorithm, pattern), None):
                cause = msgspec.structs.replace(
                    cause,
                    text=notice.text if notice.text == known.text else pattern,
                    count=known.count + notice.count,
                    example=known.example if notice.text == pattern else notice.text,
                )
            if len(self.causes) >= _KEPT_CAUSES:
                del self.causes[min(self.causes, key=lambda kept: self.causes[kept].count)]
            self.causes[notice.algorithm, pattern] = cause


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
    notable_switches: dict[str, list[Switch]] = field(default_factory=dict)  # as for `timelines`
    islands: dict[str, IslandHistory] = field(default_factory=dict)
    unsolved: Unsolved | None = None
    end: RunEnd | None = None
