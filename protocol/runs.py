"""A table of runs, packed as bytes. One row is one attempt by one algorithm on one instance."""

from typing import Annotated, Any, Final

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from yielory.protocol.codec import Record
from yielory.protocol.limits import (
    MAX_ALGORITHMS,
    MAX_FEATURES,
    MAX_GROUPS,
    MAX_NAME_LENGTH,
    Name,
    Text,
    clip,
)

# A run's outcome. Plain integers, because an enum's attribute access shows in the hot loop.
OK: Final = 0
TIMED_OUT: Final = 1
FAILED: Final = 2
OUTCOME_NAMES: Final = ("ok", "timed out", "failed")

# A run's flags. An episode is the rows from a FIRST to the next LAST.
FIRST: Final = 1
LAST: Final = 2
SWITCH: Final = 4
COMPARED: Final = 8  # with others on its instance. Its `credit` then tells its gap to the best.
DISCARDED: Final = 16  # a compared run whose answer was not kept
LEAST_GAP: Final = 0.003  # added to gaps, so that they have logarithms

ROW: Final = np.dtype(
    [
        ("algorithm", "<u2"),  # index into Runs.algorithms
        ("reason", "<u2"),  # index into Runs.reasons
        ("group", "<u2"),  # 0 for none, otherwise 1 + index into Runs.groups
        ("outcome", "u1"),
        ("flags", "u1"),
        ("cost", "<f8"),  # of a run that did not succeed: what it spent, or NaN if unknown
        ("seconds", "<f4"),  # NaN if unknown
        ("yielons", "<f4"),  # the Yielory's level after the episode, 0 to 100 by default
        ("credit", "<f4"),  # the paper's normalised credit, or NaN
    ]
)
FEATURE: Final = np.dtype("<f4")
# Far above any real cost, and low enough that totals stay finite.
MAX_COST: Final = 1e290
PENALTY_FACTOR = 10

Rows = NDArray[Any]
Features = NDArray[np.float32]


def positional_names(width: int) -> tuple[str, ...]:
    """The names of features that were given as a sequence."""
    return tuple(f"#{index}" for index in range(width))


def condition_name(algorithm: str) -> str:
    """The feature that is 0 on the instances to which this algorithm does not apply."""
    return clip(f"{algorithm} applies", MAX_NAME_LENGTH)


def positional_width(names: tuple[str, ...]) -> int:
    """The length of the sequences among these columns, or 0. Categories do not count."""
    known = set(names)
    return next(index for index in range(len(names) + 1) if f"#{index}" not in known)


class Runs(Record, frozen=True):
    algorithms: Annotated[tuple[Name, ...], Meta(max_length=MAX_ALGORITHMS)] = ()
    reasons: tuple[Text, ...] = ("",)
    groups: Annotated[tuple[Name, ...], Meta(max_length=MAX_GROUPS)] = ()
    feature_names: Annotated[tuple[Name, ...], Meta(max_length=MAX_FEATURES)] = ()
    packed_rows: bytes = b""
    packed_features: bytes = b""

    def __post_init__(self) -> None:
        if len(self.packed_rows) % ROW.itemsize:
            raise ValueError("the rows are cut short")
        if len(self.packed_features) != self.size * len(self.feature_names) * FEATURE.itemsize:
            raise ValueError("the features do not match the rows")
        for names in (self.algorithms, self.groups, self.feature_names):
            if len(set(names)) != len(names):
                raise ValueError("a name is listed twice")
        if not self.packed_rows:
            return
        rows = self.rows
        if (
            rows["algorithm"].max() >= len(self.algorithms)
            or rows["reason"].max() >= len(self.reasons)
            or rows["group"].max() > len(self.groups)
            or rows["outcome"].max() > FAILED
        ):
            raise ValueError("a row refers to something that is not listed")
        usable = np.abs(rows["cost"]) <= MAX_COST
        if (
            not usable.all()
            and not (usable | (np.isnan(rows["cost"]) & (rows["outcome"] != OK))).all()
        ):
            raise ValueError("a cost is not a finite number")

    @property
    def size(self) -> int:
        return len(self.packed_rows) // ROW.itemsize

    @property
    def rows(self) -> Rows:
        return np.frombuffer(self.packed_rows, ROW)

    @property
    def features(self) -> Features:
        """One line per row. NaN means missing."""
        flat = np.frombuffer(self.packed_features, FEATURE)
        return flat.reshape(self.size, len(self.feature_names))


def episode_starts(rows: Rows) -> NDArray[np.intp]:
    return np.flatnonzero(rows["flags"] & FIRST)


def episode_ends(rows: Rows) -> NDArray[np.intp]:
    """Each episode's last run, or where runs were compared, the one whose answer was kept."""
    flags = rows["flags"]
    return np.flatnonzero(np.where(flags & COMPARED, flags & DISCARDED == 0, flags & LAST))


def gap_of(credit: NDArray[np.float32]) -> NDArray[np.float64]:
    """Of compared runs: the share by which each was worse than the best, from 0 to 1."""
    return np.clip(np.nan_to_num(1 - credit.astype(np.float64) / 100, nan=1.0), 0.0, 1.0)


def credit_of(gap: float) -> float:
    return 100 * (1 - gap)


def winners(rows: Rows) -> NDArray[np.bool_]:
    """The runs whose answers were kept."""
    kept: NDArray[np.bool_] = (rows["outcome"] == OK) & (rows["flags"] & DISCARDED == 0)
    return kept


def episode_costs(rows: Rows, penalty: float | None) -> NDArray[np.float64]:
    """What each whole episode cost: all its attempts, or the penalty if it ended unsolved."""
    spent = np.where(np.isnan(rows["cost"]) | (rows["flags"] & DISCARDED > 0), 0.0, rows["cost"])
    starts = episode_starts(rows)
    costs: NDArray[np.float64] = (
        spent if len(starts) == len(rows) else np.add.reduceat(spent, starts)
    )
    if penalty is not None:
        costs[rows["outcome"][episode_ends(rows)] != OK] = penalty
    return costs


def holds_whole_episodes(rows: Rows) -> bool:
    first, last = (rows["flags"] & FIRST) > 0, (rows["flags"] & LAST) > 0
    return not len(rows) or bool(first[0] and last[-1] and (first[1:] == last[:-1]).all())
