"""Each algorithm's standing on this island, and the Hall of Fame.

A model alone would never go back to an algorithm that it knows to be bad, although that may have
changed. So one that has not run for a while gets a retrial, ever more rarely as it keeps losing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any

import msgspec

from yielory.islands.policies.base import Attempt
from yielory.protocol.messages import NoticeKind
from yielory.protocol.runs import OK, TIMED_OUT

_LOSSES_TO_BENCH = 3
_WAIT = 16  # episodes before a first retrial
_LONGEST_IDLE_WAIT = 20_000
_SAVING = 12.0  # episodes of further wait, for each mean episode's cost that a retrial would waste
_ALARM = 3.0  # standard deviations beyond the allowance, added up over successive runs
_ALLOWANCE, _MOST_SURPRISE = 2.0, 4.0
_TURN = 12  # episodes for which another island is left to try a new algorithm


@dataclass(slots=True)
class Standing:
    name: str
    index: int
    uses: int = 0  # on this island
    known: bool = False  # some island has run it
    due: float = 0.0  # the episode from which it saves up for a trial
    losses: int = 0  # retrials since it was last expected to be the best
    benched: bool = False
    alarm: float = 0.0  # positive when it runs slower than believed
    alarm_since: float = 0.0
    longest: float = 0.0  # seconds of its recent successes
    suspect: bool = False  # it has been slow, but perhaps only for being a first call
    # The last two describe this process, and are not saved.
    cut_off: int = 0  # attempts stopped before any has finished
    warm: bool = False  # one has finished

    def is_changed(self, surprise: float, tick: float) -> bool:
        """Page's cumulative sum test: whether its runs since `alarm_since` break with its past."""
        sign = math.copysign(1.0, surprise)
        carried = max(0.0, self.alarm * sign)
        if not carried:
            self.alarm_since = tick
        self.alarm = sign * max(0.0, carried + min(abs(surprise), _MOST_SURPRISE) - _ALLOWANCE)
        if abs(self.alarm) < _ALARM:
            return False
        self.alarm = 0.0
        return True

    def note(self, attempt: Attempt) -> None:
        if attempt.outcome == OK:
            self.warm, self.cut_off = True, 0
            if attempt.seconds > 0:
                self.longest = max(attempt.seconds, 0.98 * self.longest)
        elif attempt.outcome == TIMED_OUT and not self.warm:
            self.cut_off += 1


class Roster:
    """Algorithms keep their number for good, also when they leave the repertoire."""

    def __init__(self, notify: Callable[[NoticeKind, str, str], None]) -> None:
        self._notify = notify
        self._standings: dict[str, Standing] = {}
        self.episodes = 0
        self.rivals = 1
        self.patience = 1.0  # stretches every wait
        self.position, self.islands = 0, 1

    def __getitem__(self, name: str) -> Standing:
        if name not in self._standings:
            self._standings[name] = Standing(name, len(self._standings), due=self.episodes)
        return self._standings[name]

    def is_left_to_others(self, standing: Standing) -> bool:
        """A blind trial can be ruinous, so one island makes it for all."""
        return (
            not standing.known
            and standing.index % self.islands != self.position
            and 0 < self.episodes < standing.due + _TURN
        )

    def ripe_at(self, standing: Standing, waste: float) -> float:
        """The episode from which it may have a trial that wastes so many mean episodes' cost."""
        if self.is_left_to_others(standing):
            return standing.due + _TURN
        if not standing.known or standing.suspect or standing.alarm < 0:
            return standing.due + min(waste, 100.0) - 1
        return standing.due + waste * _SAVING * self._stretch * math.sqrt(1 + standing.losses)

    def put_off(self, standing: Standing) -> None:
        """It has just run. A slow first call or a pleasant surprise is soon followed up."""
        wait = _WAIT * (1 + standing.losses) * self._stretch
        wait = max(wait, min(self.episodes / 5, _LONGEST_IDLE_WAIT))
        standing.due = self.episodes + (0 if standing.suspect or standing.alarm < 0 else wait)

    def lost(self, standing: Standing) -> None:
        standing.losses += 1
        if standing.losses >= _LOSSES_TO_BENCH and not standing.benched:
            standing.benched = True
            self._notify("benched", standing.name, f"it lost {standing.losses} retrials in a row")

    def won(self, standing: Standing) -> None:
        standing.losses = 0
        if standing.benched:
            standing.benched = False
            self._notify("readmitted", standing.name, "it is expected to be the best again")

    def save(self) -> list[list[Any]]:
        return [list(astuple(standing))[:-2] for standing in self._standings.values()]

    def restore(self, saved: Sequence[Sequence[Any]]) -> None:
        names = [field.name for field in fields(Standing)][:-2]
        standings = [msgspec.convert(dict(zip(names, s, strict=True)), Standing) for s in saved]
        self._standings = {standing.name: standing for standing in standings}
        for index, standing in enumerate(self._standings.values()):
            if standing.index != index or min(standing.uses, standing.losses) < 0:
                raise ValueError(f"the standing of {standing.name!r} is impossible")

    def __len__(self) -> int:
        return len(self._standings)

    @property
    def _stretch(self) -> float:
        return self.patience * max(1.0, self.rivals / 4)
