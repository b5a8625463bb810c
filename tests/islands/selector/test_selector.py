"""The selector's own behaviour, whatever the policy."""

import gc
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from yielory import LocalCIA, Policy, Selector, UnsolvedError
from yielory.protocol.errors import InputError, StoreError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT


class Scripted(Policy):
    """Follows a list, and keeps all that it is shown."""

    pools_experience = True

    def __init__(self, *names, limit=None):
        self.script, self.limit = list(names), limit
        self.episodes, self.shared = [], []

    def choose(self, features):
        return self.script.pop(0) if self.script else self.held[0], self.limit, "scripted"

    def observe(self, features, attempts, credit):
        self.episodes.append((list(features), list(attempts)))

    def share(self, view, experience):
        self.shared += [experience] if experience else []

    def save(self):
        return {"seen": len(self.episodes) + getattr(self, "restored", 0)}

    def restore(self, state):
        self.restored = state["seen"]


def broken(_):
    raise KeyError("no such thing")


def test_a_call_returns_the_algorithms_value_and_passes_all_arguments():
    policy = Scripted()
    power = Selector(
        {"pow": lambda x, *, self: x**self},
        features=lambda x, *, self: (x, self),
        cost=lambda run: run.value + run.args[0],
        policy=policy,
    )
    assert power(2, self=3) == 8
    ((features, (attempt,)),) = policy.episodes
    assert (features, attempt.outcome, attempt.cost) == ([2, 3], OK, 10)


def test_a_failure_in_this_process_is_recorded_and_raised():
    policy = Scripted("broken")
    selector = Selector({"broken": broken, "fine": abs}, policy=policy)
    with pytest.raises(KeyError):
        selector(-1)
    assert [attempt.outcome for attempt in policy.episodes[0][1]] == [FAILED]


def test_a_rejected_value_is_never_returned():
    algorithms = {"wrong": lambda x: x, "right": abs}
    checked = {"verify": lambda run: run.value >= 0}
    assert Selector(algorithms, policy=Scripted("wrong"), handover=True, **checked)(-1) == 1
    with pytest.raises(UnsolvedError, match="wrong: its answer was rejected"):
        Selector(algorithms, policy=Scripted("wrong"), **checked)(-1)


def test_if_every_algorithm_fails_the_error_has_every_cause():
    selector = Selector({"a": broken, "b": lambda x: 1 / x}, policy=Scripted(), handover=True)
    with pytest.raises(UnsolvedError, match=r"a: KeyError.*b: ZeroDivisionError") as raised:
        selector(0)
    assert len(raised.value.runs) == 2


def test_attempts_share_one_timeout():
    selector = Selector(["a", "b", "c"], timeout=10, policy=Scripted("a", limit=4))
    first = selector.ask()
    second = selector.tell(first, timed_out=True)
    assert (first.limit, second.limit) == (4, 6)
    assert selector.tell(second, 6.0, timed_out=True) is None
    attempts = selector.policy.episodes[0][1]
    assert [(attempt.outcome, attempt.cost) for attempt in attempts] == [
        (TIMED_OUT, 4),
        (TIMED_OUT, 6),
    ]


def test_without_handover_one_run_gets_the_whole_timeout():
    selector = Selector(["a", "b"], timeout=10, handover=False, policy=Scripted(limit=4))
    choice = selector.ask()
    assert choice.limit == 10
    assert selector.tell(choice, 1.0, failed=True) is None


def test_open_choices_are_told_in_any_order_but_once_each():
    cia = LocalCIA()
    with Selector(["a", "b"], policy=Scripted("a", "b", "b"), cia=cia) as selector:
        choices = [selector.ask([number]) for number in range(3)]
        for choice in reversed(choices):
            selector.tell(choice, 1)
        with pytest.raises(InputError, match="told already"):
            selector.tell(choices[0], 1)
        with pytest.raises(InputError, match="elsewhere"):
            selector.tell(Selector(["a"], policy=Scripted()).ask(), 1)
    assert (cia.status().episodes, cia.status().switches) == (3, 1)


@pytest.mark.parametrize("cost", [math.nan, math.inf, None, "fast"])
def test_a_cost_that_is_no_number_is_refused_and_the_choice_stays_open(cost):
    selector = Selector(["a"], policy=Scripted())
    choice = selector.ask()
    with pytest.raises(InputError, match="cost must be"):
        selector.tell(choice, cost)
    selector.tell(choice, np.float32(-2))
    assert [attempts[0].cost for _, attempts in selector.policy.episodes] == [-2]


@pytest.mark.parametrize(
    "features",
    [
        (1, None, 3),
        [True, math.inf, np.int8(3)],
        np.array([1, np.nan, 3], "f4"),
        iter([1, math.nan, 3]),
        {"x": 1, "y": None, "z": 3},
        pd.Series({"x": 1, "y": None, "z": 3}),
    ],
    ids=lambda features: type(features).__name__,
)
def test_features_may_come_in_any_usual_form(features):
    selector = Selector(["a"], policy=Scripted())
    selector.tell(selector.ask(features), 1)
    np.testing.assert_array_equal(selector.policy.episodes[0][0], [1, np.nan, 3])


@pytest.mark.parametrize(
    ("features", "message"),
    [([1, 2, 3], "has had 2"), ([1, [2]], "must be a number"), ({"x": 1}, "had sequences")],
)
def test_unusable_features_are_named(features, message):
    selector = Selector(["a"], policy=Scripted())
    selector.ask([1, 2])
    with pytest.raises(InputError, match=message):
        selector.ask(features)


def test_named_features_line_up_across_islands():
    cia = LocalCIA()
    one, two = (Selector(["a"], policy=Scripted(), cia=cia) for _ in range(2))
    one.tell(one.ask({"x": 1}), 1)
    one.tell(one.ask({"y": 2, "x": 3}), 1)
    two.tell(two.ask({"y": 5, "z": 6}), 1)
    assert not two.policy.shared
    one.sync()
    two.sync()
    nan = np.nan
    np.testing.assert_array_equal(two.policy.shared[0].features, [[nan, nan, 1], [2, nan, 3]])


def test_choosing_an_algorithm_from_outside_the_repertoire_imports_it():
    cia = LocalCIA()
    with Selector(
        {"a": abs, "b": str}, repertoire=["a"], policy=Scripted("b"), cia=cia
    ) as selector:
        assert selector.algorithms == ["a"]
        assert selector(-1) == "-1"
    assert cia.status().islands[selector.name].repertoire == ("a", "b")
    assert "imported" in [event.kind for event in cia.events]


def test_algorithms_come_and_go():
    selector = Selector({"a": abs}, policy=Scripted())
    selector.add("b", str)
    open_choice = selector.ask()
    selector.remove("a")
    selector.tell(open_choice, 1)
    assert selector(-1) == "-1"
    with pytest.raises(InputError, match="only algorithm left"):
        selector.remove("b")
    with pytest.raises(InputError, match="already"):
        selector.add("b", abs)


@pytest.mark.parametrize("policy", ["adaptive", "paper", "greedy"])
def test_threads_lose_no_episode(policy):
    cia = LocalCIA()
    with Selector(
        {"a": abs, "b": math.fabs}, features=lambda x: [x], cia=cia, policy=policy
    ) as selector:

        def work(number):
            if number % 50 == 0:
                selector.sync()
            return selector(-number)

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(2000))) == list(range(2000))
    assert cia.status().episodes == 2000


def learn(path, episodes):
    selector = Selector(["a"], policy=Scripted(), state=path)
    for _ in range(episodes):
        selector.tell(selector.ask(), 1)
    return selector


def test_selectors_on_one_state_never_overwrite_each_other(tmp_path):
    learn(tmp_path / "state", 1).close()
    first, second = learn(tmp_path / "state", 10), learn(tmp_path / "state", 100)
    first.close()
    second.close()
    with learn(tmp_path / "state", 0) as first, learn(tmp_path / "state", 0) as second:
        assert (first.policy.restored, second.policy.restored) == (11, 101)


def test_a_dropped_selector_saves_its_state(tmp_path):
    learn(tmp_path / "state", 3)
    gc.collect()
    assert learn(tmp_path / "state", 0).policy.restored == 3


def test_a_program_that_never_closes_keeps_its_state_and_prints_nothing(tmp_path):
    program = """
from yielory import Selector
selector = Selector({"a": abs, "b": float}, state="state", policy="paper")
selector(1)
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")
    assert (tmp_path / "state").stat().st_size > 0


def test_a_file_that_is_no_state_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(StoreError, match="not a Yielory state"):
        learn(tmp_path / "notes", 1)
    gc.collect()
    assert (tmp_path / "notes").read_text() == "my notes"


@pytest.mark.parametrize(
    ("algorithms", "keywords", "message"),
    [
        ({}, {}, "give 1 to"),
        ("ab", {}, "list of names"),
        ([abs, "a"], {}, "list of names"),
        (["a", "a"], {}, "twice"),
        ({"a": 3}, {}, "must be a function"),
        (["a"], {"timeout": 0}, "timeout"),
        (["a"], {"policy": "best"}, "no policy"),
        (["a"], {"switch_cost": -1}, "switch_cost"),
        (["a"], {"cia": "127.0.0.1:1"}, "task="),
        (["a"], {"repertoire": ["b"]}, "no algorithm called 'b'"),
    ],
)
def test_a_mistake_is_named_at_once(algorithms, keywords, message):
    with pytest.raises(InputError, match=message):
        Selector(algorithms, **keywords)
