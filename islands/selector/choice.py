"""An episode whose attempts the caller runs, and the checks on what it tells of them."""

import math
from typing import Any

from yielory.islands.selector.episode import Episode
from yielory.islands.selector.options import Options
from yielory.protocol.errors import InputError
from yielory.protocol.runs import MAX_COST, OK, TIMED_OUT

_MAX_SECONDS = 1e30


class Choice(Episode):
    """Run `algorithm` for at most `limit` seconds (None: no limit), then `tell` the selector."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Choice({self.algorithm!r}, limit={self.limit!r}, reason={self.reason!r})"


def time_spent(
    options: Options, choice: Choice, outcome: int, cost: float, seconds: float | None
) -> tuple[float, float]:
    """The cost and the seconds, where one was given and stands for both."""
    cost_is_time = seconds is None and options.cost is None
    if seconds is None:
        seconds = cost if cost_is_time else math.nan
    if outcome == TIMED_OUT and math.isnan(seconds) and choice.limit is not None:
        seconds = choice.limit
        cost = seconds if cost_is_time else cost
    return cost, math.nan if math.isnan(seconds) else min(max(seconds, 0.0), _MAX_SECONDS)


def as_cost(given: Any, outcome: int) -> float:
    try:
        cost = math.nan if given is None else float(given)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"a cost must be a number, not {given!r}") from None
    if -MAX_COST <= cost <= MAX_COST:
        return cost
    if outcome == OK:
        raise InputError(
            f"a cost must be a finite number, not {given!r}; if the run failed, pass failed=True"
        )
    return math.nan
