"""Collects episodes between batches. `record` is in the hot loop, so it only appends."""

import math
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from yielory.islands.features import FeatureColumns
from yielory.islands.policies import Attempt
from yielory.islands.result import Result
from yielory.protocol.limits import (
    MAX_ALGORITHMS,
    MAX_GROUPS,
    MAX_NAME_LENGTH,
    MAX_NOTICES,
    MAX_RUNS_BYTES,
    clip,
)
from yielory.protocol.messages import Batch, Hindsight, Notice, NoticeKind
from yielory.protocol.runs import FEATURE, FIRST, LAST, ROW, ROW_STRUCT, SWITCH, Runs

_MAX_ROWS = 1 << 15
_MAX_TEXTS = 256  # of reasons or of instance names, which keeps a batch within its frame
_pack = ROW_STRUCT.pack


@dataclass(frozen=True, slots=True)
class Note:
    """What an agent knows about an episode beyond its runs."""

    group: str | None = None
    hindsight: Mapping[str, float] | None = None
    result: Result | None = None


@dataclass
class Draft:
    """A batch that has no number yet, and the results that must be stored with it or not at all."""

    runs: Runs
    episodes: int
    notices: tuple[Notice, ...]
    hindsight: Hindsight | None
    results: list[Result] = field(default_factory=list)

    def batch(self, stream: str, number: int, now: float) -> Batch:
        named = len(self.results) == self.episodes
        names = tuple(clip(result.instance, MAX_NAME_LENGTH) for result in self.results if named)
        return Batch(stream, number, now, self.runs, self.notices, names, self.hindsight)


class Recorder:
    """Not thread-safe: the selector's lock guards it."""

    def __init__(self, columns: FeatureColumns) -> None:
        self.on_full: Callable[[], object] = lambda: None
        self._columns = columns
        self._drafts: list[Draft] = []
        self._begin()

    def record(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        switched: bool,
        yielons: float,
        credit: float,
        note: Note | None,
    ) -> None:
        if len(features) != self._width:
            features = self._fit(features)
        group = 0 if note is None else self._annotate(note)
        flags = FIRST | SWITCH if switched else FIRST
        last = attempts[-1]
        for attempt in attempts:
            name, outcome, cost, seconds, reason = attempt
            try:
                algorithm, why = self._codes[name, reason]
            except KeyError:
                algorithm, why = self._code(name, reason)
            if attempt is last:
                flags |= LAST
            self._rows += _pack(
                algorithm, why, group, outcome, flags, cost, seconds, yielons, credit
            )
            if features:
                self._features.extend(features)
            flags = 0
        if len(self._rows) >= self._full_at:
            self._cut()
            self.on_full()

    def notify(self, kind: NoticeKind, algorithm: str, text: str) -> None:
        """Repeats are counted. Past the limit, so are failures with new causes."""
        key = (kind, algorithm, clip(text))
        if key not in self._notices and len(self._notices) >= MAX_NOTICES // 2:
            key = (kind, algorithm, "other causes" if kind == "failure" else "")
        # Moved to the end, so that the last word on an algorithm stays the last.
        self._notices[key] = self._notices.pop(key, 0) + 1
        if len(self._notices) >= MAX_NOTICES + MAX_ALGORITHMS:
            self._cut()

    def drain(self) -> list[Draft]:
        self._cut()
        drafts, self._drafts = self._drafts, []
        return drafts

    def _begin(self) -> None:
        self._rows, self._features = bytearray(), array("f")
        self._feature_names = self._columns.names
        self._width = len(self._feature_names)
        rows = min(_MAX_ROWS, MAX_RUNS_BYTES // (ROW.itemsize + FEATURE.itemsize * self._width))
        self._full_at = rows * ROW.itemsize
        self._codes: dict[tuple[str, str], tuple[int, int]] = {}
        self._algorithms: dict[str, int] = {}
        self._reasons: dict[str, int] = {}
        self._groups: dict[str, int] = {}
        self._notices: dict[tuple[NoticeKind, str, str], int] = {}
        self._results: list[Result] = []
        self._fixed_costs: dict[str, float] = {}
        self._oracle_cost = 0.0

    def _fit(self, features: Sequence[float]) -> Sequence[float]:
        if len(features) > self._width:
            self._cut()
            self._begin()
        return [*features, *[math.nan] * (self._width - len(features))]

    def _code(self, name: str, reason: str) -> tuple[int, int]:
        code = self._codes[name, reason] = (
            self._algorithms.setdefault(name, len(self._algorithms)),
            self._reasons.setdefault(clip(reason), len(self._reasons)),
        )
        if len(self._reasons) >= _MAX_TEXTS or len(self._algorithms) >= MAX_ALGORITHMS:
            self._full_at = 0
        return code

    def _annotate(self, note: Note) -> int:
        if note.result:
            self._results.append(note.result)
        if note.hindsight:
            self._oracle_cost += float(min(note.hindsight.values()))
            for name, cost in note.hindsight.items():
                self._fixed_costs[name] = self._fixed_costs.get(name, 0.0) + float(cost)
        group = 0
        if note.group:
            group = self._groups.setdefault(
                clip(note.group, MAX_NAME_LENGTH), len(self._groups) + 1
            )
        if len(self._results) >= _MAX_TEXTS or len(self._groups) >= MAX_GROUPS:
            self._full_at = 0
        return group

    def _cut(self) -> None:
        if not self._rows and not self._notices:
            return
        runs = Runs(
            tuple(self._algorithms),
            tuple(self._reasons),
            tuple(self._groups),
            self._feature_names,
            bytes(self._rows),
            np.asarray(self._features, FEATURE).tobytes(),
        )
        notices = tuple(Notice(*key, count) for key, count in self._notices.items())
        hindsight = Hindsight(self._fixed_costs, self._oracle_cost) if self._fixed_costs else None
        episodes = int(np.count_nonzero(runs.rows["flags"] & FIRST))
        self._drafts.append(Draft(runs, episodes, notices, hindsight, self._results))
        self._begin()
