"""Collects episodes between batches. `record` is in the hot loop, so it only appends."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from yielory.islands.policies.base import Attempt, gaps
from yielory.protocol.causes import cause_pattern
from yielory.protocol.limits import (
    MAX_ALGORITHMS,
    MAX_GROUPS,
    MAX_NAME_LENGTH,
    MAX_NOTICES,
    MAX_RUNS_BYTES,
    clip,
)
from yielory.protocol.messages import Batch, Hindsight, Notice, NoticeKind
from yielory.protocol.runs import (
    COMPARED,
    DISCARDED,
    FEATURE,
    FIRST,
    LAST,
    ROW,
    SWITCH,
    Runs,
    credit_of,
)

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
    result: Any = None  # for the spool to store with its batch; its `instance` is a name


@dataclass
class PendingBatch:
    """A batch that has no number yet, and the results that must be stored with it or not at all."""

    runs: Runs
    episodes: int
    notices: tuple[Notice, ...]
    hindsight: Hindsight | None
    results: list[Any] = field(default_factory=list)

    def batch(self, stream: str, number: int, now: float) -> Batch:
        named = len(self.results) == self.episodes
        names = tuple(clip(result.instance, MAX_NAME_LENGTH) for result in self.results if named)
        return Batch(stream, number, now, self.runs, self.notices, names, self.hindsight)


class Recorder:
    """Not thread-safe: the selector's lock guards it.

    An episode is added, and a buffer is replaced, in one step, so an interrupt cannot split either.
    """

    def __init__(
        self, feature_names: Callable[[], tuple[str, ...]], compares: bool = False
    ) -> None:
        self._compares = compares
        self.on_full: Callable[[], object] = lambda: None
        self._feature_names = feature_names
        self._batches: list[PendingBatch] = []
        self._buffer = _Buffer(feature_names())

    def record(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        switched: bool,
        yielons: float,
        credit: float,
        note: Note | None,
    ) -> None:
        if len(features) != self._buffer.width:
            features = self._fit(features)
        buffer = self._buffer
        name, outcome, cost, seconds, reason = attempts[0]
        if outcome or note or self._compares:
            found = gaps(attempts) if self._compares else []
            buffer.add(features, attempts, switched, yielons, credit, note, found)
        else:
            # A first attempt that succeeded is the whole episode.
            if name is not buffer.name or reason is not buffer.reason:
                buffer.name, buffer.reason, buffer.label = name, reason, buffer.code(name, reason)
            label = buffer.label | _SWITCHED if switched else buffer.label
            buffer.cells += [_pack(label, cost, seconds, yielons, credit), *features]
        if len(buffer.cells) >= buffer.full_at:
            self._cut()
            self.on_full()

    def notify(self, kind: NoticeKind, algorithm: str, text: str) -> None:
        """Repeats are counted. In a crowd, causes lose their details, and at last their text."""
        key, notices = (kind, algorithm, clip(text)), self._buffer.notices
        if key not in notices and len(notices) >= MAX_NOTICES // 4 and kind == "failure":
            key = (kind, algorithm, cause_pattern(key[2]))
        if key not in notices and len(notices) >= MAX_NOTICES // 2:
            key = (kind, algorithm, "other causes" if kind == "failure" else "")
        # Moved to the end, so that the last word on an algorithm stays the last.
        notices[key] = notices.pop(key, 0) + 1
        if len(notices) >= MAX_NOTICES + MAX_ALGORITHMS:
            self._cut()

    def drain(self) -> list[PendingBatch]:
        self._cut()
        batches, self._batches = self._batches, []
        return batches

    def _fit(self, features: Sequence[float]) -> Sequence[float]:
        if len(features) > self._buffer.width:
            self._cut()
        return [*features, *[math.nan] * (self._buffer.width - len(features))]

    def _cut(self) -> None:
        full = [self._buffer.to_batch()] if self._buffer.cells or self._buffer.notices else []
        self._batches, self._buffer = self._batches + full, _Buffer(self._feature_names())


class _Buffer:
    """What will be one batch."""

    def __init__(self, feature_names: tuple[str, ...]) -> None:
        self.cells: list[Any] = []  # each packed row, followed by its features
        self.notices: dict[tuple[NoticeKind, str, str], int] = {}
        self.width = len(feature_names)
        row_bytes = ROW.itemsize + FEATURE.itemsize * self.width
        self.full_at = min(_MAX_ROWS, MAX_RUNS_BYTES // row_bytes) * (1 + self.width)
        # The last plain episode's, since the next is usually alike.
        self.name, self.reason, self.label = "", "", 0
        self._feature_names = feature_names
        self._codes: dict[tuple[str, str], int] = {}
        self._algorithms: dict[str, int] = {}
        self._reasons: dict[str, int] = {}
        self._groups: dict[str, int] = {}
        self._results: list[Any] = []
        self._fixed_costs: dict[str, float] = {}
        self._oracle_cost = 0.0

    def add(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        switched: bool,
        yielons: float,
        credit: float,
        note: Note | None,
        gaps: list[float],
    ) -> None:
        kept = gaps.index(0.0) + 1 if gaps else 0
        group = 0 if note is None else self._annotate(note)
        cells: list[Any] = []
        for place, (name, outcome, cost, seconds, reason) in enumerate(attempts, 1):
            flags = (place == 1) * (FIRST | SWITCH * switched) | (place == len(attempts)) * LAST
            if gaps:
                flags |= COMPARED | (place != kept) * DISCARDED
                credit = credit_of(gaps[place - 1])
            code = self.code(name, reason) & ~_WHOLE
            label = code | group << _GROUP | outcome << _OUTCOME | flags << _FLAGS
            cells += [_pack(label, cost, seconds, yielons, credit), *features]
        self.cells += cells

    def code(self, name: str, reason: str) -> int:
        """The label of a whole episode that this algorithm solved, chosen for this reason."""
        if code := self._codes.get((name, reason)):
            return code
        algorithm = self._algorithms.setdefault(name, len(self._algorithms))
        why = self._reasons.setdefault(clip(reason), len(self._reasons))
        code = self._codes[name, reason] = algorithm | why << _REASON | _WHOLE
        if len(self._reasons) >= _MAX_TEXTS or len(self._algorithms) >= MAX_ALGORITHMS:
            self.full_at = 0
        return code

    def to_batch(self) -> PendingBatch:
        features = self.cells.copy()
        del features[:: 1 + self.width]
        runs = Runs(
            tuple(self._algorithms),
            tuple(self._reasons),
            tuple(self._groups),
            self._feature_names,
            b"".join(self.cells[:: 1 + self.width]),
            struct.pack(f"<{len(features)}f", *features),
        )
        notices = tuple(Notice(*key, count) for key, count in self.notices.items())
        hindsight = Hindsight(self._fixed_costs, self._oracle_cost) if self._fixed_costs else None
        episodes = int(np.count_nonzero(runs.rows["flags"] & FIRST))
        return PendingBatch(runs, episodes, notices, hindsight, self._results)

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
            self.full_at = 0
        return group
