"""Every function, dtype, layout, axis and method gives what NumPy gives."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

from yielory import kernels
from yielory.kernels import (
    KernelClient,
    argselect,
    median,
    nanmedian,
    nanquantile,
    quantile,
    select,
    topk,
)
from yielory.kernels.methods import METHODS
from yielory.kernels.native.library import KERNELS

rng = np.random.default_rng(0)
# These reach the compiled code through four element types, which keeps compilation short.
DTYPES = ["f8", ">f8", "f4", "f2", "longdouble", "i8", ">i8", "u1", "?", "M8[ns]", ">m8[s]"]


def assert_same(found, expected):
    assert type(found) is type(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    assert_array_equal(found, expected)


def layouts(a):
    yield a
    yield np.asfortranarray(a)
    yield np.repeat(a, 2, axis=-1)[..., ::2]
    yield np.ascontiguousarray(a[::-1])[::-1]
    yield np.frombuffer(b"x" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)
    yield np.broadcast_to(a[:1], a.shape)


@settings(max_examples=300)
@given(st.data())
def test_selections_agree_with_a_stable_sort(data):
    shapes = arrays.array_shapes(max_dims=3, max_side=20) | st.tuples(st.integers(1, 700))
    a = data.draw(arrays.arrays(st.sampled_from(DTYPES), shapes))
    a = data.draw(st.sampled_from(list(layouts(a))))
    axis = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1))
    size = a.size if axis is None else a.shape[axis]
    rank = st.integers(-size, size - 1)
    k = data.draw(rank | st.lists(rank, min_size=1, max_size=80))
    order = np.moveaxis(np.argsort(a, axis, kind="stable"), axis or 0, 0)
    assert_same(select(a, k, axis), np.moveaxis(np.sort(a, axis), axis or 0, 0)[k])
    assert_same(argselect(a, k, axis), order[k])

    count = data.draw(st.integers(0, size))
    values, indices = topk(a, count, largest=False, axis=axis)
    assert_same(indices, np.moveaxis(order[:count], 0, axis or 0))
    assert_same(values, np.take_along_axis(a, indices, axis))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [0, 1, 40, 600, 1900, 2000])
def test_topk_puts_the_best_first_the_earlier_of_equals_next_and_nan_last(dtype, k):
    a = rng.integers(0, 100, 2000).astype(dtype)
    if a.dtype.kind in "fmM":
        a[rng.random(a.size) < 0.2] = "NaT" if a.dtype.kind != "f" else np.nan
    real = [i for i in range(a.size) if a[i] == a[i]]
    expected = sorted(real, key=a.__getitem__, reverse=True) + np.flatnonzero(a != a).tolist()
    values, indices = topk(a, k)
    assert indices.tolist() == expected[:k]
    assert_same(values, a[indices])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_every_method_gives_numpys_bits(method, dtype):
    for size in [*range(1, 14), 100, 1001]:
        a = (1000 * rng.standard_normal(size)).astype(dtype)
        many = [np.linspace(0, 1, 41), np.arange(2 * size + 1) / (2 * size), rng.random((2, 2))]
        ends = [0, 1, [0, 1]] if method == "linear" else []
        for q in [0.0, 0.5, 1.0, 0.3, [0.9, 0.1], *ends, *many]:
            assert_same(quantile(a, q, method=method), np.quantile(a, q, method=method))
        assert_same(median(a), np.median(a))


NAMES = [nan + name for nan in ("", "nan") for name in ("median", "quantile", "percentile")]


@pytest.mark.parametrize("name", NAMES)
def test_signatures_begin_with_numpys(name):
    def described(function):
        return [
            (p.name, p.kind, False if p.default is np._NoValue else p.default)
            for p in inspect.signature(function).parameters.values()
            if p.name not in ("self", "interpolation")  # NumPy 2.4 dropped the latter
        ]

    expected = described(getattr(np, name))
    assert described(getattr(kernels, name))[:-1] == expected
    positional = [p for p in expected if p[0] != "weights"]
    assert described(getattr(KernelClient, name))[:-1] == positional


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="other result dtypes")
@settings(max_examples=400)
@given(st.data())
def test_positional_calls_agree_with_numpy(data):
    name = data.draw(st.sampled_from(NAMES))
    seeded = np.random.default_rng(data.draw(st.integers(0, 99)))
    shape = data.draw(arrays.array_shapes(max_dims=3, max_side=12) | st.just((10,)))
    a = (100 * seeded.random(shape)).astype(data.draw(st.sampled_from(["f8", "f4", "i8", "u1"])))
    if a.dtype.kind == "f" and data.draw(st.booleans()):
        a.flat[1::7] = np.nan
    axis = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1))
    before, after = [a, axis], [False, data.draw(st.booleans())]
    if "median" not in name:
        whole = 100 if "percentile" in name else 1
        q = data.draw(st.integers(0, 20)) * whole / 20
        kinds = [float, np.float64, np.float32, np.float16, lambda q: np.float32([q, q / 3])]
        kind = data.draw(st.sampled_from(kinds + [int] * (whole == 100)))
        before.insert(1, kind(q))
        after.insert(1, data.draw(st.sampled_from(list(METHODS))))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        expected = getattr(np, name)(*before, None, *after)
    found = getattr(kernels, name)(*before, None, *after)
    assert found.shape == expected.shape
    if not np.isnan(a).any():  # with NaN, NumPy's dtype depends on where it is
        assert found.dtype == expected.dtype
    precision = max(np.finfo(np.result_type(x, 0.5)).eps for x in (found, expected, a))
    assert_allclose(found, expected, rtol=3 * precision)
    out = np.empty_like(found)
    assert getattr(kernels, name)(*before, out, *after) is out
    assert_array_equal(out, found)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("precision", ["f2", "f4", "longdouble"])
def test_q_is_placed_in_its_own_precision(method, precision):
    q = (np.arange(61) / 60).astype(precision)
    for size in [*range(1, 13), 30, 1000]:
        a = rng.standard_normal(size)
        expected = np.quantile(a, q, method=method)
        assert_allclose(quantile(a, q, method=method), expected, rtol=0, atol=1e-15)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_rows_of_every_length_that_a_network_sorts(dtype):
    for length in [*range(1, 70), *range(70, 1100, 31), 127, 128, 129, 256, 257, 512, 513, 1024]:
        a = rng.integers(0, 256, (67, length)).astype(dtype)
        k, ordered = rng.integers(length), np.sort(a)
        assert_same(select(a, k, axis=1), ordered[:, k])
        assert_same(select(a.T.copy(), [0, k], axis=0), ordered[:, [0, k]].T)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1), (0, 1, 2), ()])
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("missing", [0, 0.02, 0.7])
def test_axes_and_missing_values(axis, keepdims, missing):
    a = rng.standard_normal((4, 6, 150))
    a[rng.random(a.shape) < missing] = np.nan
    options = {"axis": axis, "keepdims": keepdims}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for b in layouts(a):
            assert_same(median(b, **options), np.median(b, **options))
            assert_same(nanmedian(b, **options), np.nanmedian(b, **options))
        for q in (0.3, [0.25], np.linspace(0, 1, 7)):
            assert_same(quantile(a, q, **options), np.quantile(a, q, **options))
            for method in ("linear", "nearest") if axis != () else ():
                expected = np.nanquantile(a, q, method=method, **options)
                assert_same(nanquantile(a, q, method=method, **options), expected)


@pytest.mark.parametrize("dtype", ["f4", "f2", "longdouble", "u1", ">i8"])
@pytest.mark.parametrize("axis", [None, 0])
def test_results_have_numpys_dtype(dtype, axis):
    a = (100 * rng.random((30, 20))).astype(dtype)
    results = [(median(a, axis), np.median(a, axis))]
    # Older NumPy takes its own float64 for a Python float here.
    typed = [np.float64(0.3)] if np.lib.NumpyVersion(np.__version__) >= "2.4.0" else []
    for q in (0.3, [0.3, 0.6], *typed):
        results.append((quantile(a, q, axis), np.quantile(a, q, axis)))
    for found, expected in results:
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, rtol=2e-3 if dtype == "f2" else 1e-6)


def test_times_are_interpolated_to_the_nanosecond():
    spans = rng.integers(-(10**12), 10**12, (40, 6)).astype("m8[ns]")
    dates = np.datetime64("2024-05-01", "ns") + spans
    q = [0, 0.13, 0.5, 0.77]
    assert_same(quantile(dates, q, axis=1), np.quantile(dates, q, axis=1))
    assert_same(median(spans, axis=1), np.median(spans, axis=1))
    gappy = np.array(["2024-01-03", "NaT", "2024-01-01"], "M8[D]")
    assert np.isnat(median(gappy))
    assert np.isnat(nanmedian(gappy[1:2]))
    assert nanmedian(gappy) == np.datetime64("2024-01-02")


def test_lists_scalars_and_pandas_columns():
    assert select([3, 1, 2], 0) == 1
    assert median(7) == 7
    assert median([True, False]) == 0.5
    assert quantile(pd.Series([1.0, 2.0, 4.0], index=[9, 8, 7]), 0.75) == 3
    assert nanmedian(pd.Series([1, None, 4], dtype="Int64")) == 2.5
    assert median(pd.DataFrame({"a": [1, 2, 9], "b": [4, 6, 5]}), axis=0).tolist() == [2, 5]


def test_a_frame_of_mixed_or_nullable_columns():
    frame = pd.DataFrame(
        {"a": [True, False, True], "b": pd.array([4, 9, 5]), "c": [1.5, np.nan, 2]}
    )
    assert_same(nanmedian(frame, axis=0), np.array([1, 5, 1.75]))
    frame.loc[0, "b"] = pd.NA
    with pytest.raises(ValueError, match=r"NAType.*na_value"):
        nanmedian(frame, axis=0)


def test_out_weights_and_results_with_no_elements():
    a, out = rng.random((5, 3)), np.empty(3)
    assert median(a, axis=0, out=out) is out
    assert_same(out, np.median(a, axis=0))
    assert quantile([1, 2, 3], 0.5, method="inverted_cdf", weights=[1, 1, 9]) == 3
    assert nanmedian(np.empty((0, 4)), axis=1).shape == (0,)
    assert quantile(a, [], axis=0).shape == select(a, [], axis=0).shape == (0, 3)


@pytest.mark.parametrize("count", [2, 5, 9, 14, 30])
@pytest.mark.parametrize("kind", ["spread", "ties", "sorted", "nan"])
def test_several_ranks_of_a_large_array(count, kind):
    a = rng.integers(0, 7, 600_000).astype(float) if kind == "ties" else rng.random(600_000)
    if kind == "sorted":
        a.sort()
    if kind == "nan":
        a[::3], a[1::50] = np.nan, np.inf
    ranks = [-1, 0, *rng.integers(0, a.size, count - 2)]
    assert_same(select(a, ranks), np.sort(a)[ranks])
    q = 0.9 * rng.random(count)  # short of the infinities, where NumPy is wrong
    assert_same(nanquantile(a, q), np.nanquantile(a, q))
    assert_same(quantile(a, q), np.full(count, np.nan) if kind == "nan" else np.quantile(a, q))


def test_several_ranks_when_the_sample_misleads():
    a = rng.random(600_000)
    places = np.empty(int(a.size ** (2 / 3)) // 2)
    KERNELS[a.dtype].sample(np.arange(a.size, dtype=float), places)
    ranks = [5, 9000, 300_000, 599_000]
    for squeeze in (1e-9, 1e9):  # every bracket misses; then one overflows
        b = a.copy()
        b[places.astype(int)] *= squeeze
        assert_same(select(b, ranks), np.sort(b)[ranks])
