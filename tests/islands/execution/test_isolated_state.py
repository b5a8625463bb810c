"""With a timeout, a call gives and writes what it would without one."""

import array
import collections
import dataclasses
import itertools
import random
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from user_files import output_of, write

from yielory import Policy, Selector
from yielory.protocol.errors import InputError


class InOrder(Policy):
    def choose(self, features):
        return self.held[0], None, "first"

    def observe(self, features, attempts, credit):
        pass


READERS = """
import abc, collections, dataclasses, enum, functools, logging, os, re, types
import xml.dom.minidom
import numpy as np
import config

N, ITEMS, TABLE, ARRAY, LARGE = 0, [0], {"n": [0]}, np.zeros(3), np.zeros(100_000)
COUNT, LOG, RNG, UNSET = 0, [], np.random.default_rng(0), object()
log, PATTERN, SPACE = logging.getLogger("it"), re.compile("a"), types.SimpleNamespace(n=0)

PAIR = collections.namedtuple("Pair", "left right")(1, 2)

class Colour(enum.Enum):
    RED = 1

class Base(abc.ABC):
    shared = 0
    @classmethod
    def of_class(cls): return cls.shared + N

@dataclasses.dataclass
class Model(Base):
    n: int = 0
    def __call__(self): return self.n
    def method(self): return super().of_class() + self.n + self.twice
    @property
    def twice(self): return 2 * N
    @functools.cached_property
    def once(self): return N

def closure():
    n = 0
    def put(value):
        nonlocal n
        n = value
    return (lambda: n), put

def decorated(function):
    @functools.wraps(function)
    def wrapper(): return function() + N
    return wrapper

@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def helper(): return N
@decorated
def helped(): return helper() + fib(20)
def default(items=[0], *, scale=1, unset=UNSET): return items[0] * scale, unset is UNSET
def imports():
    from config import SCALE
    return SCALE
def late(): return LATE if N else None
def writes():
    global COUNT
    COUNT += 1
    LOG.append(COUNT)
    return COUNT, len(LOG), RNG.random()
def constants():
    log.debug("called")
    return Colour.RED, PATTERN.pattern, xml.dom.minidom.__name__

model, (cell, put) = Model(), closure()
bound = functools.partial(lambda n: n, n=0)
FUNCTIONS = [
    lambda: N, lambda: ITEMS[-1], lambda: TABLE["n"][0], lambda: ARRAY.sum() + LARGE.sum(), cell,
    default, model, model.method, bound, lambda: Model.shared, helped, lambda: config.SCALE,
    config.scaled, config.guarded, imports, lambda: getattr(config, "SC" + "ALE"), late,
    lambda: os.environ.get("SETTING"), lambda: SPACE.n, lambda: Model(N), writes, constants,
    lambda: Model(N).once, lambda: PAIR.left,
]

def change(n):
    global N, LATE
    N = LATE = TABLE["n"][0] = ARRAY[1] = LARGE[-1] = model.n = SPACE.n = Base.shared = n
    config.SCALE = config.SOLVER.scale = bound.keywords["n"] = default.__defaults__[0][0] = n
    default.__kwdefaults__ = {"scale": n, "unset": UNSET}
    ITEMS.append(n), put(n)
    os.environ.pop("SETTING", 0) if n == 2 else os.environ.update(SETTING=str(n))
    if n == 2:
        LOG.clear()
"""
CONFIG = """
import sqlite3, threading
SCALE, LOCK, DATABASE, LAZY = 0, threading.Lock(), sqlite3.connect(":memory:"), None
class Solver:
    def __init__(self): self.locks, self.scale = [(threading.Lock(),)], 0
SOLVER = Solver()
def scaled(): return SCALE
def guarded():
    global LAZY
    LAZY = LAZY or sqlite3.connect(":memory:")
    with LOCK, SOLVER.locks[0][0]:
        return SOLVER.scale, DATABASE.execute("SELECT 1").fetchone(), LAZY.total_changes
"""
DRIVER = """
from yielory import Selector
selector = Selector({"apply": lambda place: FUNCTIONS[place]()}, policy="greedy", timeout=%s)
for n in range(4):
    for place in range(len(FUNCTIONS)):
        change(n) if place == 0 else None
        print(n, place, selector(place))
"""


@pytest.mark.parametrize("start", [READERS, "from readers import *"], ids=["script", "module"])
def test_functions_read_the_current_state(tmp_path, start):
    write(tmp_path / "config.py", CONFIG)
    write(tmp_path / "readers.py", READERS)
    outputs = []
    for timeout in (None, 60):
        write(tmp_path / "main.py", start + DRIVER % timeout)
        outputs.append(output_of("main.py", tmp_path).splitlines())
    assert outputs[1] == outputs[0]


def test_the_installed_package_that_makes_the_selector_is_followed(tmp_path):
    package = """
        from yielory import Selector
        SCALE = 1
        def scaled(): return SCALE
        selector = Selector({"a": scaled}, timeout=60, policy="greedy")
    """
    write(tmp_path / "site-packages" / "app.py", package)
    script = "import sys; sys.path.append('./site-packages'); import app; app.SCALE = 3"
    write(tmp_path / "main.py", f"{script}; print(app.selector())")
    assert output_of("main.py", tmp_path) == "3\n"


def test_only_a_winners_writes_to_state_and_arguments_remain():
    log = []

    def writer(name, result):
        def write(out):
            log.append(name), out.append(name)
            return 1 / result, list(log)

        return write

    algorithms = {"fails": writer("fails", 0), "wrong": writer("wrong", -1), "ok": writer("ok", 1)}
    checked = {"verify": lambda run: run.value[0] > 0 and run.args == ([],)}
    with Selector(algorithms, timeout=60, policy=InOrder(), **checked) as selector:
        for calls in range(1, 9):
            assert selector(out := []) == (1, ["ok"] * calls)
            assert (out, log) == (["ok"], ["ok"] * calls)


def test_unchanged_state_is_not_sent_again_and_caches_last(tmp_path):
    script = """
        import functools, os, numba, numpy as np
        from yielory import Selector
        from yielory.islands.execution.isolation import worker
        LARGE, N = np.ones(1_000_000), 0
        token = functools.cache(lambda: os.urandom(8))
        compiled = numba.njit(lambda x: x + 1)
        def f(): return N, token(), len(compiled.signatures), compiled(LARGE[0])
        selector = Selector({"f": f}, timeout=100, policy="greedy")
        first, sent, send = selector(), [], worker.send
        worker.send = lambda link, frames: (sent.extend(map(len, frames)), send(link, frames))
        N = 1
        print(selector() == (1, first[1], 1, 2.0), sum(sent) < LARGE.nbytes / 10)
    """
    write(tmp_path / "main.py", script)
    assert output_of("main.py", tmp_path).split() == ["True", "True"]


@pytest.fixture(scope="module")
def apply():
    algorithms = {"apply": lambda function, *args, **kwargs: function(*args, **kwargs)}
    with Selector(algorithms, timeout=60, policy="greedy") as selector:
        yield selector


@pytest.mark.parametrize("size", [12, 120_000])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "c16", "M8[s]", "O", "U3"])
def test_writes_to_arrays_and_views_arrive(apply, size, order, dtype):
    def flip(_, out):
        out[1:] = out[:0:-1].copy()
        return out

    for view in (np.s_[:], np.s_[::2, 1:]):
        ours = np.arange(size).astype(dtype).reshape((-1, 2), order=order)
        expected = ours.copy()
        flip(0, expected[view])
        assert apply(flip, 0, out=(out := ours[view])) is out
        assert (ours == expected).all()


def test_a_large_argument_that_the_worker_keeps_is_not_changed_by_later_calls(apply):
    def first_sum(data):
        return vars(np).setdefault("kept", data).sum()

    assert [apply(first_sum, np.full(n * 100_000, n)) for n in (1, 3, 2)] == [100_000] * 3


def test_one_write_among_several_large_arrays_arrives(apply):
    arrays = [np.zeros(100_001, dtype) for dtype in ("u1", "f8", "f4")]
    apply(lambda arrays: arrays[1].put(-1, -0.0), arrays)
    assert [np.signbit(it).sum() for it in arrays] == [0, 1, 0]


def test_a_list_can_be_written_into_an_array_of_objects(apply):
    apply(lambda out: out.__setitem__((1, 0), [1, 2]), out := np.empty((2, 2), object))
    assert out.tolist() == [[None, None], [[1, 2], None]]


def test_writes_to_nested_objects_arrive_in_those_objects(apply):
    @dataclasses.dataclass(slots=True, frozen=True)
    class Frozen:
        rows: list

    def make():
        return SimpleNamespace(
            rows=[[2], [1]], table={"a": 1, "b": 2}, raw=bytearray(b"ab"), members={1}, gone=1,
            queue=collections.deque([1, 2], 2), pair=(array.array("d", [1]), Frozen([])),
            ordered=collections.OrderedDict(a=1, b=2),
        )  # fmt: skip

    def change(it):
        it.rows.sort(), it.rows[0].append(it.table), it.raw.extend(b"c"), it.members.add(2)
        it.table["a"] = it.table.pop("a") + 1
        it.queue.append(3), it.pair[0].append(2), it.pair[1].rows.append(1)
        it.ordered.move_to_end("a")
        it.new = it.rows
        del it.gone
        return [it.rows[0]]

    ours, expected = make(), make()
    low, frozen_rows = ours.rows[1], ours.pair[1].rows
    change(expected)
    assert apply(change, ours)[0] is low is ours.rows[0]
    assert repr(ours) == repr(expected)
    assert ours.new is ours.rows and low[1] is ours.table and frozen_rows == [1]


def test_writes_to_opaque_objects_arrive(apply):
    def change(frame, rng, generator):
        frame["b"] = frame["a"] * 2
        return rng.random(), generator.random()

    ours, expected = (
        (pd.DataFrame({"a": [1, 2]}), random.Random(1), np.random.default_rng(1)) for _ in "ab"
    )
    assert [apply(change, *ours) for _ in "ab"] == [change(*expected) for _ in "ab"]
    assert ours[0].equals(expected[0])


def test_a_write_that_cannot_arrive_is_an_error(apply):
    data = np.zeros(4)
    for function, *args in (
        (next, itertools.count()),
        (lambda out: out.append(threading.Lock()), []),
        (lambda a, b: a.fill(1) or b.sum(), data, data[1:]),
        (lambda a: a.fill(1), np.ma.array([0, 0], mask=[0, 1])),
    ):
        with pytest.raises(InputError, match="cannot be repeated"):
            apply(function, *args)


def test_solve_leaves_the_instance_for_verify_and_the_task():
    def in_place(items):
        items.sort()
        return items

    def verify(run):
        return run.args[0] == [2, 1] and run.value == [1, 2]

    with Selector({"a": in_place}, timeout=60, verify=verify, policy="greedy") as selector:
        assert (selector.solve((items := [2, 1],)).winner.value, items) == ([1, 2], [2, 1])
        assert selector(items) is items == [1, 2]


@pytest.mark.parametrize("timeout", [None, 60])
def test_a_recursive_selector_works_in_a_script_and_in_a_pool(tmp_path, timeout):
    script = f"""
        import multiprocessing
        from yielory import Selector
        def down(n): return n and n + total(n - 1)
        total = Selector({{"a": down, "b": lambda n: down(n)}}, timeout={timeout}, policy="paper")
        even = Selector({{"a": lambda n: n == 0 or odd(n - 1)}}, timeout={timeout}, policy="paper")
        odd = Selector({{"a": lambda n: n != 0 and even(n - 1)}}, policy="paper")
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(total(50), *pool.map(total, [3, 4]), even(7), *pool.map(even, [6]))
    """
    write(tmp_path / "main.py", script)
    assert output_of("main.py", tmp_path).split() == ["1275", "6", "10", "False", "True"]


def test_a_cached_function_or_a_selector_as_an_argument_is_current(tmp_path):
    script = """
        import functools
        from yielory import Selector
        @functools.cache
        def scaled(x): return x * N
        inner = Selector({"a": lambda x: x * N}, policy="greedy")
        apply = Selector({"a": lambda function, x: function(x)}, timeout=60, policy="greedy")
        for N in (1, 2):
            print(apply(scaled, N), apply(inner, N))
    """
    write(tmp_path / "main.py", script)
    assert output_of("main.py", tmp_path).split() == ["1", "1", "4", "4"]
