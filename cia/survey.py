"""A fair sample of each algorithm's runs over a task's whole life.

The pool keeps only the latest runs. This keeps a reservoir (Vitter, 1985) for each algorithm, so
one that was tried a hundred times in a million episodes is still there in full.
"""

import math
from collections.abc import Mapping
from random import Random

import msgspec
import numpy as np

from yielory.cia.pool import Names
from yielory.cia.totals import Tally
from yielory.protocol.runs import FEATURE, ROW, Runs

_RUNS_EACH = 512
_RUNS_IN_ALL = 6144
_BYTES_IN_ALL = 4 << 20


class Specimen(msgspec.Struct, frozen=True, array_like=True, gc=False):
    moment: int  # its place among all the task's runs
    island: str
    row: bytes
    features: bytes  # in the pool's columns, as many as there were then


class Reservoir(msgspec.Struct):
    due: int = 1  # the next of the algorithm's runs to be taken, counted from 1
    specimens: list[Specimen] = []


class Survey(msgspec.Struct):
    runs: int = 0
    reservoirs: dict[str, Reservoir] = {}

    def add(self, runs: Runs, island: str, tallies: Mapping[str, Tally], columns: Names) -> None:
        """`tallies` and `columns` already include these runs. Most batches give none."""
        for index, name in enumerate(runs.algorithms):
            if (tally := tallies.get(name)) is None:
                continue
            seen = tally.solved + tally.timeouts + tally.failures
            if name not in self.reservoirs:
                self.reservoirs[name] = Reservoir()
            if seen >= self.reservoirs[name].due:
                self._draw(runs, index, seen, island, columns)
        self.runs += runs.size

    def _draw(self, runs: Runs, algorithm: int, seen: int, island: str, columns: Names) -> None:
        reservoir = self.reservoirs[runs.algorithms[algorithm]]
        width = len(columns.names)
        affordable = min(_RUNS_IN_ALL, _BYTES_IN_ALL // (ROW.itemsize + FEATURE.itemsize * width))
        size = max(2, min(_RUNS_EACH, affordable // len(self.reservoirs)))
        # Seeded by the counts, so that a store gives the same sample each time it is replayed.
        random = Random(self.runs * 1_000_003 + seen)
        if len(reservoir.specimens) > size:
            reservoir.specimens = random.sample(reservoir.specimens, size)

        own = np.flatnonzero(runs.rows["algorithm"] == algorithm)
        drawn = []
        while reservoir.due <= seen:
            drawn.append(reservoir.due - seen - 1)
            # Past the first `size`, run t gets in with chance size / t: jump to the next that does.
            leap = (1 - random.random()) ** (-1 / size) if reservoir.due >= size else 1
            reservoir.due = math.floor(reservoir.due * leap) + 1
        positions = own[drawn]
        features = np.full((len(positions), width), np.nan, FEATURE)
        features[:, columns.number(runs.feature_names)] = runs.features[positions]
        for position, values in zip(positions.tolist(), features, strict=True):
            row = runs.packed_rows[position * ROW.itemsize : (position + 1) * ROW.itemsize]
            specimen = Specimen(self.runs + position, island, row, values.tobytes())
            if len(reservoir.specimens) < size:
                reservoir.specimens.append(specimen)
            else:
                reservoir.specimens[random.randrange(size)] = specimen
