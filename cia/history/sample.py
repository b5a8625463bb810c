"""A uniform sample of each algorithm's runs over a task's whole life.

The pool keeps only the latest runs. This keeps a reservoir (Vitter, 1985) for each algorithm, so
one that was tried a hundred times in a million episodes is still there in full.
"""

import math
from collections.abc import Iterator, Mapping
from random import Random

import msgspec
import numpy as np

from yielory.cia.history.pool import NameIndex
from yielory.protocol.runs import FEATURE, ROW, Runs

# With the earliest runs, which add a third, that is as many as the ranking looks at.
_RUNS_PER_ALGORITHM = 384
_MAX_RUNS = 4608
_MAX_BYTES = 4 << 20


class SampledRun(msgspec.Struct, frozen=True, array_like=True, gc=False):
    position: int  # among all the task's runs
    island: str
    row: bytes
    features: bytes  # in the pool's columns, as many as there were then


class Reservoir(msgspec.Struct):
    # The next of the algorithm's runs to be sampled, counted from 1.
    next_run: int = msgspec.field(default=1, name="due")
    sampled_runs: list[SampledRun] = msgspec.field(default_factory=list, name="specimens")
    # A selector explores most at first, so these cover instances where it is no longer used.
    earliest: list[SampledRun] = []

    def due_offsets(self, seen: int, size: int, random: Random) -> Iterator[int]:
        """Which of the algorithm's `seen` runs to take now, as indices from the end."""
        while self.next_run <= seen:
            yield self.next_run - seen - 1
            # Past the first `size`, run t gets in with chance size / t: jump to the next that does.
            skip = (1 - random.random()) ** (-1 / size) if self.next_run >= size else 1
            self.next_run = math.floor(self.next_run * skip) + 1

    def keep(self, sampled: SampledRun, size: int, random: Random) -> None:
        if len(self.sampled_runs) < size // 3:
            self.earliest.append(sampled)
        del self.earliest[size // 3 :]
        if len(self.sampled_runs) > size:
            self.sampled_runs = random.sample(self.sampled_runs, size)
        if len(self.sampled_runs) < size:
            self.sampled_runs.append(sampled)
        else:
            self.sampled_runs[random.randrange(size)] = sampled


class RunSample(msgspec.Struct):
    runs: int = 0
    reservoirs: dict[str, Reservoir] = {}

    def add(self, runs: Runs, island: str, counts: Mapping[str, int], columns: NameIndex) -> None:
        """`counts` has each algorithm's number of runs. It and `columns` include these runs."""
        due = {}
        for index, name in enumerate(runs.algorithms):
            if name in counts:
                reservoir = self.reservoirs.setdefault(name, Reservoir())
                if counts[name] >= reservoir.next_run:
                    due[index] = (reservoir, counts[name])
        if due:
            self._draw(runs, due, island, columns)
        self.runs += runs.size

    def _draw(
        self, runs: Runs, due: Mapping[int, tuple[Reservoir, int]], island: str, columns: NameIndex
    ) -> None:
        width = len(columns.names)
        affordable = min(_MAX_RUNS, _MAX_BYTES // (ROW.itemsize + FEATURE.itemsize * width))
        size = max(2, min(_RUNS_PER_ALGORITHM, affordable // len(self.reservoirs)))
        # Seeded by the count, so that a store gives the same sample each time it is replayed.
        random = Random(self.runs)
        algorithms, rows, targets = runs.rows["algorithm"].copy(), [], []
        for algorithm, (reservoir, seen) in due.items():
            from_the_end = list(reservoir.due_offsets(seen, size, random))
            rows += (algorithms == algorithm).nonzero()[0][from_the_end].tolist()
            targets += [reservoir] * len(from_the_end)
        features = np.full((len(rows), width), np.nan, FEATURE)
        features[:, columns.number(runs.feature_names)] = runs.features[rows]
        for reservoir, index, values in zip(targets, rows, features, strict=True):
            row = runs.packed_rows[index * ROW.itemsize : (index + 1) * ROW.itemsize]
            sampled = SampledRun(self.runs + index, island, row, values.tobytes())
            reservoir.keep(sampled, size, random)
