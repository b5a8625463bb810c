"""One island's whole history in a bounded number of points."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from yielory.protocol.limits import clip
from yielory.protocol.runs import SWITCH, Runs, episode_costs, episode_starts

_MARKS_PER_TASK = 20_000
_MOST_MARKS = 400
_FEWEST_MARKS = 16
_REASON_LENGTH = 160
_SLIVERS = 32
_SHORT_RUN = 5_000


class Mark(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An island just after one episode. Totals run from its start, so any mark can be dropped."""

    episode: int = 0
    cost: float = 0.0
    switches: int = 0
    algorithm: str = ""
    reason: str = ""  # for its latest switch
    yielons: float = math.nan
    credit: float = math.nan


class Timeline(msgspec.Struct):
    """A mark at or soon after every multiple of `stride`, which doubles as the run grows."""

    stride: int = 1
    marks: list[Mark] = []
    latest: Mark = Mark()

    def extend(self, runs: Runs, end: Mark, penalty: float | None, islands: int) -> None:
        """Add a batch, after which the island stands at `end`. The task has `islands` islands."""
        most = min(_MOST_MARKS, max(_FEWEST_MARKS, _MARKS_PER_TASK // islands))
        while end.episode > most * self.stride:
            self.stride *= 2
            firsts = {mark.episode // self.stride: mark for mark in reversed(self.marks)}
            self.marks = [mark for cell, mark in reversed(firsts.items()) if cell]
        crossed = end.episode // self.stride - self.latest.episode // self.stride
        # Looking inside a batch takes time, and is not worth it for a sliver of a long run.
        sliver = _SLIVERS * (end.episode - self.latest.episode) < end.episode > _SHORT_RUN
        if crossed == 1 or (crossed and sliver):
            self.marks.append(msgspec.structs.replace(end, reason=clip(end.reason, _REASON_LENGTH)))
        elif crossed:
            self.marks.extend(self._marks_within(runs, penalty))
        self.latest = end

    def points(self) -> list[Mark]:
        reached = self.marks[-1].episode if self.marks else 0
        return [*self.marks, self.latest] if self.latest.episode > reached else list(self.marks)

    def _marks_within(self, runs: Runs, penalty: float | None) -> Iterator[Mark]:
        start, rows = self.latest, runs.rows
        firsts = episode_starts(rows)
        due = np.arange(self.stride - 1 - start.episode % self.stride, len(firsts), self.stride)
        switched = np.flatnonzero(rows["flags"] & SWITCH)
        reasons = rows["reason"][switched]
        for episode, cost, switches, (algorithm, yielons, credit) in zip(
            due.tolist(),
            episode_costs(rows, penalty).cumsum()[due].tolist(),
            np.searchsorted(switched, firsts[due], side="right").tolist(),
            rows.take(firsts[due])[["algorithm", "yielons", "credit"]].tolist(),
            strict=True,
        ):
            reason = runs.reasons[reasons[switches - 1]] if switches else start.reason
            yield Mark(
                start.episode + episode + 1,
                start.cost + cost,
                start.switches + switches,
                runs.algorithms[algorithm],
                reason if len(reason) <= _REASON_LENGTH else clip(reason, _REASON_LENGTH),
                yielons,
                credit,
            )
