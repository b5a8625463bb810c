"""A bounded pool of one task's recent runs, from which islands learn."""

from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from yielory.protocol.limits import MAX_RUNS_BYTES
from yielory.protocol.messages import Shared
from yielory.protocol.runs import FEATURE, ROW, Features, Rows, Runs

RUNS_PER_ALGORITHM = 1024
POOL_BYTES = 32 << 20
# A batch gives no more than this, so that one fast island cannot flush the others out.
RUNS_PER_ALGORITHM_AND_BATCH = 256

TAG = np.dtype([("serial", "<i8"), ("island", "<i4"), ("stream", "<i8")])


class NameIndex:
    """Gives each name a number, in order of appearance."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.names: list[str] = []

    def number(self, names: Iterable[str]) -> NDArray[np.intp]:
        numbers = []
        for name in names:
            if name not in self._numbers:
                self._numbers[name] = len(self.names)
                self.names.append(name)
            numbers.append(self._numbers[name])
        return np.array(numbers, np.intp)


def ages(algorithm: NDArray[np.uint16]) -> NDArray[np.intp]:
    """For each run, how many later runs of the same algorithm there are."""
    order = np.argsort(algorithm, kind="stable")
    result = np.empty(len(algorithm), np.intp)
    result[order] = np.bincount(algorithm).cumsum()[algorithm[order]] - 1 - np.arange(len(order))
    return result


def newest(algorithm: NDArray[np.uint16], each: int, total: int) -> NDArray[np.intp]:
    """The positions of each algorithm's last runs: at most `each` of one and `total` of all."""
    if len(algorithm) <= min(each, total):
        return np.arange(len(algorithm))
    age = ages(algorithm)
    affordable = int(np.searchsorted(np.bincount(age).cumsum(), total, side="right"))
    return np.flatnonzero(age < max(1, min(each, affordable)))


class SavedPool(msgspec.Struct):
    shared: Shared
    serials: list[int]
    streams: list[int]


class RunPool:
    """Keeps each algorithm's latest runs, so that a rarely chosen one is not forgotten."""

    def __init__(self) -> None:
        self.algorithms, self.islands, self.feature_names = NameIndex(), NameIndex(), NameIndex()
        self.serial = 0  # of the newest run
        self._size = 0
        self._rows: Rows = np.empty(0, ROW)
        self._tags: Rows = np.empty(0, TAG)
        self._features: Features = np.empty((0, 0), FEATURE)

    @property
    def rows(self) -> Rows:
        return self._rows[: self._size]

    @property
    def tags(self) -> Rows:
        return self._tags[: self._size]

    @property
    def features(self) -> Features:
        return self._features[: self._size]

    def add_batch(self, runs: Runs, island: str, stream: int) -> None:
        chosen = np.arange(runs.size)
        if runs.size > RUNS_PER_ALGORITHM_AND_BATCH:
            algorithm = runs.rows["algorithm"]
            strides = -(-np.bincount(algorithm) // RUNS_PER_ALGORITHM_AND_BATCH)
            chosen = np.flatnonzero(ages(algorithm) % strides[algorithm] == 0)
        self._add(runs, chosen, self.islands.number([island]), stream)

    def add_shared(self, shared: Shared) -> None:
        islands = self.islands.number(shared.islands)[shared.origins]
        self._add(shared.runs, np.arange(shared.runs.size), islands, stream=0)

    def since(self, cursor: int, stream: int) -> Shared:
        """The other streams' runs after `cursor`, cut down to fit one message."""
        start = int(np.searchsorted(self.tags["serial"], cursor, side="right"))
        unseen = start + np.flatnonzero(self.tags["stream"][start:] != stream)
        total = MAX_RUNS_BYTES // self._row_bytes
        each = RUNS_PER_ALGORITHM_AND_BATCH if cursor else RUNS_PER_ALGORITHM
        return self.export(unseen[newest(self.rows["algorithm"][unseen], each, total)])

    def export(self, chosen: NDArray[np.intp]) -> Shared:
        if not len(chosen):
            return Shared()
        islands, origins = np.unique(self.tags["island"][chosen], return_inverse=True)
        runs = Runs(
            algorithms=tuple(self.algorithms.names),
            feature_names=tuple(self.feature_names.names),
            packed_rows=self.rows.take(chosen).tobytes(),
            packed_features=self.features.take(chosen, axis=0).tobytes(),
        )
        names = tuple(self.islands.names[island] for island in islands)
        return Shared(runs, names, origins.astype("<u2").tobytes())

    def save(self) -> SavedPool:
        shared = self.export(np.arange(self._size))
        return SavedPool(shared, self.tags["serial"].tolist(), self.tags["stream"].tolist())

    def restore(self, saved: SavedPool) -> None:
        """Fill an empty pool."""
        self.add_shared(saved.shared)
        self.tags["serial"], self.tags["stream"] = saved.serials, saved.streams
        self.serial = max(saved.serials, default=0)

    @property
    def _row_bytes(self) -> int:
        return ROW.itemsize + FEATURE.itemsize * len(self.feature_names.names)

    def _add(
        self, runs: Runs, chosen: NDArray[np.intp], islands: NDArray[np.intp], stream: int
    ) -> None:
        count = len(chosen)
        if not count:
            return
        columns = self.feature_names.number(runs.feature_names)
        widened = len(self.feature_names.names) > self._features.shape[1]
        if widened or self._size + count > len(self._rows):
            self._make_room(count)
        new = slice(self._size, self._size + count)
        rows, tags = self._rows[new], self._tags[new]
        runs.rows.take(chosen, out=rows)
        rows["algorithm"] = self.algorithms.number(runs.algorithms)[rows["algorithm"]]
        rows["reason"] = rows["group"] = 0
        tags["serial"] = np.arange(self.serial + 1, self.serial + 1 + count)
        tags["island"], tags["stream"] = islands, stream
        self._features[new, columns] = runs.features.take(chosen, axis=0)
        self.serial += count
        self._size += count

    def _make_room(self, count: int) -> None:
        total = min(POOL_BYTES // self._row_bytes, 1 << 15)
        kept = newest(self.rows["algorithm"], RUNS_PER_ALGORITHM, total)
        capacity = max(64, 2 * len(kept) + count)
        rows, tags = np.empty(capacity, ROW), np.empty(capacity, TAG)
        features = np.full((capacity, len(self.feature_names.names)), np.nan, FEATURE)
        rows[: len(kept)], tags[: len(kept)] = self.rows.take(kept), self.tags.take(kept)
        features[: len(kept), : self._features.shape[1]] = self.features[kept]
        self._rows, self._tags, self._features, self._size = rows, tags, features, len(kept)
