"""What the numbers give away: a limit that was written as a time, and what is no algorithm."""

from collections.abc import Iterator, Sequence

import numpy as np

from yielory.islands.tasks.traces.trace import Floats
from yielory.islands.tasks.traces.vocabulary import DOUBTFUL, key

_MIN_ROWS = 5  # in fewer, a pattern may be chance
_OVERSHOOT = 0.02  # of its limit, by the clock of a run that is stopped


def ceiling(values: Floats) -> float | None:
    """The value at which the longest runs pile up, as they do if a limit or a penalty was written.

    `values` is (instance, algorithm), with NaN for the unsolved.
    """
    levels, counts = np.unique(values[values >= 0], return_counts=True)
    if len(levels) < 4:
        return None
    top = levels[-1]
    near = values >= (1 - _OVERSHOOT) * top
    # An algorithm that always takes about the same time has no limit.
    if not (near.any(axis=0) & (values < 0.8 * top).any(axis=0)).any():
        return None
    is_repeated = counts[-1] > 2 * counts[-_MIN_ROWS:-1].max() or (
        counts[-1] > 1 and top > 1.5 * levels[-2]
    )
    is_round = top % 10 == 0 and (levels[:-1] % 1 > 0).mean() > 0.9
    if is_repeated or is_round:
        return float(top)
    is_piled = near.any(axis=1).sum() > 2 + (values[~near] > 0.9 * top).sum()
    return float(values[near].min()) if is_piled else None


def doubts(names: Sequence[str], values: Floats, is_wide: bool) -> Iterator[tuple[int, str]]:
    """The columns of `values` that may be no algorithms, and what else each may be."""
    is_whole = (np.isnan(values) | (values % 1 == 0)).all(axis=0)
    # One that solved nothing has the limit, or no value, in every row.
    is_count = is_whole & (values < np.nanmax(values, initial=0)).any(axis=0)
    is_count &= len(values) > 2 and not is_whole.all()
    for column, name in enumerate(names):
        if is_wide and (is_count[column] or DOUBTFUL.fullmatch(key(name))):
            yield column, "describe the instance"
    # A statistic stands after the columns that it is made from, as the least does by wins.
    wins = (values == np.fmin.reduce(values, axis=1, keepdims=True)).sum(axis=0)
    for places in (np.arange(len(names)), wins.argsort()) if len(values) >= _MIN_ROWS else ():
        columns = values[:, places]
        sums, counts = np.nancumsum(columns, axis=1), np.isfinite(columns).cumsum(axis=1)
        for name, so_far, rounding in (
            ("least", np.fmin.accumulate(columns, axis=1), 0),
            ("greatest", np.fmax.accumulate(columns, axis=1), 0),
            ("sum", sums, 0.005),
            ("mean", sums / np.where(counts, counts, np.nan), 0.005),
        ):
            is_equal = np.isclose(columns[:, 2:], so_far[:, 1:-1], rounding, 0, equal_nan=True)
            for column in places[2:][is_equal.all(axis=0)].tolist():
                yield column, f"be the {name} of the others"
