"""Time limits for handover, where timeouts are rare."""

from collections.abc import Sequence

from yielory.islands.policies.adaptive.schedule import AlgorithmStats
from yielory.islands.policies.base import Attempt
from yielory.protocol.runs import TIMED_OUT

_TRIAL_LIMIT = 6.0  # times the best algorithm's expected seconds
_SHORTEST_LIMIT = 0.1  # seconds: about what it takes to replace a killed worker
_GROWTH = 4.0


def usual_limit(stats: AlgorithmStats, remaining: float) -> float | None:
    """Half is kept back in case of a hang, unless the algorithm has been known to need it."""
    return None if stats.longest > 0.4 * remaining else remaining / 2


def trial_limit(stats: AlgorithmStats, best_seconds: float, timeout: float) -> float | None:
    """It grows for an algorithm that has never finished, which may be compiling."""
    limit = max(min(_SHORTEST_LIMIT, timeout / 50), _TRIAL_LIMIT * best_seconds)
    limit *= _GROWTH ** min(stats.cut_off, 8)
    return limit if limit < timeout / 2 else usual_limit(stats, timeout)


def next_attempt(
    ranked: Sequence[AlgorithmStats], attempts: Sequence[Attempt], remaining: float
) -> tuple[str, float | None] | None:
    """In turns, each several times as long as the longest before it."""
    given = {a.algorithm: a.seconds if a.outcome == TIMED_OUT else remaining for a in attempts}
    left = [stats for stats in ranked if not given.get(stats.name, 0.0) >= remaining]
    if not left:
        return None
    stats = min(left, key=lambda stats: given.get(stats.name, 0.0))
    longest = max((a.seconds for a in attempts if a.outcome == TIMED_OUT), default=remaining)
    if len(left) == 1:
        return stats.name, None
    if 0 < _GROWTH * longest < remaining / 2:
        return stats.name, _GROWTH * longest
    return stats.name, None if stats.name in given else usual_limit(stats, remaining)
