"""`best` must not be fooled by which algorithm was given which instances."""

import numpy as np
import pytest
from batches import batch, hello

from yielory.cia.state.state import CIAState
from yielory.protocol.messages import StatusQuery, TaskInfo
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

COUNT = 800


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def ranked(chosen, costs, islands=None, task="job", **columns):
    state = CIAState("store")
    islands = np.full(len(chosen), "one") if islands is None else islands
    numbers = dict.fromkeys(islands.tolist(), 0)
    for island in numbers:
        state.handle(hello(island, task), 0.0)
    for start in range(0, len(chosen), 40):
        for island in numbers:
            part = start + np.flatnonzero(islands[start : start + 40] == island)
            if len(part):
                numbers[island] += 1
                own = {name: column[part] for name, column in columns.items()}
                state.handle(batch(numbers[island], chosen[part], costs[part], island, **own), 0.0)
    return state.handle(StatusQuery(), 0.0).reply.tasks[0]


def mostly(rng, preferred, share=0.96):
    return np.where(preferred == (rng.random(COUNT) < share), "a", "b")


def noise(rng):
    return rng.lognormal(0, 0.1, COUNT)


@pytest.mark.parametrize("irrelevant", [0, 30])
def test_a_quadratic_algorithm_that_got_only_small_instances_is_not_best(rng, irrelevant):
    size = 10 ** rng.uniform(1, 5, COUNT)
    chosen = np.where(size < 150 * rng.lognormal(0, 0.5, COUNT), "a", "b")
    costs = np.where(chosen == "a", size**2, 100 * size) * noise(rng)
    summary = ranked(
        chosen, costs, features=np.column_stack([rng.random((COUNT, irrelevant)), size])
    )
    assert costs[chosen == "a"].mean() < costs[chosen == "b"].mean()
    assert summary.best == "b"
    assert summary.algorithms["b"].expected_cost == pytest.approx(100 * size.mean(), rel=0.15)


def test_a_slow_machine_does_not_count_against_what_it_ran(rng):
    islands = rng.choice(["slow", "fast"], COUNT)
    chosen = mostly(rng, islands == "slow")
    costs = np.where(chosen == "a", 1, 1.5) * np.where(islands == "slow", 5, 1) * noise(rng)
    assert ranked(chosen, costs, islands).best == "a"


def test_quick_failures_count_against_an_algorithm(rng):
    chosen = rng.choice(["a", "b"], COUNT)
    outcomes = np.where((chosen == "a") & (rng.random(COUNT) < 0.3), FAILED, OK)
    costs = np.where(chosen == "a", 0.5, 1) * noise(rng)
    assert ranked(chosen, costs, outcomes=outcomes).best == "b"


def test_being_stopped_after_a_short_slice_is_not_a_timeout(rng):
    chosen = rng.choice(["a", "b"], COUNT)
    cut = (chosen == "a") & (rng.random(COUNT) < 0.5)
    costs = np.where(cut, 1, np.where(chosen == "a", 5, 20) * noise(rng))
    task = TaskInfo("job", timeout=100.0, penalty=1000.0)
    assert ranked(chosen, costs, task=task, outcomes=np.where(cut, TIMED_OUT, OK)).best == "a"


def test_one_short_slice_does_not_make_an_algorithm_look_very_expensive():
    chosen = np.array(["a"] * 200 + ["b"] * 4)
    costs = np.array([0.02] * 200 + [0.05, 0.05, 0.05, 0.1])
    outcomes = np.array([OK] * 203 + [TIMED_OUT])
    task = TaskInfo("job", timeout=5.0, penalty=50.0)
    assert (
        0.05 < ranked(chosen, costs, task=task, outcomes=outcomes).algorithms["b"].expected_cost < 1
    )


def test_a_first_call_that_compiles_is_ignored(rng):
    chosen = rng.choice(["a", "b"], COUNT)
    costs = np.where(chosen == "a", 1e-5, 3e-5) * noise(rng)
    costs[np.argmax(chosen == "a")] = 1.0
    assert ranked(chosen, costs).best == "a"


def test_an_expensive_first_run_on_a_dissimilar_instance_counts(rng):
    wide = rng.random(COUNT) < 0.5
    chosen = np.where(wide | (rng.random(COUNT) < 0.9), "a", "b")
    wide[0], chosen[0] = True, "b"
    costs = np.where(chosen == "a", 600, np.where(wide, 6e6, 500)) * noise(rng)
    summary = ranked(chosen, costs, features=np.where(wide, 1e6, 35) * noise(rng))
    assert summary.best == "a"
    assert summary.algorithms["b"].expected_cost > 100 * summary.algorithms["a"].expected_cost


def test_negative_costs_are_ranked(rng):
    hardness = rng.random(COUNT)
    chosen = mostly(rng, hardness > 0.5, share=0.9)
    costs = hardness - np.where(chosen == "a", 1.1, 1.0) + rng.normal(0, 0.02, COUNT)
    assert ranked(chosen, costs, features=hardness).best == "a"


def test_the_range_is_wider_for_an_algorithm_that_ran_less(rng):
    chosen = mostly(rng, np.full(COUNT, True), share=0.98)
    costs = rng.lognormal(0, 0.5, COUNT)
    often, seldom = ranked(chosen, costs).algorithms.values()
    assert often.expected_low < costs.mean() < often.expected_high
    assert seldom.expected_high - seldom.expected_low > 3 * (
        often.expected_high - often.expected_low
    )
