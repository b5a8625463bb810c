"""Moving windows, against a quantile of each window by itself."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from yielory.kernels import rolling_median, rolling_quantile
from yielory.protocol.errors import InputError

rng = np.random.default_rng(0)


def by_sorting(a, window, q, min_count, axis):
    series = np.moveaxis(a, axis, -1).astype(float)
    padded = np.pad(series, [(0, 0)] * (a.ndim - 1) + [(window - 1, 0)], constant_values=nan)
    windows = np.sort(sliding_window_view(padded, window, -1))
    counts = (windows == windows).sum(-1, keepdims=True)
    place = np.maximum(counts - 1, 0) * q
    low, high = (np.take_along_axis(windows, f(place).astype(int), -1) for f in (np.floor, np.ceil))
    found = np.where(counts >= (min_count or window), low + (high - low) * (place % 1), nan)
    return np.moveaxis(found[..., 0], -1, axis)


@settings(max_examples=300)
@given(st.data())
def test_any_shape_axis_window_and_share_of_nan(data):
    seeded = np.random.default_rng(data.draw(st.integers(0, 99)))
    shape = data.draw(arrays.array_shapes(max_dims=3, max_side=30) | st.tuples(st.integers(1, 900)))
    a = seeded.integers(0, data.draw(st.sampled_from([2, 250])), shape)
    a = a.astype(data.draw(st.sampled_from(["f8", ">f8", "f4", "f2", "i8", "u1", "?"])))
    if a.dtype.kind == "f":
        a[seeded.random(shape) < data.draw(st.sampled_from([0, 0.05, 0.7, 1]))] = nan
    a = data.draw(st.sampled_from([a, a.T, a[::-2]]))
    axis = data.draw(st.integers(-a.ndim, a.ndim - 1))
    window = data.draw(st.integers(1, a.shape[axis] + 2))
    min_count = data.draw(st.none() | st.integers(1, window))
    q = data.draw(st.floats(0, 1))
    found = rolling_median(a, window, min_count, axis)
    assert found.dtype == (np.float32 if a.dtype in ("f4", "f2") else np.float64)
    assert_array_equal(found, by_sorting(a, window, 0.5, min_count, axis))
    expected = by_sorting(a, window, q, min_count, axis)
    assert_allclose(rolling_quantile(a, window, q, min_count, axis), expected, 1e-6, 1e-9)


def long_series(size):
    noise, steps = rng.standard_normal(size), np.arange(size)
    yield noise
    yield noise.cumsum()
    yield -steps * 1.0
    yield steps % 2 * 1.0  # the middle pair is far apart in every stretch's order
    yield np.where(np.sin(steps / 900) > 0.6, nan, noise)
    yield np.where(steps % 999, 1e15 + noise * 9, -1e300)  # only the last bits differ


@pytest.mark.parametrize("window", [2, 5, 128, 129, 1000, 5001, 30_000])
def test_long_series_agree_with_pandas(window):
    for a in long_series(50_000):
        rolled = pd.Series(a).rolling(window, min_periods=window // 2)
        assert_array_equal(rolling_median(a, window, window // 2), rolled.median())
        found = rolling_quantile(a, window, [1, 0.1], window // 2)
        assert_array_equal(found[0], rolled.max())
        assert_allclose(found[1], rolled.quantile(0.1), 1e-12, 1e-12)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_more_rows_than_one_tile(axis):
    a = rng.standard_normal((7, 300, 40))
    assert_allclose(rolling_quantile(a, 6, 0.3, 2, axis), by_sorting(a, 6, 0.3, 2, axis), 0, 1e-12)


@pytest.mark.parametrize("window", [2, 200])
def test_infinities_are_values_and_nothing_overflows(window):
    a = np.repeat([inf, 1.7e308, 1.7e308, nan, -inf, -inf], window // 2)
    with warnings.catch_warnings(action="error"):
        found = rolling_median(a, window, 1)[window // 2 - 1 :: window // 2]
    assert found.tolist() == [inf, inf, 1.7e308, 1.7e308, -inf, -inf]


@pytest.mark.parametrize("window", [21, 501])
@pytest.mark.parametrize("shape", [(400_000,), (4, 20_000, 5)])
def test_memory_beside_the_result_is_small(window, shape):
    a = rng.integers(0, 99, shape, np.int32)
    rolling_median(a, window, axis=len(shape) // 2)  # compiles
    with threadpool_limits(1):
        tracemalloc.start()
        result = rolling_median(a, window, axis=len(shape) // 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak - result.nbytes < 1 << 20


def test_results_with_no_elements():
    assert rolling_median([], 3).shape == (0,)
    assert rolling_median(np.empty((0, 5)), 3).shape == (0, 5)
    assert rolling_quantile([1, 2], 1, []).shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"window": 0}, "window must be at least 1"),
        ({"window": 2.0}, "window must be one integer"),
        ({"min_count": 0}, "min_count must be from 1"),
        ({"min_count": 3}, "min_count must be from 1 to the window of 2"),
        ({"axis": 1}, "out of bounds"),
        ({"axis": None}, "axis must be one integer"),
        ({"q": 50}, r"\[0, 1\]"),
        ({"a": np.zeros(3, "m8[s]")}, "needs numbers"),
    ],
)
def test_unusable_arguments_are_refused_with_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        rolling_quantile(**{"a": [1, 2, 3], "window": 2, "q": 0.5} | arguments)
