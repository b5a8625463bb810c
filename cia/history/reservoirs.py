"""A uniform sample of the episodes that each algorithm was given, over a task's whole life.

The pool keeps only the latest runs. This keeps a reservoir (Vitter, 1985) for each first choice, so
one that was tried a hundred times in a million episodes is still there in full. Episodes are kept
whole: a later attempt is on a hard instance, which only the earlier ones show.
"""

import math
from collections.abc import Iterator, Mapping
from random import Random

import msgspec
import numpy as np

from yielory.cia.history.pool import NameIndex
from yielory.protocol.runs import FEATURE, ROW, Runs, episode_starts

# The earliest episodes add a third.
_EPISODES_PER_ALGORITHM = 768
_MAX_EPISODES = 3072
_MAX_BYTES = 4 << 20
_MAX_LATER_RUNS = 32  # of an episode; the last are kept


class SampledEpisode(msgspec.Struct, frozen=True, array_like=True, gc=False):
    position: int  # of its first run, among all the task's runs
    island: str
    rows: bytes
    features: bytes  # in the pool's columns, as many as there were then
    algorithms: tuple[str, ...]  # of its rows


class Reservoir(msgspec.Struct):
    # The next of the algorithm's episodes to be sampled, counted from 1.
    next_episode: int
    uniform: list[SampledEpisode] = []
    # A selector explores most at first, so these cover instances where it is no longer used.
    earliest: list[SampledEpisode] = []

    def due_offsets(self, seen: int, size: int, random: Random) -> Iterator[int]:
        """Which of the algorithm's `seen` episodes to take now, as indices from the end."""
        while self.next_episode <= seen:
            yield self.next_episode - seen - 1
            # Past the first `size`, number t gets in with chance size / t: jump to the next one.
            skip = (1 - random.random()) ** (-1 / size) if self.next_episode >= size else 1
            self.next_episode = math.floor(self.next_episode * skip) + 1

    def keep(self, sampled: SampledEpisode, size: int, random: Random) -> None:
        if len(self.uniform) < size // 3:
            self.earliest.append(sampled)
        del self.earliest[size // 3 :]
        if len(self.uniform) > size:
            self.uniform = random.sample(self.uniform, size)
        if len(self.uniform) < size:
            self.uniform.append(sampled)
        else:
            self.uniform[random.randrange(size)] = sampled


class EpisodeSample(msgspec.Struct):
    runs: int = 0
    reservoirs: dict[str, Reservoir] = {}

    def add(self, runs: Runs, island: str, counts: Mapping[str, int], columns: NameIndex) -> None:
        """`counts` has each algorithm's number of episodes. It and `columns` include these."""
        due = {}
        for index, name in enumerate(runs.algorithms):
            if counts.get(name):
                reservoir = self.reservoirs.setdefault(name, Reservoir(1))
                if counts[name] >= reservoir.next_episode:
                    due[index] = (reservoir, counts[name])
        if due:
            self._draw(runs, due, island, columns)
        self.runs += runs.size

    def _draw(
        self, runs: Runs, due: Mapping[int, tuple[Reservoir, int]], island: str, columns: NameIndex
    ) -> None:
        width = len(columns.names)
        affordable = min(_MAX_EPISODES, _MAX_BYTES // (ROW.itemsize + FEATURE.itemsize * width))
        size = max(2, min(_EPISODES_PER_ALGORITHM, affordable // len(self.reservoirs)))
        # Seeded by the count, so that a store gives the same sample each time it is replayed.
        random = Random(self.runs)
        starts, algorithms = episode_starts(runs.rows), runs.rows["algorithm"]
        firsts, episodes, targets = algorithms[starts], [], []
        for algorithm, (reservoir, seen) in due.items():
            from_the_end = list(reservoir.due_offsets(seen, size, random))
            episodes += (firsts == algorithm).nonzero()[0][from_the_end].tolist()
            targets += [reservoir] * len(from_the_end)
        starts, ends = starts[episodes], np.append(starts[1:], runs.size)[episodes]
        features = np.full((len(starts), width), np.nan, FEATURE)
        features[:, columns.number(runs.feature_names)] = runs.features[starts]
        packed, step = runs.packed_rows, ROW.itemsize
        for reservoir, start, end, values in zip(
            targets, starts.tolist(), ends.tolist(), features, strict=True
        ):
            kept = [start, *range(start + 1, end)[-_MAX_LATER_RUNS:]]
            rows = b"".join([packed[run * step : (run + 1) * step] for run in kept])
            names = tuple([runs.algorithms[algorithms[run]] for run in kept])
            sampled = SampledEpisode(self.runs + start, island, rows, values.tobytes(), names)
            reservoir.keep(sampled, size, random)
