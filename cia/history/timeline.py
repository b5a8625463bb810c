"""One island's whole history in a bounded number of points."""

import math
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from yielory.cia.history.switches import BatchSwitches, Switch
from yielory.protocol.limits import clip
from yielory.protocol.runs import Runs, episode_costs, episode_starts

_POINTS_PER_TASK = 20_000
_MAX_POINTS = 400
_MIN_POINTS = 16
_REASON_LENGTH = 160
_SMALL_BATCH_RATIO = 32
_SHORT_RUN = 5_000


class TimelinePoint(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An island just after one episode. Totals run from its start, so any point can be dropped."""

    episode: int = 0
    cost: float = 0.0
    switches: int = 0
    algorithm: str = ""
    switch: Switch | None = None  # its latest
    yielons: float = math.nan
    credit: float = math.nan


class Timeline(msgspec.Struct):
    """A point at or soon after every multiple of `stride`, which doubles as the run grows."""

    stride: int = 1
    kept: list[TimelinePoint] = msgspec.field(default_factory=list, name="marks")
    latest: TimelinePoint = TimelinePoint()
    # Those that are not routine, which a point's latest switch would seldom be.
    notable: list[Switch] = []

    def extend(
        self,
        runs: Runs,
        switches: BatchSwitches,
        end: TimelinePoint,
        penalty: float | None,
        islands: int,
    ) -> None:
        """Add a batch, after which the island stands at `end`. The task has `islands` islands."""
        limit = min(_MAX_POINTS, max(_MIN_POINTS, _POINTS_PER_TASK // islands))
        while end.episode > limit * self.stride:
            self.stride *= 2
            firsts = {point.episode // self.stride: point for point in reversed(self.kept)}
            self.kept = [point for cell, point in reversed(firsts.items()) if cell]
        crossed = end.episode // self.stride - self.latest.episode // self.stride
        # A batch that is a small fraction of a long run gets one point, which saves scanning it.
        is_small = end.episode > max(
            _SHORT_RUN, _SMALL_BATCH_RATIO * (end.episode - self.latest.episode)
        )
        if crossed == 1 or (crossed and is_small):
            self.kept.append(msgspec.structs.replace(end, switch=end.switch and _brief(end.switch)))
        elif crossed:
            self.kept.extend(self._points_within(runs, switches, penalty))
        self.latest = end

    def note(self, switches: Iterable[Switch]) -> None:
        """Call it after `extend`. When they are too many, one is kept for every second point."""
        self.notable += map(_brief, switches)
        if len(self.notable) > len(self.kept) + _MIN_POINTS:
            cells = {switch.episode // (2 * self.stride): switch for switch in self.notable}
            self.notable = list(cells.values())

    def points(self) -> list[TimelinePoint]:
        """The kept points, ending with the latest episode."""
        reached = self.kept[-1].episode if self.kept else 0
        return [*self.kept, self.latest] if self.latest.episode > reached else list(self.kept)

    def _points_within(
        self, runs: Runs, switches: BatchSwitches, penalty: float | None
    ) -> Iterator[TimelinePoint]:
        start, rows = self.latest, runs.rows
        firsts = episode_starts(rows)
        due = np.arange(self.stride - 1 - start.episode % self.stride, len(firsts), self.stride)
        for episode, cost, count, (algorithm, yielons, credit) in zip(
            due.tolist(),
            episode_costs(rows, penalty).cumsum()[due].tolist(),
            np.searchsorted(switches.offsets, due, side="right").tolist(),
            rows.take(firsts[due])[["algorithm", "yielons", "credit"]].tolist(),
            strict=True,
        ):
            switch = switches[count - 1] if count else start.switch
            yield TimelinePoint(
                start.episode + episode + 1,
                start.cost + cost,
                start.switches + count,
                runs.algorithms[algorithm],
                switch and _brief(switch),
                yielons,
                credit,
            )


def _brief(switch: Switch) -> Switch:
    if len(switch.reason) <= _REASON_LENGTH:
        return switch
    return msgspec.structs.replace(switch, reason=clip(switch.reason, _REASON_LENGTH))
