"""Each algorithm's record on this island, its retrials, and the Hall of Fame.

A model alone would never go back to an algorithm that it knows to be bad, although that may have
changed. So one that has not run for a while gets a retrial, ever more rarely.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from yielory.islands.policies.base import Attempt
from yielory.protocol.messages import NoticeKind
from yielory.protocol.runs import OK, TIMED_OUT

_LOSSES_TO_BENCH = 3
_WAIT, _LONGEST_WAIT = 16, 20_000  # episodes
_RETRIAL_SHARE = 0.01  # of the total cost, at most, is wasted on retrials
_MENDING_SHARE = 0.1  # the same, for an algorithm that has just changed for the worse
_FOLLOW_UP_WASTE = 3.0  # mean episodes
ALARM = 3.0  # standard deviations beyond the allowance, added up over successive runs
ALLOWANCE, _MOST_SURPRISE = 2.0, 4.0
_TURN = 10  # episodes for which another island is left to try a new algorithm
_SAVED = ("name", "index", "uses", "known", "due", "losses", "benched")


@dataclass(slots=True)
class AlgorithmStats:
    name: str
    index: int
    uses: int = 0  # on this island
    known: bool = False  # some island has run it
    due: float = 0.0  # the episode from which it saves up for a trial
    losses: int = 0  # retrials since it was last expected to be the best
    benched: bool = False
    # The rest describe this process, and are not saved.
    alarm: float = 0.0  # positive when it runs slower than predicted
    alarm_since: float = 0.0
    worsened: int | None = None  # the episode at which it changed for the worse, if it stayed so
    longest: float = 0.0  # seconds of its recent successes
    largest: float = 0.0  # the best algorithm's cost on the hardest instance that it has run on
    promise: float = 0.0  # the worth of a trial on a harder one, which the step has ruled out
    refusals: int = 0  # how often it has done so since `largest` grew
    cut_off: int = 0  # attempts stopped before any has finished
    warm: bool = False  # one has finished
    is_suspect: bool = False  # it has been slow, but perhaps only because it was a first call
    trials_begun: int = 0  # since it last finished one

    @property
    def may_have_improved(self) -> bool:
        return self.alarm < -ALARM / 3

    def has_changed(self, surprise: float, tick: float) -> bool:
        """Page's cumulative sum test: whether its runs since `alarm_since` break with its past."""
        sign = math.copysign(1.0, surprise)
        carried = max(0.0, self.alarm * sign)
        if not carried:
            self.alarm_since = tick
        self.alarm = sign * max(0.0, carried + min(abs(surprise), _MOST_SURPRISE) - ALLOWANCE)
        if abs(self.alarm) < ALARM:
            return False
        self.alarm = 0.0
        return True

    def note(self, attempt: Attempt) -> None:
        self.uses += 1
        self.known, self.trials_begun, self.promise = True, 0, 0.0
        if attempt.outcome == OK:
            self.warm, self.cut_off = True, 0
            if attempt.seconds > 0:
                self.longest = max(attempt.seconds, 0.98 * self.longest)
        elif attempt.outcome == TIMED_OUT and not self.warm:
            self.cut_off += 1


class RetrialSchedule:
    """Algorithms keep their index for good, also when they leave the repertoire."""

    def __init__(self, notify: Callable[[NoticeKind, str, str], None]) -> None:
        self._notify = notify
        self.stats: dict[str, AlgorithmStats] = {}
        self.episodes = 0
        self.rivals = 1
        self.patience = 1.0  # stretches every wait
        self.position, self.islands = 0, 1

    def __getitem__(self, name: str) -> AlgorithmStats:
        if name not in self.stats:
            self.stats[name] = AlgorithmStats(name, len(self.stats), due=self.episodes)
        return self.stats[name]

    def is_left_to_others(self, untried: AlgorithmStats) -> bool:
        """A blind trial can be ruinous, so one island makes it for all."""
        return untried.index % self.islands != self.position and self.episodes < untried.due + _TURN

    def is_due(self, stats: AlgorithmStats, waste: float) -> bool:
        """For a retrial that would waste so many mean episodes' cost."""
        if stats.may_have_improved:  # that is followed up as soon as it is cheap
            return self.episodes >= stats.due + waste - _FOLLOW_UP_WASTE
        wait = waste * self.patience * self.rivals / _RETRIAL_SHARE
        if stats.worsened is not None:  # it may mend as it broke, though ever less likely
            wait = min(wait, max(waste / _MENDING_SHARE, (self.episodes - stats.worsened) / 8))
        return self.episodes >= stats.due + wait

    def postpone(self, stats: AlgorithmStats) -> None:
        wait = max(
            _WAIT * self.patience * (1 + self.rivals / 4),
            (self.episodes - (stats.worsened or 0)) / 5,
        )
        is_urgent = stats.is_suspect or stats.may_have_improved
        stats.due = self.episodes + (0 if is_urgent else min(wait, _LONGEST_WAIT))

    def lost(self, stats: AlgorithmStats) -> None:
        stats.losses += 1
        if stats.losses >= _LOSSES_TO_BENCH and not stats.benched:
            stats.benched = True
            self._notify("benched", stats.name, f"it lost {stats.losses} retrials in a row")

    def won(self, stats: AlgorithmStats) -> None:
        stats.losses = 0
        if stats.benched:
            stats.benched = False
            self._notify("readmitted", stats.name, "it is expected to be the best again")

    def save(self, uncounted: Mapping[str, int]) -> list[list[Any]]:
        every = (replace(s, uses=s.uses + uncounted.get(s.name, 0)) for s in self.stats.values())
        return [[getattr(stats, field) for field in _SAVED] for stats in every]

    def restore(self, saved: Sequence[Sequence[Any]]) -> None:
        # Format 1 has more fields after these.
        found = [dict(zip(_SAVED, fields[: len(_SAVED)], strict=True)) for fields in saved]
        self.stats = {s.name: s for s in msgspec.convert(found, list[AlgorithmStats])}
        for index, stats in enumerate(self.stats.values()):
            if stats.index != index or min(stats.uses, stats.losses) < 0:
                raise ValueError(f"the record of {stats.name!r} is impossible")
