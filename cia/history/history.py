"""What the dashboard and the report need of a task's past, kept in bounded memory.

It is part of the CIA's state, so a view of ten million episodes opens as fast as one of ten.
"""

import msgspec

from yielory.cia.history.sample import Survey
from yielory.cia.history.timeline import Mark
from yielory.cia.state.island_record import IslandRecord
from yielory.cia.state.pool import Names
from yielory.cia.state.totals import Totals
from yielory.protocol.messages import Batch

_KEPT_CAUSES = 100


class Cause(msgspec.Struct, frozen=True):
    """One way in which an algorithm fails, and where it last did."""

    algorithm: str
    text: str
    count: int
    island: str
    time: float


class Chronicle(msgspec.Struct):
    survey: Survey = msgspec.field(default_factory=Survey)
    causes: dict[tuple[str, str], Cause] = {}  # the most recent last
    began: float = 0.0
    ended: float = 0.0

    def record(
        self,
        batch: Batch,
        island: IslandRecord,
        totals: Totals,
        columns: Names,
        penalty: float | None,
        islands: int,
    ) -> None:
        """Call it once a batch that holds runs has been counted and pooled."""
        name = island.hello.island
        self.began, self.ended = self.began or island.counted_at, island.counted_at
        self.survey.add(batch.runs, name, totals.algorithms, columns)
        end = Mark(
            island.episodes, island.cost, island.switches, island.algorithm or "", island.reason,
            island.yielons, island.credit,
        )  # fmt: skip
        island.timeline.extend(batch.runs, end, penalty, islands)

    def note_failures(self, batch: Batch, island: str, now: float) -> None:
        for notice in batch.notices:
            if notice.kind == "failure":
                key = (notice.algorithm, notice.text)
                count = notice.count + (self.causes.pop(key).count if key in self.causes else 0)
                if len(self.causes) >= _KEPT_CAUSES:
                    del self.causes[min(self.causes, key=lambda kept: self.causes[kept].count)]
                self.causes[key] = Cause(*key, count, island, now)
