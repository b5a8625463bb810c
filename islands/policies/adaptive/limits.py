"""Time limits for when timeouts are rare, or slices have all been too short."""

from collections.abc import Sequence

from yielory.islands.policies.adaptive.roster import Standing
from yielory.islands.policies.base import Attempt
from yielory.protocol.runs import OK, TIMED_OUT

UNDIVIDED = "slices have not been enough"

_LEASH = 6.0  # times the best algorithm's expected seconds
_SHORTEST_LEASH = 0.1  # seconds: about what it takes to replace a killed worker
_GROWTH = 4.0
_UNSOLVED_TO_STOP_SLICING = 3


class Limits:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        # Slices that are all too short never show how long is enough, so sometimes it goes without.
        self.undivided = False
        self._unsolved, self._streak = 0, _UNSOLVED_TO_STOP_SLICING

    def trusted(self, standing: Standing, remaining: float) -> float | None:
        """Half is kept back in case of a hang, unless the algorithm has been known to need it."""
        return None if standing.longest > 0.4 * remaining else remaining / 2

    def doubted(self, standing: Standing, best_seconds: float) -> float | None:
        """A leash. It grows for an algorithm that has never finished, which may be compiling."""
        leash = max(min(_SHORTEST_LEASH, self.timeout / 50), _LEASH * best_seconds)
        leash *= _GROWTH ** min(standing.cut_off, 8)
        return leash if leash < self.timeout / 2 else self.trusted(standing, self.timeout)

    def next_attempt(
        self, ranked: Sequence[Standing], attempts: Sequence[Attempt], remaining: float
    ) -> tuple[str, float | None] | None:
        """In turns, each several times as long as the longest before it."""
        given = {a.algorithm: a.seconds if a.outcome == TIMED_OUT else remaining for a in attempts}
        left = [standing for standing in ranked if not given.get(standing.name, 0.0) >= remaining]
        if not left:
            return None
        standing = min(left, key=lambda standing: given.get(standing.name, 0.0))
        longest = max((a.seconds for a in attempts if a.outcome == TIMED_OUT), default=remaining)
        if len(left) == 1:
            return standing.name, None
        if 0 < _GROWTH * longest < remaining / 2:
            return standing.name, _GROWTH * longest
        return standing.name, None if standing.name in given else self.trusted(standing, remaining)

    def review(self, last: Attempt) -> None:
        """After an episode, given its last attempt."""
        solved = last.outcome == OK
        needed = solved and last.reason == UNDIVIDED and last.seconds > self.timeout / 3
        if last.reason == UNDIVIDED:
            doubled = min(2 * self._streak, 16 * _UNSOLVED_TO_STOP_SLICING)
            self._streak = _UNSOLVED_TO_STOP_SLICING if needed else doubled
        self._unsolved = 0 if solved else self._unsolved + 1
        self.undivided = needed if solved else self._unsolved % self._streak == 0
