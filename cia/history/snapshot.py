"""A task's state, copied so that another thread can study it while the CIA works on."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from yielory.cia.history.history import Cause
from yielory.cia.history.sample import Specimen
from yielory.cia.history.timeline import Mark
from yielory.cia.state.task_record import TaskRecord
from yielory.protocol.messages import TaskInfo
from yielory.protocol.summary import Summary


@dataclass(frozen=True)
class Snapshot:
    info: TaskInfo
    summary: Summary
    began: float
    ended: float
    feature_names: tuple[str, ...]
    specimens: dict[str, list[Specimen]]
    earliest: dict[str, list[Specimen]]
    timelines: dict[str, list[Mark]]
    causes: list[Cause]
    fixed_costs: dict[str, float]  # each algorithm's true total, if a trace is replayed

    @classmethod
    def of(cls, task: TaskRecord, now: float, islands: Collection[str] | None = None) -> Self:
        """With the timelines of `islands`, or of all."""
        facts, chronicle = task.facts, task.facts.chronicle
        return cls(
            facts.info,
            task.summary(now),
            chronicle.began,
            chronicle.ended,
            tuple(task.pool.feature_names.names),
            {name: list(kept.specimens) for name, kept in chronicle.survey.reservoirs.items()},
            {name: list(kept.earliest) for name, kept in chronicle.survey.reservoirs.items()},
            {
                name: facts.islands[name].timeline.points()
                for name in (facts.islands if islands is None else islands)
                if name in facts.islands
            },
            list(chronicle.causes.values()),
            dict(facts.totals.fixed_costs),
        )
