"""Which algorithms a task's islands are running: the answers to the paper's queries."""

import math
from collections import Counter
from collections.abc import Mapping

from yielory.cia.state.island_record import IslandRecord
from yielory.protocol.messages import Leader, View


class Census:
    """A snapshot of a task's running islands."""

    def __init__(self, islands: Mapping[str, IslandRecord], now: float) -> None:
        self.taken_at = now
        running = {name: i for name, i in sorted(islands.items()) if i.presence == "running"}
        self._positions = {name: position for position, name in enumerate(running)}
        self._algorithms = {name: i.algorithm for name, i in running.items() if i.algorithm}
        self._counts = Counter(self._algorithms.values())
        self._g_islands = sum(island.hello.g_island for island in running.values())
        levels = [i.yielons for i in running.values() if math.isfinite(i.yielons)]
        self._mean_yielons = sum(levels) / len(levels) if levels else math.nan
        candidates = (
            Leader(name, island.algorithm, island.yielons, island.credit)
            for name, island in running.items()
            if island.algorithm and math.isfinite(island.credit)
        )
        self._leader = max(candidates, key=lambda leader: leader.credit, default=None)

    def view_for(self, island: str) -> View:
        own = self._algorithms.get(island)
        others = {name: count - (name == own) for name, count in self._counts.items()}
        return View(
            islands=len(self._positions) + (island not in self._positions),
            position=self._positions.get(island, len(self._positions)),
            g_islands=self._g_islands,
            running={name: count for name, count in others.items() if count},
            leader=self._leader,
            mean_yielons=self._mean_yielons,
        )
