"""A fair sample of each algorithm's runs over a task's whole life.

The pool keeps only the latest runs. This keeps a reservoir (Vitter, 1985) for each algorithm, so
one that was tried a hundred times in a million episodes is still there in full.
"""

import math
from collections.abc import Iterator, Mapping
from random import Random

import msgspec
import numpy as np

from yielory.cia.state.pool import Names
from yielory.cia.state.totals import Tally
from yielory.protocol.runs import FEATURE, ROW, Runs

# With the earliest runs, which add a third, that is as many as the ranking looks at.
_RUNS_EACH = 384
_RUNS_IN_ALL = 4608
_BYTES_IN_ALL = 4 << 20


class Specimen(msgspec.Struct, frozen=True, array_like=True, gc=False):
    moment: int  # its place among all the task's runs
    island: str
    row: bytes
    features: bytes  # in the pool's columns, as many as there were then


class Reservoir(msgspec.Struct):
    due: int = 1  # the next of the algorithm's runs to be taken, counted from 1
    specimens: list[Specimen] = []
    # A selector explores most at first, so these show the algorithm where it is now never used.
    earliest: list[Specimen] = []

    def turns(self, seen: int, size: int, random: Random) -> Iterator[int]:
        """Which of the algorithm's `seen` runs to take now, as indices from the end."""
        while self.due <= seen:
            yield self.due - seen - 1
            # Past the first `size`, run t gets in with chance size / t: jump to the next that does.
            leap = (1 - random.random()) ** (-1 / size) if self.due >= size else 1
            self.due = math.floor(self.due * leap) + 1

    def keep(self, specimen: Specimen, size: int, random: Random) -> None:
        if len(self.specimens) < size // 3:
            self.earliest.append(specimen)
        del self.earliest[size // 3 :]
        if len(self.specimens) > size:
            self.specimens = random.sample(self.specimens, size)
        if len(self.specimens) < size:
            self.specimens.append(specimen)
        else:
            self.specimens[random.randrange(size)] = specimen


class Survey(msgspec.Struct):
    runs: int = 0
    reservoirs: dict[str, Reservoir] = {}

    def add(self, runs: Runs, island: str, tallies: Mapping[str, Tally], columns: Names) -> None:
        """`tallies` and `columns` already include these runs. Most batches give none."""
        due = {}
        for index, name in enumerate(runs.algorithms):
            if tally := tallies.get(name):
                seen = tally.solved + tally.timeouts + tally.failures
                if name not in self.reservoirs or seen >= self.reservoirs[name].due:
                    due[index] = (self.reservoirs.setdefault(name, Reservoir()), seen)
        if due:
            self._draw(runs, due, island, columns)
        self.runs += runs.size

    def _draw(
        self, runs: Runs, due: Mapping[int, tuple[Reservoir, int]], island: str, columns: Names
    ) -> None:
        width = len(columns.names)
        affordable = min(_RUNS_IN_ALL, _BYTES_IN_ALL // (ROW.itemsize + FEATURE.itemsize * width))
        size = max(2, min(_RUNS_EACH, affordable // len(self.reservoirs)))
        # Seeded by the count, so that a store gives the same sample each time it is replayed.
        random = Random(self.runs)
        algorithms, places, takers = runs.rows["algorithm"].copy(), [], []
        for algorithm, (reservoir, seen) in due.items():
            from_the_end = list(reservoir.turns(seen, size, random))
            places += (algorithms == algorithm).nonzero()[0][from_the_end].tolist()
            takers += [reservoir] * len(from_the_end)
        features = runs.features[places]
        if list(runs.feature_names) != columns.names:
            given, features = features, np.full((len(places), width), np.nan, FEATURE)
            features[:, columns.number(runs.feature_names)] = given
        for reservoir, place, values in zip(takers, places, features, strict=True):
            row = runs.packed_rows[place * ROW.itemsize : (place + 1) * ROW.itemsize]
            reservoir.keep(Specimen(self.runs + place, island, row, values.tobytes()), size, random)
