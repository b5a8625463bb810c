"""Divides what is left of a timeout among the algorithms.

The chance that a set of slices all fail is exp(-H), where H is the sum of their cumulative
hazards. So the best division is a knapsack, which is solved here by putting a price on time. Where
run times are spread widely, that gives many short slices; where they are narrow, one long one.
"""

from typing import NamedTuple

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats
from yielory.islands.policies.adaptive.models.marginal import LOGISTIC
from yielory.islands.policies.adaptive.models.scales import CostScale

_SHORTEST = 1e-3  # of the time left
GRID = np.append(0.0, _SHORTEST ** (np.linspace(1, 0, 16) ** 1.4))
_STEPS = np.diff(GRID)
_PRICES = np.append(1e12, 1e4 * 0.6 ** np.arange(1, 30))
_PROBE = 0.02  # of a slice
_OVERHEAD = 3e-3  # of the timeout: what starting an attempt is taken to cost


class Schedule(NamedTuple):
    """Each algorithm's next attempt."""

    seconds: Floats  # 0 for an algorithm that gets no time
    urgency: Floats  # the log of its chance per second; the highest should go first


def plan(
    mean: Floats,
    spread: Floats,
    outlasted: Floats,
    remaining: float,
    scale: CostScale,
    switch_cost: float,
) -> Schedule:
    """`outlasted` is how long each algorithm has already run on this instance in vain."""
    assert scale.timeout is not None
    hazard = restart_hazard(mean, spread, outlasted, remaining, scale)
    shares = _divide(hazard)

    survival = np.exp(-hazard)
    spent = np.zeros_like(survival)
    np.cumsum((survival[:, 1:] + survival[:, :-1]) / 2 * _STEPS, axis=1, out=spent[:, 1:])
    overhead = (_OVERHEAD * scale.timeout + switch_cost) / remaining

    def rate(share: Floats) -> Floats:
        return (1 - _along(survival, share)) / (_along(spent, share) + overhead)

    # A long slice is preceded by a short one, if that is likely to do: then, should it not, the
    # other algorithms' short slices come before the long wait.
    whole, probe = rate(shares), rate(shares * _PROBE)
    probing = (shares * _PROBE > _SHORTEST) & (probe > 2 * whole) & (outlasted == 0)
    seconds = np.where(probing, shares * _PROBE, shares) * remaining
    urgency = np.log(np.maximum(np.where(probing, probe, whole), 1e-300))
    return Schedule(seconds, np.where(seconds > 0, urgency, -np.inf))


def cumulative_hazard(seconds: Floats, mean: Floats, spread: Floats, scale: CostScale) -> Floats:
    """By algorithm and time, of log-logistic run times."""
    z = (scale.levels(seconds) - mean[:, None]) * (LOGISTIC / spread)[:, None]
    hazard: Floats = np.logaddexp(0.0, z) * (seconds > 0)
    return hazard


def restart_hazard(
    mean: Floats, spread: Floats, outlasted: Floats, remaining: float, scale: CostScale
) -> Floats:
    """A second attempt starts from nothing, so it can only succeed after the first one's time."""
    past = cumulative_hazard(outlasted[:, None], mean, spread, scale)
    return np.maximum(cumulative_hazard(GRID * remaining, mean, spread, scale) - past, 0.0)


def _divide(hazard: Floats) -> Floats:
    """Shares that add up to 1, with about the highest total hazard."""
    steps = (hazard - _PRICES[:, None, None] * GRID).argmax(axis=2)
    shares = GRID[steps]
    spare = 1 - shares.sum(axis=1)
    steps, shares, spare = steps[spare >= 0], shares[spare >= 0], spare[spare >= 0]
    bought = hazard[np.arange(len(hazard)), steps]
    gain = _along(hazard, shares + spare[:, None]) - bought
    best = (bought.sum(axis=1) + gain.max(axis=1)).argmax()
    result: Floats = shares[best]
    result[gain[best].argmax()] += spare[best]
    return result


def _along(curves: Floats, shares: Floats) -> Floats:
    """Each algorithm's curve, interpolated at its own share."""
    right = np.minimum(np.searchsorted(GRID, shares, side="right"), len(_STEPS))
    which = np.arange(len(curves))
    low, high = curves[which, right - 1], curves[which, right]
    result: Floats = low + (high - low) * (shares - GRID[right - 1]) / _STEPS[right - 1]
    return result
