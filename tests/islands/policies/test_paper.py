"""The paper's policy and its baseline, against values worked out from the equations."""

import math

import msgpack
import numpy as np
import pytest

from yielory.islands.policies import Attempt, Setting, make_policy
from yielory.islands.policies.paper import DIVERGENT, DRAINED, EXTRINSIC, INTRINSIC, STALLED
from yielory.protocol.errors import InputError
from yielory.protocol.messages import Leader, View
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

# Credits 100, 50, 50, ...: the squeeze is -50, -25, -50/3, -12.5 and then 0.
STALL = [1, 2, 2, 2, 2, 2]
STALLED_LEVEL = 60 * 0.5 * 0.75 * (5 / 6) * 0.875


def started(name="paper", held="abc", importable="", g_island=False, seed=0, **parameters):
    policy = make_policy(name, **{"first": "a", **parameters})
    rng = np.random.default_rng(seed)
    policy.start(Setting(rng, lambda *_: None, island="here", g_island=g_island))
    policy.set_repertoire(list(held), list(importable))
    return policy


def run(algorithm, cost, outcome=OK):
    return Attempt(algorithm, outcome, cost, math.nan, "")


def play(policy, costs):
    chosen = []
    for cost in costs:
        chosen.append(policy.choose(())[0])
        policy.observe((), [run(chosen[-1], cost)], None)
    return chosen


def stalled(**keywords):
    policy = started(y_min=1, **keywords)
    assert set(play(policy, STALL)) == {"a"}
    return policy


def drained(**keywords):
    policy = started(**keywords)
    play(policy, [1, 4])
    return policy


def show(policy, algorithm="b", yielons=90.0, credit=100.0, island="there", **fields):
    policy.share(View(leader=Leader(island, algorithm, yielons, credit), **fields), None)


def outcomes(prepare):
    """Every algorithm and reason that the next choice can have."""
    return {prepare(seed).choose(())[::2] for seed in range(20)}


def test_credit_is_a_percentage_of_the_algorithms_own_record():
    policy, credits = started(y_min=0), []
    for cost in [4, 8, 2, 5]:
        play(policy, [cost])
        credits.append(policy.credit)
    assert credits == pytest.approx([100, 50, 100, 40])


def test_a_steadily_slow_algorithm_scores_full_marks():
    policy = drained()
    assert "a" not in play(policy, [1e6] * 50)
    assert policy.credit == 100


def test_a_record_outlives_a_switch():
    policy = drained(held="ab")
    assert play(policy, [1, 4, 5]) == ["b", "b", "a"]
    assert policy.credit == pytest.approx(20)


def test_one_credit_gives_no_squeeze_and_no_update():
    policy = started()
    play(policy, [7])
    assert (policy.yielons, policy.explain(())["squeeze"]) == (60, None)


def test_the_squeeze_drains_and_charges_in_proportion_to_the_level():
    policy, levels = started(window=3), []
    for cost in [8, 10, 10, 8]:  # credits 100, 80, 80, 100; squeezes -20, -10, +10
        play(policy, [cost])
        levels.append(policy.yielons)
    assert levels == pytest.approx([60, 48, 43.2, 47.52])


def test_the_squeeze_is_the_mean_of_the_differences():
    policy = started(y_min=0, window=4)
    play(policy, [1, 1.3, 1.1, 1.6, 1.2, 1.5])
    expected = np.diff([100 / cost for cost in (1.1, 1.6, 1.2, 1.5)]).mean()
    assert policy.explain(())["squeeze"] == pytest.approx(expected)


def test_level_good_credit_charges_by_p():
    policy = started()
    assert set(play(policy, [3] * 11)) == {"a"}
    assert policy.yielons == pytest.approx(60 * 1.0005**10)


def test_the_level_stops_at_the_capacity():
    policy = started(y_max=80, p=20)
    play(policy, [3, 3])
    assert policy.yielons == 75
    play(policy, [3])
    assert policy.yielons == 80


@pytest.mark.parametrize(("tolerance", "level"), [(25, 60.03), (24.9, 45)])
def test_the_tolerance_decides_what_counts_as_level(tolerance, level):
    policy = started(tolerance=tolerance, c_min=0)
    play(policy, [0.75, 1])
    assert policy.yielons == pytest.approx(level)


@pytest.mark.parametrize(("c_min", "stays"), [(50, True), (50.1, False)])
def test_credit_exactly_at_the_minimum_is_good(c_min, stays):
    assert (stalled(c_min=c_min).choose(())[0] == "a") == stays


def test_a_level_exactly_at_the_minimum_is_enough():
    policy = started()
    assert play(policy, [1, 2, 1]) == ["a"] * 3


def test_a_drained_island_explores_its_own_repertoire_whoever_leads():
    def prepare(seed):
        policy = drained(seed=seed, importable="d")
        assert policy.yielons == 15
        show(policy, "d")
        return policy

    assert outcomes(prepare) == {(name, f"{INTRINSIC}: {DRAINED}") for name in "bc"}


@pytest.mark.parametrize("make", [stalled, drained])
def test_a_switch_resets_the_level_and_clears_the_window(make):
    policy = make()
    second = play(policy, [9])[0]
    assert second != "a"
    assert (policy.yielons, policy.explain(())["credits"]) == (60, [100])
    assert policy.choose(())[0] == second


@pytest.mark.parametrize("best", ["b", "d"])
def test_a_stalled_island_copies_or_imports_the_best(best):
    policy = stalled(importable="d")
    assert policy.yielons == pytest.approx(STALLED_LEVEL)
    show(policy, best, yielons=60.0)  # would be within epsilon, had the level been reset first
    assert policy.choose(()) == (best, None, f"{EXTRINSIC}: {STALLED}")


@pytest.mark.parametrize(
    "leader",
    [
        {"algorithm": "a"},
        {"algorithm": "d", "yielons": STALLED_LEVEL + 9.9},
        {"algorithm": "d", "yielons": STALLED_LEVEL - 9.9},
        {"algorithm": "unknown here"},
        {"algorithm": "d", "island": "here"},  # its own entry, from before an earlier switch
        {"algorithm": "d", "credit": 49.0},  # a view from before this island took the lead
        None,
    ],
)
def test_otherwise_a_stalled_island_explores_its_own_repertoire(leader):
    def prepare(seed):
        policy = stalled(seed=seed, importable="d")
        if leader:
            show(policy, **leader)
        return policy

    assert outcomes(prepare) == {(name, f"{INTRINSIC}: {STALLED}") for name in "bc"}


@pytest.mark.parametrize(("gap", "how"), [(3.9, INTRINSIC), (4.1, EXTRINSIC), (-4.1, EXTRINSIC)])
def test_epsilon(gap, how):
    policy = stalled(epsilon=4)
    show(policy, yielons=STALLED_LEVEL + gap)
    assert policy.choose(())[2].startswith(how)


@pytest.mark.parametrize(("make", "why"), [(stalled, STALLED), (drained, DRAINED)])
@pytest.mark.parametrize(
    "view",
    [
        {"mean_yielons": 27.0, "running": {"b": 1}},
        {"island": "here", "algorithm": "a", "running": {"a": 1, "b": 1}},
    ],
    ids=["it lags", "it leads and is copied"],
)
def test_the_g_island_takes_what_nobody_runs(make, why, view):
    def prepare(seed):
        policy = make(seed=seed, held="abcd", g_island=True)
        show(policy, **view)
        return policy

    assert outcomes(prepare) == {(name, f"{DIVERGENT}: {why}") for name in "cd"}


@pytest.mark.parametrize(
    ("keywords", "view", "how"),
    [
        ({}, {"mean_yielons": 26.0, "running": {"a": 1, "b": 1}}, EXTRINSIC),
        ({"delta": 20}, {"mean_yielons": 27.0, "running": {"b": 1}}, EXTRINSIC),
        ({}, {"island": "here", "algorithm": "a", "running": {"b": 1}}, INTRINSIC),
        ({}, {"mean_yielons": 90.0, "running": {"b": 1, "c": 1}}, INTRINSIC),
        ({"g_island": False}, {"mean_yielons": 90.0, "running": {"b": 1}}, EXTRINSIC),
    ],
    ids=["close to the mean", "delta", "leads alone", "no candidate", "ordinary island"],
)
def test_when_equation_7_does_not_apply(keywords, view, how):
    policy = stalled(**{"g_island": True, **keywords})
    show(policy, **view)
    assert policy.choose(())[2].startswith(how)


def test_a_content_g_island_does_not_explore():
    policy = started(g_island=True)
    show(policy, mean_yielons=100.0, running={"a": 2})
    assert set(play(policy, [1] * 20)) == {"a"}


def test_an_only_algorithm_is_kept():
    policy = drained(held="a")
    assert (policy.choose(())[0], policy.yielons) == ("a", 60)


@pytest.mark.parametrize("outcome", [FAILED, TIMED_OUT])
def test_a_failing_algorithm_earns_nothing_and_is_left(outcome):
    policy = started(held="ab")
    for _ in range(2):
        assert policy.choose(())[0] == "a"
        policy.observe((), [run("a", math.nan, outcome), run("b", 2)], None)
        assert policy.credit == 0
    assert play(policy, [4]) == ["b"]
    assert policy.credit == 50  # the run that it took over set its record


def test_a_late_episode_of_an_earlier_algorithm_leaves_the_yielory_alone():
    policy = drained()
    policy.observe((), [run("a", 1)], None)
    assert policy.yielons == 15
    play(policy, [1])
    policy.observe((), [run("a", 100)], None)
    assert (policy.yielons, policy.explain(())["credits"]) == (60, [100])


def test_a_tasks_own_credit_stands_in_for_the_inverse_cost():
    policy, credits = started(y_min=0, c_min=0), []
    for reward in [0, 40, 10]:
        policy.observe((), [run(policy.choose(())[0], -5)], reward)
        credits.append(policy.credit)
    assert credits == [0, 100, 25]


@pytest.mark.parametrize("name", ["paper", "greedy"])
@pytest.mark.parametrize(
    ("cost", "credit"), [(0, None), (-1, None), (1e-320, None), (1, -1), (1, math.nan)]
)
def test_a_cost_that_has_no_inverse_is_refused_by_name(name, cost, credit):
    policy = started(name)
    play(policy, [1, 1.1])
    before = policy.save()
    with pytest.raises(InputError, match=f"the {name} policy.*'a'"):
        policy.observe((), [run("a", cost)], credit)
    assert policy.save() == before


@pytest.mark.parametrize(
    "parameters",
    [
        {"y_max": 50},
        {"y_min": 70},
        {"y_min": 0, "y_initial": 0},
        {"y_max": math.inf},
        {"window": 1},
        {"window": 2.5},
        {"p": -1},
        {"p": True},
        {"c_min": 101},
        {"epsilon": math.nan},
        {"delta": "10"},
        {"tolerance": None},
        {"first": "z"},
        {"first": 3},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        started(**parameters)


@pytest.mark.parametrize("name", ["paper", "greedy"])
def test_the_first_choice_is_random_and_a_removed_one_is_replaced(name):
    firsts = outcomes(lambda seed: started(name, seed=seed, first=None, importable="d"))
    assert {algorithm for algorithm, _ in firsts} == set("abc")
    policy = started(name)
    play(policy, [1])
    policy.set_repertoire(["b"], [])
    assert policy.choose(()) == ("b", None, "the last algorithm left the repertoire")


@pytest.mark.parametrize("pause", range(1, 8))
def test_a_restored_policy_goes_on_exactly(pause):
    costs = [*STALL, 3, 4, 9, 1, 2]
    original, restored = started(held="ab", y_min=10), started(held="ab", y_min=10)
    play(original, costs[:pause])
    restored.restore(msgpack.unpackb(msgpack.packb(original.save())))
    assert play(restored, costs[pause:]) == play(original, costs[pause:])
    assert restored.save() == original.save()


def test_greedy_copies_the_leader_at_once():
    policy = started("greedy", importable="d")
    play(policy, [1])
    show(policy, "d")
    algorithm, _, reason = policy.choose(())
    assert algorithm == "d"
    assert reason.startswith(EXTRINSIC)


@pytest.mark.parametrize("leader", [{"credit": 49.0}, {"island": "here"}, {"algorithm": "z"}, None])
def test_greedy_stays_without_a_better_island_to_copy(leader):
    policy = started("greedy")
    play(policy, [1, 2])
    if leader:
        show(policy, **leader)
    assert policy.choose(())[0] == "a"


@pytest.mark.parametrize(("running", "expected"), [("ab", "cd"), ("b", "acd"), ("abcd", "b")])
def test_a_greedy_g_island_takes_what_no_other_island_runs(running, expected):
    def prepare(seed):
        policy = started("greedy", held="abcd", g_island=True, seed=seed)
        play(policy, [1])
        show(policy, running=dict.fromkeys(running, 1))
        return policy

    assert {algorithm for algorithm, _ in outcomes(prepare)} == set(expected)
