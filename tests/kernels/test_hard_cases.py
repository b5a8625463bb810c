"""Input on which other libraries are wrong, slow or unclear."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan

from yielory.kernels import (
    argselect,
    median,
    nanmedian,
    nanquantile,
    percentile,
    quantile,
    rolling_median,
    select,
    topk,
)
from yielory.kernels.native.library import KERNELS
from yielory.kernels.plan import ACTIONS, STATES, Plan
from yielory.protocol.errors import InputError

rng = np.random.default_rng(0)
CALLS = [
    lambda a: select(a, 0),
    lambda a: argselect(a, 0),
    lambda a: topk(a, 1),
    lambda a: quantile(a, 0.5),
    lambda a: nanquantile(a, [0.5]),
    median,
    nanmedian,
    lambda a: rolling_median(a, 1),
]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([inf, 5, 4], "f8", 5),
        ([inf, inf], "f8", inf),
        ([-inf, 5], "f8", -inf),
        ([-inf, inf], "f8", nan),
        ([32767, -1], "i2", 16383),
        ([2**62, 2**62], "i8", 2**62),
        ([-(2**63), 2**63 - 1], "i8", 0),
        ([1.7e308, 1.7e308], "f8", 1.7e308),
        ([1.5 * 2.0**1023, 2.0**1023], "f8", 1.25 * 2.0**1023),
        ([-1.7e308, 1.7e308], "f8", 0),
        ([3e38, 3e38], "f4", np.float32(3e38)),
        ([5e-324, 5e-324], "f8", 5e-324),
        ([nan, 1, 2, 3, 4], "f8", nan),
        ([1] * 10, ">f4", 1),
    ],
)
def test_the_middle_of_extreme_values(values, dtype, expected):
    a = np.array(values, dtype)
    found = [median(a), quantile(a, 0.5), median(a, axis=0), quantile(a, [0.5])[0]]
    np.testing.assert_array_equal(found, [expected] * 4)


def test_nan_is_skipped_or_last():
    a = [nan, 1, 2, 3, 4]
    assert nanmedian(a) == nanquantile(a, 0.5) == 2.5
    assert select(a, -2) == 4
    assert np.isnan(select(a, -1))
    assert np.isnan(nanmedian([nan, nan]))


def test_one_nan_is_noticed_wherever_it_is():
    for size in (70, 5000):
        for place in [*range(70), *range(-70, 0)]:
            a = np.arange(size, dtype=float) if place % 2 else rng.random(size)
            a[place] = nan
            for algorithm in ("learned", *ACTIONS):
                assert np.isnan(quantile(a, 0.001, algorithm=algorithm))


def test_ten_thousand_quantiles_take_no_selections():
    a, q = rng.random(20_000), np.linspace(0, 1, 10_000)
    plan = Plan(np.zeros(STATES), journal=True)
    found = quantile(a, q, algorithm=plan)
    assert plan.take_journal() == []
    np.testing.assert_allclose(found, np.interp(q * (a.size - 1), np.arange(a.size), np.sort(a)))


def awkward_orders(size):
    rising = np.arange(size, dtype=np.int64)
    yield np.roll(rising, 1)
    yield np.ones_like(rising)
    yield np.minimum(rising, rising[::-1])
    yield rising[::-1].copy()
    yield rising % 1024
    # The places that get sampled are made to hold the least values.
    places = np.empty(32, np.int64)
    KERNELS[rising.dtype].sample(rising, places)
    rising[places] = -1
    yield rising


@pytest.mark.parametrize("size", [40_001, 400_001])
@pytest.mark.parametrize("action", [*range(len(ACTIONS)), "any bytes"])
def test_work_is_linear_whatever_the_order_and_the_plan(size, action):
    choices = rng.integers(0, 256, STATES) if action == "any bytes" else np.full(STATES, action)
    plan = Plan(choices, journal=True)
    for a in awkward_orders(size):
        ordered = np.sort(a)
        for k in (0, 100, size // 3, size // 2, size - 1):
            assert select(a, k, algorithm=plan) == ordered[k]
            assert sum(level[1] for level in plan.take_journal()) <= 6.5 * size


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("a", "cause"),
    [
        (pd.Series(pd.to_datetime([None, "2024-01-01"], utc=True)), "tz_convert"),
        (np.array([1j]), "complex128"),
        (np.array([1, None]), "object"),
        (["a"], "U1"),
        ([[1], [1, 2]], "not rectangular"),
        (np.ma.array([1, 99], mask=[0, 1]), "masked"),
        ([np.ma.array([1, 99], mask=[0, 1])], "masked"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(call, a, cause):
    with pytest.raises(InputError, match=cause):
        call(a)


@pytest.mark.parametrize(
    ("function", "argument", "options", "cause"),
    [
        *[(select, k, {}, "out of range") for k in (3, -4, [0, 3], 2**64, -(2**63), 10**30)],
        *[(select, k, {}, "integer") for k in (1.0, True, "1", None)],
        (select, np.uint64(2**64 - 1), {}, "out of range"),
        (argselect, 3, {}, "out of range"),
        *[(topk, k, {}, "out of range") for k in (4, -1)],
        (topk, 1.5, {}, "integer"),
        *[(quantile, q, {}, r"\[0, 1\]") for q in (-0.1, 50, nan, [0.5, 1.5])],
        *[(percentile, q, {}, r"\[0, 100\], not 101") for q in (101, [50, 101])],
        (quantile, 0.5, {"out": "lower"}, "write method='lower'"),
        (quantile, "0.5", {}, "real numbers"),
        (quantile, 0.5, {"method": "cubic"}, "method must be one of linear"),
        (select, 0, {"algorithm": "magic"}, "algorithm must be one of learned"),
        (select, 0, {"axis": 1}, "axis 1 is out of bounds"),
        (select, 0, {"axis": (0, 0)}, "repeated axis"),
    ],
)
def test_unusable_arguments_are_refused_with_the_cause(function, argument, options, cause):
    with pytest.raises(InputError, match=cause):
        function(np.arange(3.0), argument, **options)


@pytest.mark.parametrize("call", CALLS[:3])
@pytest.mark.parametrize("a", [[], np.empty((3, 0))])
def test_an_empty_array_has_no_ranks(call, a):
    with pytest.raises(InputError, match="empty"):
        call(a)


def test_an_empty_group_gives_nan():
    days = pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-03"])
    daily = pd.Series([1, 2, 7], days).resample("D")
    pd.testing.assert_series_equal(daily.apply(median), daily.median())
    pd.testing.assert_series_equal(daily.apply(percentile, q=25), daily.quantile(0.25))
    assert np.isnan(quantile(np.empty(0, int), 0.5, method="lower"))
    assert np.isnat(median(np.empty(0, "m8[s]")))
    found = nanquantile(np.empty((3, 0), "f4"), np.float32([0.1, 0.9]), axis=1, keepdims=True)
    np.testing.assert_array_equal(found, np.full((2, 3, 1), nan, "f4"), strict=True)


class Measured(np.ndarray):
    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)


def test_a_unit_is_kept_as_numpy_keeps_it_or_the_array_is_refused():
    a = np.array([[1.0, 2.0, 4.0], [2.0, 2.0, 9.0]]).view(Measured)
    a.unit = "km"
    for found in (median(a), median(a, 1), quantile(a, [0.5], 1), percentile(a, 50, 1)):
        assert (found.unit, set(found.flat)) == ("km", {2})
    for call in (*CALLS[:3], CALLS[-1]):
        with pytest.raises(InputError, match="Measured, which may carry a unit"):
            call(a)


def test_a_mapped_file_is_a_plain_array(tmp_path):
    np.save(tmp_path / "a.npy", [3.0, 1.0, 2.0])
    assert select(np.load(tmp_path / "a.npy", mmap_mode="r"), 1) == 2


@pytest.mark.parametrize("size", [700, 9000, 70_000])
def test_values_that_mislead_interpolation(size):
    noise = rng.standard_normal(size)
    huge = rng.integers(-(2**63), 2**63 - 1, size)
    for a in (
        np.exp(40 * noise),
        noise.round(1),
        noise + 1e9 * (noise > 0),
        np.sign(noise) * 1.7e308 * rng.random(size),
        noise * 1e-322,
        huge,
        huge >> rng.integers(0, 64, size),
        2**62 + huge % 300,
    ):
        ranks = rng.integers(0, size - 1, 60)
        pairs = np.stack([ranks, ranks + 1], axis=1)
        np.testing.assert_array_equal([select(a, pair) for pair in pairs], np.sort(a)[pairs])


@pytest.mark.parametrize("close", [5, 3000])
def test_topk_orders_values_that_differ_only_in_their_last_bits(close):
    a = np.concatenate(
        [1 + rng.integers(0, 900, close) * 2.0**-52, [-1e300, 1e300, 0.0, -0.0, nan]]
    )
    a = rng.permutation(np.concatenate([a, rng.standard_normal(1000)]))
    for k in (a.size * 2 // 3, a.size):
        assert topk(a, k)[1].tolist() == np.argsort(-a, kind="stable")[:k].tolist()


def test_a_masked_array_with_nothing_masked_is_its_data():
    assert median(np.ma.array([1.0, 2.0, 9.0])) == 2


def test_threads_may_select_at_once():
    arrays = [rng.random(50_001) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(median, arrays * 20)) == list(map(np.median, arrays)) * 20
