"""Each algorithm's standing on this island, and the Hall of Fame.

A model alone would never go back to an algorithm that it knows to be bad, although that may have
changed. So one that has not run for a while gets a retrial, ever more rarely as it keeps losing.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from typing import Any

from yielory.protocol.messages import NoticeKind

_LOSSES_TO_BENCH = 3
_WAIT = 4.0  # episodes, for each episode's worth of cost that a retrial wastes
_LONGEST_IDLE_WAIT = 20_000
_ALARM = 3.0  # standard deviations beyond the allowance, added up over successive runs
_ALLOWANCE, _MOST_SURPRISE = 2.0, 4.0


@dataclass(slots=True)
class Standing:
    name: str
    index: int
    uses: int = 0  # on this island
    known: bool = False  # some island has run it
    due: float = 0.0  # the episode of its next retrial
    waste: float = 1.0  # what running it costs over the best, in mean episodes
    losses: int = 0  # retrials in a row after which it was still not wanted
    benched: bool = False
    alarm: float = 0.0  # positive when it runs slower than believed
    alarm_since: float = 0.0
    suspect: bool = False  # its only run here was slow, but was a first call
    warm: bool = False  # it has run in this process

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


class Roster:
    """Algorithms keep their number for good, also when they leave the repertoire."""

    def __init__(self, notify: Callable[[NoticeKind, str, str], None]) -> None:
        self._notify = notify
        self._standings: dict[str, Standing] = {}
        self.patience = 1.0  # stretches every wait

    def __getitem__(self, name: str) -> Standing:
        if name not in self._standings:
            self._standings[name] = Standing(name, len(self._standings))
        return self._standings[name]

    def ran(self, standing: Standing, episode: int, rivals: int) -> None:
        """Put its next retrial off."""
        wait = _WAIT * (0.5 + standing.waste) * (1 + standing.losses) * max(1.0, rivals / 3)
        standing.due = episode + self.patience * max(wait, min(episode / 5, _LONGEST_IDLE_WAIT))

    def lost(self, standing: Standing) -> None:
        standing.losses += 1
        if standing.losses >= _LOSSES_TO_BENCH and not standing.benched:
            standing.benched = True
            text = f"it lost {standing.losses} retrials in a row"
            self._notify("benched", standing.name, text)

    def won(self, standing: Standing) -> None:
        standing.losses = 0
        if standing.benched:
            standing.benched = False
            self._notify("readmitted", standing.name, "it is expected to be the best again")

    def save(self) -> list[list[Any]]:
        return [list(astuple(standing))[:-1] for standing in self._standings.values()]

    def restore(self, state: Mapping[str, Any]) -> None:
        self._standings = {fields[0]: Standing(*fields) for fields in state["roster"]}
