"""`learn=False` and `YIELORY_PIN`."""

import pickle
import random

import pytest

import yielory
from yielory import Selector
from yielory.protocol.errors import InputError, StoreError


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture
def state(tmp_path):
    rng = random.Random(0)
    with Selector(["square", "linear", "picky"], state=tmp_path / "state") as selector:
        for _ in range(600):
            n = 10 ** rng.uniform(1, 4)
            choice = selector.ask({"n": n}, among=None if n % 5 < 1 else ["square", "linear"])
            selector.tell(
                choice, {"square": n * n, "linear": 300 * n, "picky": n}[choice.algorithm]
            )
    (tmp_path / "state.lock").unlink()
    return tmp_path / "state"


def test_a_frozen_selector_follows_its_state_whatever_it_is_told(state):
    before, sizes = contents(state.parent), [10 ** (1 + i / 100) for i in range(300)]
    chosen = []
    for order in (sizes, sizes[::-1]):
        with Selector(["square", "linear", "picky"], state=state, learn=False) as selector:
            chosen.append({})
            for n in order:
                choice = selector.ask({"n": n, "new": n}, among=["square", "linear"])
                chosen[-1][n] = choice.algorithm
                assert selector.explain({"n": n, "picky applies": 0})["best"] == choice.algorithm
                selector.tell(choice, 1e12)
            copy = pickle.loads(pickle.dumps(selector))
            assert selector.ask({"n": 50}).algorithm == copy.ask({"n": 50}).algorithm == "picky"
    assert chosen[0] == chosen[1]
    assert {name for n, name in chosen[0].items() if n < 250} == {"square"}
    assert {name for n, name in chosen[0].items() if n > 360} == {"linear"}
    assert contents(state.parent) == before


def test_a_frozen_selector_hands_over_and_puts_strangers_last(state):
    selector = Selector(["new", "linear", "square"], state=state, learn=False, handover=True)
    choice, order = selector.ask({"n": 20}), []
    while choice:
        order.append(choice.algorithm)
        choice = selector.tell(choice, failed=True)
    assert order == ["square", "linear", "new"]


@pytest.mark.parametrize("policy", ["paper", "greedy"])
def test_the_papers_policies_stay_where_they_were(tmp_path, policy):
    with Selector(["a", "b", "c"], policy=policy, state=tmp_path, seed=3) as selector:
        selector.tell(last := selector.ask(), 1.0)
    frozen = Selector(["a", "b", "c"], policy=policy, state=tmp_path, learn=False)
    assert {frozen.ask().algorithm for _ in range(20)} == {last.algorithm}


def test_a_frozen_selector_needs_a_state(tmp_path):
    with pytest.raises(StoreError, match="there is none"):
        Selector(["a"], state=tmp_path / "new" / "state", learn=False)
    with pytest.raises(InputError, match="give state"):
        Selector(["a"], learn=False)
    assert not list(tmp_path.iterdir())


def make(**keywords):
    @yielory.choose(**keywords)
    def first(x):
        return "first"

    @first.register(when=lambda x: x > 0)
    def second(x):
        return "second" if x < 100 else 1 / 0

    return first


@pytest.mark.parametrize("setting", ["second", "first=second", "other=x, first=second,first"])
def test_a_pin_forces_its_algorithm_where_it_applies(monkeypatch, tmp_path, setting):
    monkeypatch.setenv("YIELORY_PIN", setting)
    with make(state=tmp_path / "state", handover=True) as selector:
        assert [selector(x) for x in range(40)] == ["first"] + ["second"] * 39
        with pytest.raises(yielory.UnsolvedError, match="ZeroDivisionError"):
            selector(100)
    assert not list(tmp_path.iterdir())


def test_a_pin_can_change_while_a_selector_lives_and_teaches_it_nothing(monkeypatch):
    selector = Selector({"a": lambda: "a", "b": lambda: "b"}, task="letters")
    for _ in range(3000):
        selector()
    before = selector.explain()
    for setting, expected in (("a", "a"), ("letters=b", "b")):
        monkeypatch.setenv("YIELORY_PIN", setting)
        assert {selector() for _ in range(50)} == {expected}
    assert selector.explain() == before
    monkeypatch.setenv("YIELORY_PIN", "letters=c")
    with pytest.raises(InputError, match="'c', which letters lacks; it has: a, b"):
        selector()
    monkeypatch.setenv("YIELORY_PIN", "c,other=a")
    assert selector.ask().reason != "pinned"
