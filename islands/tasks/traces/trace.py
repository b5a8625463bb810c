"""Recorded runs of every algorithm on every instance, and their replay as a task."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yielory.islands.execution.run import Run, Runner
from yielory.islands.tasks.task import Task
from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_ALGORITHMS, MAX_FEATURES, clip
from yielory.protocol.runs import FAILED, OK, PENALTY_FACTOR, TIMED_OUT

Floats = NDArray[np.float64]

MAX_CELLS = 50_000_000  # instances x algorithms x repetitions
CLOCK_ERROR = 1.01  # a run that is stopped at 100 may be recorded as 99.9
MAX_LEVELS = 64  # of a feature that is text
UNKNOWN_UNIT = ""  # of times whose record does not name it
ABSENT = 255  # the outcome of a repetition that was not recorded


@dataclass(frozen=True)
class Trace:
    instances: Sequence[str]
    algorithms: Sequence[str]
    # Both are (instance, algorithm, repetition). The first repetition is never ABSENT.
    values: Floats  # seconds, or a cost; NaN if unknown
    outcomes: NDArray[np.uint8]
    feature_names: Sequence[str]
    features: Floats  # (instance, feature); NaN means missing
    cutoff: float | None = None
    unit: str = "s"
    maximised: bool = False  # then the values are the scores, negated
    feature_seconds: Floats | None = None  # per instance
    presolved: NDArray[np.bool_] | None = None  # computing its features solved the instance
    reading: Mapping[str, list[str]] = field(default_factory=dict)  # a table's columns, by role

    def __post_init__(self) -> None:
        if len(self.feature_names) > MAX_FEATURES:
            raise InputError(
                f"a trace may have {MAX_FEATURES:,} features, not {len(self.feature_names):,}"
            )

    @property
    def is_timed(self) -> bool:
        return self.unit in ("s", UNKNOWN_UNIT)

    def amount(self, time: float) -> str:
        return f"{time:g} {self.unit}".rstrip()

    def with_timeout(self, timeout: float | None) -> "Trace":
        """Without a cutoff, the price of an unsolved run, and so the verdict, would be made up."""
        if timeout is None:
            unsolved = np.isin(self.outcomes, (TIMED_OUT, FAILED))
            if self.is_timed and self.cutoff is None and unsolved.any():
                row, column, _ = np.argwhere(unsolved)[0]
                raise InputError(
                    f"runs are unsolved or missing ({unsolved.sum():,}, the first of "
                    f"{self.algorithms[column]} on {self.instances[row]}), and their cutoff is not "
                    f"recorded. Add --timeout {_round_up(self.worst):g}, or whatever it was: the "
                    f"longest solved run took {self.amount(self.worst)}"
                )
            return self
        if not self.is_timed:
            raise InputError(f"this trace records {self.unit}, not time, so it takes no timeout")
        if self.cutoff is not None and timeout > self.cutoff * CLOCK_ERROR:
            raise InputError(
                f"the runs of this trace were stopped at {self.amount(self.cutoff)}, so it cannot "
                f"say what would happen by {self.amount(timeout)}; give --timeout {self.cutoff:g}"
            )
        return replace(self, cutoff=timeout)

    def subset(self, rows: list[int]) -> "Trace":
        return replace(
            self,
            instances=[self.instances[row] for row in rows],
            values=self.values[rows],
            outcomes=self.outcomes[rows],
            features=self.features[rows],
            feature_seconds=None if self.feature_seconds is None else self.feature_seconds[rows],
            presolved=None if self.presolved is None else self.presolved[rows],
        )

    @cached_property
    def worst(self) -> float:
        """The highest value of a run that succeeded."""
        solved = self.values[self.outcomes == OK]
        return float(solved.max()) if solved.size else 0.0

    @cached_property
    def seconds(self) -> Floats:
        """An unsolved run whose time was not recorded took the whole cutoff."""
        if not self.is_timed:
            return np.zeros_like(self.values)
        return np.where(np.isnan(self.values), self.cutoff or 0.0, self.values)

    @cached_property
    def run_costs(self) -> Floats:
        """The cost of every recorded run when given the whole cutoff. NaN where ABSENT."""
        solved = self.outcomes == OK
        penalty: float | Floats
        if self.cutoff is not None:
            solved &= self.values <= self.cutoff
            penalty = PENALTY_FACTOR * self.cutoff
        else:
            # What nothing solves costs every choice the same: what was spent on it.
            penalty = np.where(
                solved.any(axis=(1, 2), keepdims=True),
                PENALTY_FACTOR * self.worst if self.is_timed else self.worst,
                self.seconds,
            )
        return np.where(self.outcomes == ABSENT, np.nan, np.where(solved, self.values, penalty))

    @cached_property
    def costs(self) -> Floats:
        """(instance, algorithm): the mean over repetitions, with the penalty if unsolved."""
        means: Floats = np.nanmean(self.run_costs, axis=2)
        return means

    @cached_property
    def repetitions(self) -> NDArray[np.intp]:
        """(instance, algorithm): how many runs were recorded."""
        counts: NDArray[np.intp] = (self.outcomes != ABSENT).sum(axis=2)
        return counts

    @cached_property
    def replayed(self) -> NDArray[np.intp]:
        """(instance, algorithm): the repetition that a replay uses. The draw is fixed."""
        return np.random.default_rng(0).integers(self.repetitions)

    def digest(self) -> str:
        names = repr((list(self.instances), list(self.algorithms), list(self.feature_names)))
        digest = hashlib.sha256(names.encode())
        for array in (self.values, self.outcomes, self.features):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def features_of(self, index: int) -> dict[str, float]:
        return dict(zip(self.feature_names, self.features[index].tolist(), strict=True))

    def task(self, shuffled: bool = False) -> Task:
        """The replay. Its instances are row numbers."""
        rows: Sequence[int] = range(len(self.instances))
        if shuffled:
            # RandomState's stream is frozen, so shards agree whatever NumPy each machine has.
            rows = np.random.RandomState(0).permutation(len(rows)).tolist()
        definition = {"recorded data": self.digest()}
        if self.cutoff is not None:
            definition["timeout"] = f"{self.cutoff:g}"
        return Task(
            {name: Replay(self, column) for column, name in enumerate(self.algorithms)},
            rows,
            features=self.features_of if self.feature_names else False,
            cost=None if self.is_timed else lambda run: float(run.value),
            credit=self._credit(),
            timeout=self.cutoff,
            unit=self.unit,
            definition=definition,
            identify=lambda row: (self.instances[row], ""),
            hindsight=lambda row: dict(zip(self.algorithms, self.costs[row].tolist(), strict=True)),
        )

    def _credit(self) -> Callable[[Run], float] | None:
        """For the policies that divide by the cost, which here may be negative or round to zero."""
        if self.maximised:
            return lambda run: max(-float(run.value), 0.0)
        if not self.is_timed:
            return None
        resolution = float(np.min(self.values, where=self.values > 0, initial=1.0))
        return lambda run: 1.0 / max(run.seconds, resolution)


class Replay(Runner):
    """Takes no time, and reports what the algorithm did when it was recorded."""

    def __init__(self, trace: Trace, column: int) -> None:
        self.trace, self._column = trace, column

    def run(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        trace = self.trace
        cell = (args[0], self._column, trace.replayed[args[0], self._column])
        value, outcome = float(trace.values[cell]), trace.outcomes[cell]
        seconds = float(trace.seconds[cell])
        if limit is not None and (outcome == TIMED_OUT or seconds > limit):
            cause = f"not finished after {trace.amount(limit)}"
            return Run(name, args, None, limit, TIMED_OUT, cause)
        if outcome != OK:
            return Run(name, args, None, seconds, FAILED, "recorded as unsolved")
        return Run(name, args, value, seconds)


def _round_up(time: float) -> float:
    step: float = 10.0 ** math.floor(math.log10(time or 1))
    return math.ceil(time / step) * step or 1.0


def trace_behind(task: Task) -> Trace | None:
    first = next(iter(task.algorithms.values()))
    return first.trace if isinstance(first, Replay) else None


def factorize(names: Sequence[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct names in order of appearance, and each name's place among them."""
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return list(places), np.fromiter(map(places.__getitem__, names), np.intp, len(names))


def tabulate(
    rows: NDArray[np.intp], columns: NDArray[np.intp], values: ArrayLike, outcomes: ArrayLike
) -> tuple[Floats, NDArray[np.uint8]]:
    """Arrange a list of runs as a trace holds them. A pair listed again is a repetition."""
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    if width > MAX_ALGORITHMS:
        raise InputError(f"a trace may have {MAX_ALGORITHMS:,} algorithms, not {width:,}")
    pairs = rows * width + columns
    order = np.argsort(pairs, kind="stable")
    ordered = pairs[order]
    repetitions = np.empty_like(order)
    repetitions[order] = np.arange(len(pairs)) - np.searchsorted(ordered, ordered)
    shape = (height, width, int(repetitions.max()) + 1)
    if math.prod(shape) > MAX_CELLS:
        raise InputError(
            f"{height:,} instances, {width:,} algorithms and up to {shape[2]:,} repetitions "
            f"are more than the {MAX_CELLS:,} runs that a trace may hold"
        )
    table, results = np.full(shape, np.nan), np.full(shape, ABSENT, np.uint8)
    results[:, :, 0] = TIMED_OUT  # a pair with no record solved nothing
    table[rows, columns, repetitions], results[rows, columns, repetitions] = values, outcomes
    unknown = ~np.isfinite(table)
    table[unknown] = np.nan
    results[unknown & (results == OK)] = TIMED_OUT
    return table, results


def one_hot(name: str, labels: Sequence[str | None]) -> dict[str, Floats]:
    """A feature that is text, as one 0-or-1 feature for each of its values."""
    levels, places = factorize(labels)
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"the feature {name!r} is text with {len(levels):,} different values; "
            f"a feature may be a number, or one of {MAX_LEVELS} labels"
        )
    known = np.array([1.0 if level else np.nan for level in levels])[places]
    return {
        clip(f"{name}={level}", 200): known * (places == place)
        for place, level in enumerate(levels)
        if level
    }


def mean_by_row(rows: NDArray[np.intp], columns: Sequence[Floats], height: int) -> Floats:
    """Average each column over the lines of each instance, leaving out what is missing."""
    means = np.full((height, len(columns)), np.nan)
    for place, column in enumerate(columns):
        known = np.isfinite(column) & (rows >= 0)
        counts = np.bincount(rows[known], minlength=height)
        sums = np.bincount(rows[known], column[known], minlength=height)
        np.divide(sums, counts, out=means[:, place], where=counts > 0)
    return means
