"""The bounded window of runs that the models learn from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.base import DECLINED
from yielory.protocol.runs import OK

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Rows = NDArray[Any]
Row = tuple[int, int, int, float, float, float, float, float]  # the fields of ROW

# A success that was learned from because it was so slow. It says nothing of how often that is.
OVERRAN: Final = -1
_MOST_SOURCES = 5
OWN: Final = 0  # this island, as a source
ROW: Final = np.dtype(
    [
        ("algorithm", "<i8"),
        ("source", "<i8"),  # the island that made the run; negative for this one before a change
        ("outcome", "<i8"),
        ("tick", "<f8"),  # the clock counts the instances that were learned from
        ("cost", "<f8"),  # of a run that timed out: a lower bound
        ("count", "<f8"),  # a row may be the mean of several runs
        ("doubt", "<f8"),  # a variance on top of the noise: a first call may have compiled
        ("uses", "<f8"),  # how often its island had run the algorithm before
    ]
)


def ages(groups: NDArray[Any]) -> Indices:
    """For each row, how many later rows are in its group."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    result = np.empty(len(groups), np.intp)
    result[order] = np.searchsorted(ordered, ordered, side="right") - 1 - np.arange(len(groups))
    return result


def newest(groups: NDArray[Any], total: int) -> Indices:
    """At most `total` positions, in order. The largest groups lose their oldest rows first."""
    return np.sort(np.lexsort((-np.arange(len(groups)), ages(groups)))[:total])


def representative(rows: Rows, total: int) -> Indices:
    """Neither a busy algorithm nor busy neighbours can push the others' rows out."""
    return newest(2 * rows["algorithm"] + (rows["source"] == OWN), total)


def by_source(rows: Rows) -> NDArray[np.bool_]:
    """A column for each of the commonest sources, this island's first."""
    others = [source for source, _ in Counter(rows["source"].tolist()).most_common() if source]
    columns: NDArray[np.bool_] = rows["source"][:, None] == [OWN, *others][:_MOST_SOURCES]
    return columns


def widened(features: NDArray[Any], width: int) -> NDArray[Any]:
    """The columns that a table lacks are missing values."""
    if features.shape[1] >= width:
        return features
    return np.pad(features, ((0, 0), (0, width - features.shape[1])), constant_values=np.nan)


class Evidence:
    """Rows, oldest first, and their raw features. Each change takes effect in its last line."""

    def __init__(self) -> None:
        self._rows: Rows = np.empty(0, ROW)
        self._features = np.empty((0, 0), np.float32)
        # NumPy is slow with cold caches, so new rows wait here until they are needed.
        self._pending: list[tuple[Row, Sequence[float]]] = []

    @property
    def size(self) -> int:
        return len(self._rows) + len(self._pending)

    @property
    def rows(self) -> Rows:
        self._flush()
        return self._rows

    @property
    def features(self) -> NDArray[np.float32]:
        self._flush()
        return self._features

    def append(self, rows: Sequence[Row], features: Sequence[Sequence[float]]) -> None:
        self._pending += zip(rows, features, strict=True)

    def _flush(self) -> None:
        if self._pending:
            rows, features = zip(*self._pending, strict=True)
            width = max(self._features.shape[1], *map(len, features))
            padded = [
                x if len(x) == width else [*x, *[np.nan] * (width - len(x))] for x in features
            ]
            self._rows, self._features, self._pending = (
                np.concatenate([self._rows, np.array(list(rows), ROW)], dtype=ROW),
                np.vstack([widened(self._features, width), np.array(padded, np.float32)]),
                [],
            )

    def trim(self, total: int) -> None:
        if self.size > total:
            kept = representative(self.rows, total)
            self._rows, self._features = self.rows[kept], self.features[kept]

    def save(self) -> dict[str, Any]:
        return {
            "rows": self.rows.tobytes(),
            "features": self.features.astype("<f4").tobytes(),
            "width": self.features.shape[1],
        }

    def restore(self, state: Mapping[str, Any], algorithms: int) -> None:
        rows = np.frombuffer(state["rows"], ROW)
        possible = (
            (rows["algorithm"] >= 0) & (rows["algorithm"] < algorithms),
            (rows["outcome"] >= OVERRAN) & (rows["outcome"] <= DECLINED),
            np.isfinite(rows["cost"]) | (rows["outcome"] != OK),
            (rows["count"] >= 1) & (rows["doubt"] >= 0) & (rows["uses"] >= 0),
        )
        if not np.all(possible):
            raise ValueError("the evidence holds impossible values")
        features = np.frombuffer(state["features"], "<f4").reshape(len(rows), state["width"])
        self._rows, self._features, self._pending = rows.copy(), features, []
