"""What the numbers themselves give away: cutoffs, columns made from the others, and sizes."""

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.traces.trace import Floats

MIN_ROWS = 5  # in fewer, a pattern may be chance
MAX_STATISTICS = 8
OVERSHOOT = 1.03  # of its limit, by the clock of a run that is stopped


def ceiling(values: Floats) -> float | None:
    """The value at which the longest runs pile up, as they do if a limit or a penalty was written.

    `values` is (instance, algorithm), with NaN for the unsolved.
    """
    top = float(np.nanmax(values, initial=0))
    rounded = [float(f"{top / unit:.{digits}g}") * unit for digits in (1, 2) for unit in (1, 60)]
    limits = [limit for limit in rounded if limit * 0.999 <= top <= limit * OVERSHOOT]
    for low in (*(limit * 0.999 for limit in limits if limit != top), top):
        piled, rest = values >= low, values < low
        levels, counts = np.unique(values[rest], return_counts=True)
        # An algorithm whose time is always the same, or a table of a few levels, has no limit.
        if len(levels) < 3 or not (piled.any(axis=0) & rest.any(axis=0)).any():
            continue
        # How many would lie there by chance, going by those just below.
        if low < top:
            needed = 2 + 10 * counts[levels > 0.9 * low].sum() * (top - low) / (0.1 * low)
            needed = max(needed, 3 * counts[-MIN_ROWS:].max())
        elif (
            top in limits
            and top >= 10
            and levels[-1] < 0.98 * top
            and (levels % 1 > 0).mean() > 0.9
        ):
            needed = 1  # a round number among fractions
        else:
            needed = (2 if top in limits else 4) * counts[-MIN_ROWS:].max()
        if levels[-1] * 1.5 < low:
            needed = min(needed, 2)
        if piled.any(axis=1).sum() >= needed:
            return float(values[piled].min())
    return None


def derived(values: Floats) -> tuple[int, str] | None:
    """A column that is computed from the others, and how. `values` is as for `ceiling`."""
    # Several statistics hide each other, so the last columns are also left off one by one.
    widths = range(values.shape[1], 0, -1)[:MAX_STATISTICS]
    return next(filter(None, (_derived(values[:, :width]) for width in widths)), None)


def _derived(values: Floats) -> tuple[int, str] | None:
    values = values[np.isfinite(values).any(axis=1)][:500]
    if len(values) < MIN_ROWS or values.shape[1] < 3:
        return None
    for name, signed in (("least", values), ("greatest", -values)):
        filled = np.where(np.isnan(signed), np.inf, signed)
        is_extreme = filled == filled.min(axis=1, keepdims=True)
        # If two columns are always the extreme, one is a copy of a dominant algorithm.
        if (always := is_extreme.all(axis=0)).sum() == 1 and (is_extreme.sum(axis=1) > 1).all():
            return int(always.argmax()), name
    known = values[np.isfinite(values)]
    step = next((10.0**-d for d in range(9) if (known.round(d) == known).all()), 1e-9)
    for name, statistic, error in (
        ("sum", np.nansum(values, axis=1) / 2, step * values.shape[1] / 4),
        ("mean", np.nanmean(values, axis=1), step),
    ):
        gaps = np.abs(values - statistic[:, None])
        is_close = (gaps <= error).all(axis=0)
        if is_close.sum() == 1 and np.median(np.nanmax(gaps, axis=1)) > 10 * error:
            return int(is_close.argmax()), name
    return None


def are_whole(values: Floats) -> NDArray[np.bool_]:
    """For each column."""
    whole: NDArray[np.bool_] = (np.isnan(values) | (values == values.round())).all(axis=0)
    return whole


def are_counts(values: Floats) -> NDArray[np.bool_]:
    """Whole numbers beside times with fractions: sizes, flags and the like."""
    whole = are_whole(values)
    if len(values) < 3 or whole.all():
        return np.zeros_like(whole)
    # An algorithm that solved nothing has the limit, or no value, in every row.
    is_stopped = np.isnan(values) | (values == np.nanmax(values))
    counts: NDArray[np.bool_] = whole & ~is_stopped.all(axis=0)
    return counts
