"""Collects episodes between batches. `record` is in the hot loop, so it only appends."""

import math
import struct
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
from yielory.protocol.runs import FEATURE, FIRST, LAST, ROW, SWITCH, Runs

_MAX_ROWS = 1 << 15
_MAX_TEXTS = 256  # of reasons or of instance names, which keeps a batch within its frame

# A row's five small columns are packed as one word, its label. These are their bit positions.
_pack = struct.Struct("<Qdfff").pack
_REASON, _GROUP, _OUTCOME, _FLAGS = 16, 32, 48, 56
_WHOLE, _SWITCHED = (FIRST | LAST) << _FLAGS, SWITCH << _FLAGS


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

    _name: str
    _reason: str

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
        name, outcome, cost, seconds, reason = attempts[0]
        if outcome or note:
            self._record_attempts(features, attempts, switched, yielons, credit, note)
        else:
            # A first attempt that succeeded is the whole episode.
            if name is not self._name or reason is not self._reason:
                self._name, self._reason = name, reason
                self._label = self._codes.get((name, reason)) or self._code(name, reason)
            label = self._label | _SWITCHED if switched else self._label
            self._rows.append(_pack(label, cost, seconds, yielons, credit))
            if features:
                self._features += features
        if len(self._rows) >= self._full_at:
            self._cut()
            self.on_full()

    def _record_attempts(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        switched: bool,
        yielons: float,
        credit: float,
        note: Note | None,
    ) -> None:
        group = 0 if note is None else self._annotate(note)
        for place, (name, outcome, cost, seconds, reason) in enumerate(attempts, 1):
            flags = (place == 1) * (FIRST | SWITCH * switched) | (place == len(attempts)) * LAST
            code = (self._codes.get((name, reason)) or self._code(name, reason)) & ~_WHOLE
            label = code | group << _GROUP | outcome << _OUTCOME | flags << _FLAGS
            self._rows.append(_pack(label, cost, seconds, yielons, credit))
            self._features += features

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
        self._rows: list[bytes] = []
        self._features: list[float] = []
        self._feature_names = self._columns.names
        self._width = len(self._feature_names)
        row_bytes = ROW.itemsize + FEATURE.itemsize * self._width
        self._full_at = min(_MAX_ROWS, MAX_RUNS_BYTES // row_bytes)
        # The last plain episode's, since the next is usually alike.
        self._name, self._reason, self._label = "", "", 0
        self._codes: dict[tuple[str, str], int] = {}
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

    def _code(self, name: str, reason: str) -> int:
        """The label of a whole episode that this algorithm solved, chosen for this reason."""
        algorithm = self._algorithms.setdefault(name, len(self._algorithms))
        why = self._reasons.setdefault(clip(reason), len(self._reasons))
        code = self._codes[name, reason] = algorithm | why << _REASON | _WHOLE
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
            b"".join(self._rows),
            struct.pack(f"<{len(self._features)}f", *self._features),
        )
        notices = tuple(Notice(*key, count) for key, count in self._notices.items())
        hindsight = Hindsight(self._fixed_costs, self._oracle_cost) if self._fixed_costs else None
        episodes = int(np.count_nonzero(runs.rows["flags"] & FIRST))
        self._drafts.append(Draft(runs, episodes, notices, hindsight, self._results))
        self._begin()
