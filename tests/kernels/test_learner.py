"""The learning rule, the table on disk, and `yielory tune`."""

import json
import subprocess
import sys

import numpy as np
import pytest

from yielory.kernels import select
from yielory.kernels.learner import Learner
from yielory.kernels.plan import ACTIONS, BRACKET, BUCKETS, DETERMINISTIC, HEAP, STATES, Plan
from yielory.kernels.table import SHIPPED, load_entries, save_table, tuned_path

rng = np.random.default_rng(0)
BIG, SMALL = 26 * BUCKETS + 2, 20 * BUCKETS + 2  # states of about 8,192 and 1,024 elements


class Recorded:
    """Stands for a plan that ran some levels."""

    def __init__(self, *levels):
        self.take_journal = lambda: list(levels)


def costs(learner):
    return {(state, action): cost for state, action, cost, _ in learner.entries()}


def test_a_level_costs_its_own_time_plus_the_best_for_what_it_leaves():
    learner = Learner(entries=[(SMALL, HEAP, 2.0, 9), (SMALL, DETERMINISTIC, 7.0, 9)])
    learner.learn(Recorded((BIG, 8000, DETERMINISTIC, 6000, SMALL, 1000)))
    assert costs(learner)[BIG, DETERMINISTIC] == (6000 + 2.0 * 1000) / 8000


@pytest.mark.parametrize(
    ("visits", "weight", "ticks", "expected"),
    [
        (3, 1, 2000, 1.25),
        (9, 1, 2000, 1.1),
        (9.5, 0.5, 2000, 1.05),
        (9, 0, 2000, 1),
        (9, 1, 1e9, 1.15),
    ],
)
def test_the_rate_falls_and_doubtful_timings_count_less(visits, weight, ticks, expected):
    learner = Learner(entries=[(SMALL, HEAP, 1.0, visits)])
    learner.learn(Recorded((SMALL, 1000, HEAP, ticks, 0, 0)), weight)
    assert costs(learner)[SMALL, HEAP] == pytest.approx(expected)


def test_the_table_drives_dispatch():
    a = rng.random(10_000)
    for action in (BRACKET, HEAP, DETERMINISTIC):
        learner = Learner(entries=[(state, action, 1.0, 5) for state in range(np.prod(STATES))])
        explorer = learner.explorer()
        learner.explore(explorer, epsilon=0)
        assert select(a, 3, algorithm=explorer) == np.sort(a)[3]
        assert explorer.take_journal()[0][1:3] == [a.size, action]


def test_the_papers_two_actions_are_told_apart_by_real_timings():
    """Each wins by a factor of five or more in its own region."""
    learner = Learner(("heap", "deterministic"))
    explorer = learner.explorer()
    for _ in range(60):
        for k in (0, 2500):
            learner.explore(explorer, epsilon=0.5)
            select(rng.random(5000), k, algorithm=explorer)
            learner.learn(explorer)
    learner.explore(explorer, epsilon=0)
    for k, action in ((0, HEAP), (2500, DETERMINISTIC)):
        select(rng.random(5000), k, algorithm=explorer)
        assert explorer.take_journal()[0][2] == action


def test_the_shipped_table_mixes_actions():
    plan = Plan(Learner(entries=load_entries(SHIPPED)).plan.greedy, journal=True)
    taken = []
    for size, k in ((20_000, 0), (1000, 500), (1_000_000, 500_000)):
        select(rng.random(size), k, algorithm=plan)
        taken.append(ACTIONS[plan.take_journal()[0][2]])
    assert taken == ["heap", "quickselect", "bracket"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda text: text[:-20], "cannot be read"),
        (lambda text: "", "cannot be read"),
        (lambda text: text.replace('"version":1', '"version":2'), "version"),
        (lambda text: text.replace(f"[{SMALL},", "[99999,"), "cannot be read"),
        (lambda text: text.replace("1.5", "-1.5"), "cannot be read"),
        (lambda text: json.dumps(json.loads(text) | {"machine": "a Cray"}), "learned on 'a Cray'"),
    ],
)
def test_a_damaged_or_foreign_table_is_reported_and_replaced(change, complaint, caplog):
    entries = [(SMALL, HEAP, 1.5, 4.0)]
    save_table(Learner(entries=entries), tuned_path())
    assert load_entries() == entries
    assert not caplog.text
    tuned_path().write_text(change(tuned_path().read_text()))
    assert load_entries() == load_entries(SHIPPED)
    assert complaint in caplog.text


def test_selection_works_even_if_the_shipped_table_is_truncated(tmp_path, monkeypatch, caplog):
    (shipped := tmp_path / "shipped.json").write_bytes(SHIPPED.read_bytes()[:100])
    monkeypatch.setattr("yielory.kernels.table.SHIPPED", shipped)
    plan = Learner(entries=load_entries()).plan
    assert "shipped.json cannot be read" in caplog.text
    assert select(rng.permutation(50_000).astype(float), 123, algorithm=plan) == 123


def run_python(code):
    return subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip()


def test_later_runs_use_what_tune_learned(commands):
    assert "The table is in" in commands.run("tune", "--seconds", "1").stdout
    tuned = Learner(entries=load_entries())
    assert tuned.entries() != load_entries(SHIPPED)
    in_use = run_python(
        "from yielory.kernels.table import PLANS; PLANS['learned'];"
        "print(PLANS._plans[0].greedy.tobytes().hex())"
    )
    assert in_use == tuned.plan.greedy.tobytes().hex()
    commands.run("tune", "--reset")
    assert not tuned_path().exists()


def test_nothing_is_loaded_or_compiled_before_it_is_needed():
    printed = run_python(
        "import sys, yielory.kernels as k; print('numba' in sys.modules); k.median([1.0]);"
        "from yielory.kernels.native.library import KERNELS;"
        "print(*(dtype for dtype, kernel in KERNELS.items() if 'engine' in vars(kernel)))"
    )
    assert printed.split() == ["False", "float64"]
