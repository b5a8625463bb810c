"""Where to cut a feature, given each algorithm's cost on each instance."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_LARGEST_LOSS = 1e6


def losses_from(costs: Floats, shares: Floats, by_ratio: bool) -> Floats:
    """Each instance's part in the total, from costs whose mean is about 1."""
    if by_ratio:
        # Otherwise the large instances would decide alone, and small ones get wrong advice.
        costs = (costs + np.log(np.maximum(costs, 1e-300))) / 2
    losses: Floats = np.clip(costs, -_LARGEST_LOSS, _LARGEST_LOSS) * shares[:, None]
    return losses


def shortlist(costs: Floats, weights: Floats, most: int) -> list[int]:
    """The best column alone, then whichever adds most to those before it."""
    cheapest, chosen = np.full(len(costs), np.inf), list[int]()
    for _ in range(min(most, costs.shape[1])):
        totals = weights @ np.minimum(cheapest[:, None], costs)
        order = np.lexsort((weights @ costs, totals)).tolist()
        chosen.append(next(column for column in order if column not in chosen))
        cheapest = np.minimum(cheapest, costs[:, chosen[-1]])
    return chosen


def cut_gains(
    values: Floats,
    losses: Floats,
    shares: Floats,
    least_instances: int,
    least_share: float = 0.0,
    impurity: Callable[[Floats], Floats] = partial(np.min, axis=0),  # noqa: B008
) -> tuple[Floats, Floats]:
    """Each row of `values` sorted, with NaN last, and the gain from a cut just below each value.

    `impurity` rates a side, from an array whose first axis has each algorithm's total loss there.
    """
    order = np.argsort(values)
    values, shares = np.take_along_axis(values, order, axis=1), shares[order].cumsum(axis=1)
    sums = losses.T.take(order, axis=1).cumsum(axis=2)
    total, below = sums[:, :, -1:], sums[:, :, :-1]
    gains = impurity(total) - impurity(below) - impurity(total - below)
    counts, steps = np.arange(1, len(losses)), np.diff(values)
    allowed = (
        (steps > 0)
        & np.isfinite(steps)
        & np.isfinite(gains)
        & (np.minimum(counts, len(losses) - counts) >= least_instances)
        & (np.minimum(shares[:, :-1], shares[:, -1:] - shares[:, :-1]) >= least_share)
    )
    padded = np.zeros((len(values), len(losses) + 1))
    padded[:, 1:-1] = np.where(allowed, gains, 0.0)
    return values, padded


def round_threshold(values: Floats, gains: Floats, least_gain: float) -> float:
    """The roundest one near the best that still gains so much. It takes a row of `cut_gains`."""
    best = gains.argmax()
    threshold = next(
        number
        for number in _round_numbers(values[best - 1], values[best])
        if gains[np.searchsorted(values, number)] >= least_gain
    )
    known = values[np.isfinite(values)]
    return float(math.ceil(threshold)) if (known == known.round()).all() else threshold


def is_flag(values: NDArray[np.floating]) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def is_category(name: str, values: NDArray[np.floating]) -> bool:
    return "=" in name[1:] and is_flag(values)


def _round_numbers(below: float, above: float) -> Iterator[float]:
    """Thresholds near a gap between two values, the roundest first. The last lies in the gap."""
    middle = math.sqrt(below * above) if below > 0 else (below + above) / 2
    for digits in range(1, 10):
        yield float(f"{middle:.{digits}g}")
    yield float(above)
