import enum
import math
import pickle
import random
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from yielory import LocalCIA, Selector
from yielory.islands.selector.features.categories import digest
from yielory.islands.selector.features.columns import FeatureColumns

Order = enum.IntEnum("Order", "ROWS COLUMNS")
Pair = namedtuple("Pair", "left right")


@dataclass
class Job:
    size: int
    inner: object


class Query:
    def __len__(self):
        pytest.fail("ran the query")


class LazyList(Query, list):
    pass


class Broken:
    @property
    def shape(self):
        raise RuntimeError


def work(x, mode="full", **options):
    """The mode may also be valid."""
    return mode == "same"


def named(columns, row):
    return {name: n for name, n in zip(columns.names, row, strict=True) if not math.isnan(n)}


def call(columns, *args, **kwargs):
    return named(columns, columns.read_call(args, kwargs))


def names(selector):
    return selector._island.chooser.columns.names


SQUARE = {"x.shape[0]": 3, "x.shape[1]": 3, "x.dtype=float64": 1}
CASES = [
    (3, {"x": 3}),
    (True, {"x": 1}),
    (np.float32(0.5), {"x": 0.5}),
    (10**400, {"x": float(np.finfo("f4").max)}),
    (math.inf, {}),
    (None, {"x=None": 1}),
    (Order.ROWS, {"x=ROWS": 1}),
    (np.float32, {"x=float32": 1}),
    (np.dtype("U7"), {"x=str": 1}),
    ("valid", {"len(x)": 5, "x=valid": 1}),
    ("a" * 99, {"len(x)": 99}),
    (b"abc", {"len(x)": 3}),
    ([[1, 2, 3], []], {"len(x)": 2, "len(x[0])": 3}),
    (LazyList([1]), {"len(x)": 1}),
    (np.eye(3), SQUARE),
    (sparse.eye_array(3, format="csr"), SQUARE | {"x.format=csr": 1, "x.nnz": 3}),
    (sparse.dok_matrix(np.eye(3)), SQUARE | {"x.format=dok": 1, "x.nnz": 3}),
    (sparse.lil_matrix(np.eye(3)), SQUARE | {"x.format=lil": 1}),
    (pd.DataFrame({"dtype": [1, 2]}), {"x.shape[0]": 2, "x.shape[1]": 1}),
    (pd.Series(["a"], dtype="category"), {"x.shape[0]": 1, "x.dtype=category": 1}),
    ((4, b"ab"), {"len(x)": 2, "x[0]": 4, "len(x[1])": 2}),
    (Job(1, Pair(2, Job(3, 4))), {"x.size": 1, "x.inner.left": 2}),
    (Query(), {}),
    (Broken(), {}),
    (range(10**30), {}),
]


@pytest.mark.parametrize(("value", "expected"), CASES, ids=range(len(CASES)))
def test_an_argument_has_the_same_columns_by_position_and_by_keyword(value, expected):
    columns = FeatureColumns([work])
    assert call(columns, value) == call(columns, x=value) == expected


@pytest.mark.parametrize("seed", range(5))
def test_earlier_calls_add_only_zeros_to_a_row(seed):
    rng, columns = random.Random(seed), FeatureColumns([work])
    values = rng.sample([value for value, _ in CASES], 8)
    for _ in range(200):
        x, mode = rng.choices(values, k=2)
        row = call(columns, x, mode) if rng.random() < 0.5 else call(columns, mode=mode, x=x)
        assert {name: n for name, n in row.items() if n} == call(FeatureColumns([work]), x, mode)


def test_threads_agree_on_the_columns():
    columns = FeatureColumns([work])
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda case: columns.read_call(case[:1], {}), CASES))
    for row, (_, expected) in zip(rows, CASES, strict=True):
        assert {name: row[columns.names.index(name)] for name in expected} == expected


def test_an_iterator_is_not_consumed():
    assert Selector({"sum": sum})(iter([1, 2])) == 3


def test_only_the_programs_own_text_is_named():
    columns = FeatureColumns([partial(work, mode="hunter2")])
    for text in ("full", "same", "valid", "hunter2"):
        call(columns, text)
    call(columns, 1, hunter2=1)
    assert {"x=full", "x=same", "x=valid", f"x={digest('hunter2')}"} < set(columns.names)
    assert "hunter2" not in str(columns.names)


def test_columns_and_caches_are_bounded():
    columns = FeatureColumns([work])
    for number in range(3000):
        row = call(columns, f"{number:04}")
    assert sorted(row.values()) == [0] * 16 + [4]
    assert len(columns._layouts) < 20
    for number in range(100):
        call(columns, **{f"k{number}": 1})
    assert len(columns.names) == 64


@pytest.mark.parametrize("mode", ["valid", "unlisted", "3", None, Order.ROWS])
def test_explain_finds_the_columns_of_a_call(mode):
    columns = FeatureColumns([work])
    call(columns, 1, "full")
    expected = call(columns, 5, mode)
    expected.pop("len(mode)", None)
    assert named(columns, columns.read({"x": 5, "mode": mode}, learns=False)) == expected


def test_the_default_learns_from_the_arguments_and_a_copy_keeps_its_columns():
    functions = {"small": lambda xs: 1 + len(xs), "large": lambda xs: 100}
    selector = Selector(functions, cost=lambda run: run.value, seed=0)
    for size in [3, 3000] * 60:
        selector([0] * size)
    assert [selector([0] * 3), selector([0] * 3000)] == [4, 100]
    assert names(pickle.loads(pickle.dumps(selector))) == ("len(xs)",)


def test_false_turns_it_off():
    selector = Selector({"a": work}, features=False)
    selector(1)
    assert names(selector) == ()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("store", ["state", "cia"])
def test_sequences_and_arguments_can_follow_each_other(store, order, tmp_path):
    place = {"state": tmp_path / "state"} if store == "state" else {"cia": LocalCIA()}
    for features in [lambda x: [x, 1], None][::order] * 2:
        with Selector({"a": work, "b": work}, features=features, **place) as selector:
            for x in range(20):
                selector(x)
                assert store == "state" or selector.sync()
    assert set(names(selector)) == {"#0", "#1", "x"}


def test_categories_and_tuples_become_numbers():
    columns = FeatureColumns()
    columns.read({"mode": "a"})
    row = columns.read({"mode": "b", "n": "3", "t": np.dtype("f4"), "s": (4, 5), "o": Order.ROWS})
    expected = {"mode=a": 0, "mode=b": 1, "n": 3, "t=float32": 1, "s[0]": 4, "s[1]": 5, "o": 1}
    assert named(columns, row) == expected
    assert named(columns, columns.read({"mode": None})) == {}
    assert named(columns, columns.read({"mode": 2})) == {"mode": 2, "mode=a": 0, "mode=b": 0}


def test_a_repeated_category_takes_in_new_columns():
    columns = FeatureColumns()
    rows = [columns.read({"mode": mode}) for mode in "aabab"]
    assert rows == [[1], [1], [0, 1], [1, 0], [0, 1]]


def test_late_categories_are_all_zeros():
    columns = FeatureColumns()
    rows = [columns.read({"id": f"v{number}"}) for number in range(20)]
    assert rows[15:] == [[0] * 15 + [1]] + [[0] * 16] * 4


def test_islands_pool_sequences_with_different_categories():
    cia = LocalCIA()
    one, two = (Selector(["a", "b"], cia=cia) for _ in range(2))
    for selector, mode in [(one, "p"), (two, "q"), (one, "q")]:
        selector.tell(selector.ask([7, mode]), 1)
        assert selector.sync()
    assert cia.status().episodes == 3
    row = named(two._island.chooser.columns, two.ask([8, "p"]).features)
    assert row == {"#0": 8, "#1=p": 1, "#1=q": 0}
