"""Medians and quantiles of a moving window."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from yielory.kernels.inputs import Array, as_axes, as_fractions, as_integer, as_ordered
from yielory.kernels.native.library import KERNELS
from yielory.kernels.native.windows import NARROW_STRETCHES, NARROW_UP_TO, scratch_size
from yielory.kernels.sorting import stable_sort
from yielory.kernels.threads import share, threads_for
from yielory.protocol.errors import InputError

_KERNEL = KERNELS[np.dtype(np.float64)]  # every dtype is converted, a tile at a time
# Values are sorted in stretches that overlap by a window. A longer one wastes less on the
# overlap, but takes longer for each value.
_WINDOWS_PER_STRETCH, _SHORTEST_STRETCH = 5, 256
_TILE = 1 << 14  # values; enough to hide the interpreter's time, and few enough to stay in cache
_THREAD_VALUES = 1 << 17

Tile = tuple[slice, ...]


def rolling_median(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1
) -> Array:
    """The median of the last `window` values at each place along `axis`, skipping NaN.

    It is NaN where they are fewer than `min_count`, which is `window` by default.

    >>> rolling_median([1, 9, 2, 4], 3)
    array([nan, nan,  2.,  4.])
    """
    return _rolling(a, window, 0.5, min_count, axis, mean=True)


def rolling_quantile(
    a: ArrayLike, window: int, q: ArrayLike, min_count: int | None = None, axis: int = -1
) -> Array:
    """As `rolling_median`, for linear quantiles. The dimensions of `q` lead the result's."""
    return _rolling(a, window, q, min_count, axis, mean=False)


def _rolling(
    a: ArrayLike, window: int, q: ArrayLike, min_count: int | None, axis: int, mean: bool
) -> Array:
    array, fractions = as_ordered(a), as_fractions(q)
    if array.dtype.kind in "mM":
        raise InputError(
            f"a rolling window needs numbers, not {array.dtype}; "
            'pass durations as a / np.timedelta64(1, "s")'
        )
    (axis,) = as_axes(as_integer(axis, "axis"), array.ndim)
    window = as_integer(window, "window")
    min_count = window if min_count is None else as_integer(min_count, "min_count")
    if window < 1:
        raise InputError(f"window must be at least 1, not {window}")
    if not 1 <= min_count <= window:
        raise InputError(f"min_count must be from 1 to the window of {window}, not {min_count}")

    single = array.dtype.kind == "f" and array.itemsize <= 4
    result = np.empty((fractions.size, *array.shape), np.float32 if single else np.float64)
    series, found = np.moveaxis(array, axis, -1), np.moveaxis(result, axis + 1, -1)
    found[..., : min(min_count - 1, series.shape[-1])] = np.nan
    if result.size and min_count <= series.shape[-1]:
        windows = _Windows(min(window, series.shape[-1]), min_count, fractions, mean)
        windows.fill(series, found[..., min_count - 1 :])
    return result.reshape(fractions.shape + array.shape)


class _Windows:
    def __init__(self, window: int, min_count: int, fractions: Array, mean: bool) -> None:
        self._window, self._min_count, self._mean = window, min_count, mean
        self._fractions = fractions.astype(np.float64).ravel().tolist()
        self._step = max(_WINDOWS_PER_STRETCH * window, _SHORTEST_STRETCH) - (window - 1)

    def fill(self, series: Array, found: Array) -> None:
        """Fill `found`, whose last axis starts at the first window that has `min_count` places."""

        def fill_tile(tile: Tile) -> None:
            self._fill_tile(series[tile[:-1]], tile[-1].start, found[:, *tile])

        share(fill_tile, self._tiles(found.shape[1:]), threads_for(series.size, _THREAD_VALUES))

    def _tiles(self, shape: tuple[int, ...]) -> Iterator[Tile]:
        """Blocks of results that each take about a tile of values: part of a row, or whole rows."""
        sides = [min(shape[-1], self._step * math.ceil(_TILE / self._step))]
        room = _TILE // (sides[0] + self._window - 1)
        for size in reversed(shape[:-1]):
            sides.insert(0, max(1, min(size, room)))
            room //= size
        counts = [math.ceil(size / side) for size, side in zip(shape, sides, strict=True)]
        for corner in np.ndindex(*counts):
            yield tuple(slice(i * n, (i + 1) * n) for i, n in zip(corner, sides, strict=True))

    def _fill_tile(self, series: Array, start: int, found: Array) -> None:
        """Lay the rows end to end. Windows that span two of them are computed, but not used."""
        overlap = self._window - 1
        shape = (*series.shape[:-1], found.shape[-1] + overlap)
        size = math.prod(shape)
        windows = size - overlap
        # Each lane must first fill its window, which is wasted on a short series.
        narrow = self._window <= min(NARROW_UP_TO, max(windows // NARROW_STRETCHES, 16))
        count = NARROW_STRETCHES if narrow else math.ceil(windows / self._step)
        step = math.ceil(windows / count) | 1  # odd, or the lanes could compete for a cache set

        values = np.full(count * step + overlap, np.nan)
        first = start + self._min_count - self._window  # negative before the series begins
        rows = values[:size].reshape(shape)
        rows[..., max(-first, 0) :] = series[..., max(first, 0) : first + shape[-1]]

        if narrow:
            slide = partial(_KERNEL.slide_narrow, values)
        else:
            stretches = np.ndarray((count, step + overlap), values.dtype, values, 0, (8 * step, 8))
            scratch = np.empty(scratch_size(step + overlap), np.int64)
            slide = partial(_KERNEL.slide_wide, *stable_sort(stretches), scratch)
        results = np.empty_like(values) if narrow else values
        for q, out in zip(self._fractions, found, strict=True):
            by_stretch = results[: count * step].reshape(count, step)
            slide(self._window, self._min_count, q, self._mean, by_stretch)
            out[...] = results[:size].reshape(shape)[..., : out.shape[-1]]
