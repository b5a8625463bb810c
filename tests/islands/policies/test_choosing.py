"""Situations that other tools get wrong, under the default policy."""

import math

import numpy as np
import pytest
from streams import no_features, one_feature, play, play_together

from yielory import LocalCIA, Selector
from yielory.protocol.errors import InputError

with_and_without_features = pytest.mark.parametrize("features", [no_features, one_feature])


@with_and_without_features
def test_the_unit_of_cost_changes_no_choice(features):
    def choices(unit):
        def costs(_, instance):
            return {"a": unit * 1.2, "b": unit * (0.5 + (instance or [0.5])[0]), "c": unit * 3}

        return play(Selector(["a", "b", "c"], seed=1), costs, 600, features, noise=0.2).chosen

    assert choices(1.0) == choices(1e6)


@with_and_without_features
def test_a_tenfold_slower_algorithm_is_retried_ever_more_rarely(features):
    played = play(Selector(["slow", "fast"]), {"slow": 10.0, "fast": 1.0}, 6000, features)
    retrials = [episode for episode, name in enumerate(played.chosen) if name == "slow"]
    gaps = np.diff([episode for episode in retrials if episode > 20])
    assert len(gaps) >= 3
    assert (np.diff(gaps) > 0).all()
    assert played.over_oracle() < 1.04


@with_and_without_features
def test_a_better_newcomer_is_tried_soon_and_adopted(features):
    selector, costs = Selector(["a", "b"]), {"a": 10.0, "b": 12.0, "new": 1.0}
    play(selector, costs, 500, features)
    selector.add("new")
    played = play(selector, costs, 100, features)
    assert "new" in played.chosen[:10]
    assert played.share("new", 20) > 0.9


@with_and_without_features
def test_a_rival_that_improves_unseen_is_found_again(features):
    def costs(episode, _):
        return {"steady": 1.0, "rival": 3.0 if episode < 1000 else 0.3}

    played = play(Selector(["steady", "rival"]), costs, 2000, features)
    assert played.share("steady", 100, 1000) > 0.97
    assert played.share("rival", 1500) > 0.95


@with_and_without_features
def test_a_mild_slowdown_is_noticed_whenever_it_comes(features):
    for seed in range(8):

        def costs(episode, _, change=1000 + 137 * seed):
            return {"a": 1.0 if episode < change else 2.0, "b": 1.3}

        played = play(Selector(["a", "b"]), costs, 3000, features, seed=seed)
        assert played.share("b", 2500) > 0.95, seed


@with_and_without_features
def test_an_incumbent_that_was_slow_for_a_while_is_soon_taken_back(features):
    def over_oracle(seed):
        def costs(episode, _):
            return {"a": 5.0 if 0 < episode - start < 400 else 1.0, "b": 2.0}

        start = 1000 + 137 * seed
        played = play(Selector(["a", "b"]), costs, start + 2000, features, seed=seed)
        return played.over_oracle(start)

    assert np.mean([over_oracle(seed) for seed in range(8)]) < 1.135


def test_a_change_of_the_best_solver_is_followed_where_timeouts_are_common():
    def costs(episode, _):
        medians = (10, 60) if episode < 400 else (200, 20)
        return dict(zip("ab", medians * rng.lognormal(0, 1, 2), strict=True))

    shares = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        selector = Selector(["a", "b"], timeout=50, handover=False)
        shares.append(play(selector, costs, 500, one_feature, seed=seed).share("b", 430))
    assert np.median(shares) > 0.8


def test_the_yielory_empties_on_accumulated_evidence():
    def costs(_, instance):
        return {"a": 1.0, "b": 0.5 + instance[0]}

    selector = Selector(["a", "b"], timeout=1e3)
    play(selector, costs, 300, one_feature, noise=0.2)
    play(selector, costs, 10, lambda rng: [0.9])
    assert selector.policy.yielons == 100

    def advantage(x):
        beliefs = selector.explain([x])["algorithms"]
        return beliefs["a"]["cost"] / beliefs["b"]["cost"]

    x = min(np.linspace(0.3, 0.7, 81), key=lambda x: abs(advantage(x) - 1.02))
    asked = [(selector.ask([x]), selector.policy.yielons) for _ in range(12)]
    levels = [yielons for _, yielons in asked]
    assert 100 > levels[0] > levels[1] > 0
    held = [choice.algorithm for choice, _ in asked if "Yielory" in choice.reason]
    assert held and set(held) == {"a"}
    assert (asked[-1][0].algorithm, levels[-1]) == ("b", 100)


def test_an_algorithm_that_seldom_applies_is_still_learned():
    def over_oracle(seed):
        selector, rng, totals = Selector(list("abc")), np.random.default_rng(seed), np.zeros(2)
        for n in 10 ** rng.uniform(2, 3.3, 4000):
            costs = {"a": 1e-7 * n, "b": 2e-7 * n}
            if applies := rng.random() < 0.05:
                costs["c"] = 2e-8 * n * (1 + (n / 333) ** 2)
            choice = selector.ask([n], among=list(costs))
            cost = costs[choice.algorithm] * rng.lognormal(0, 0.05)
            selector.tell(choice, cost, seconds=cost)
            totals += applies * np.array([cost, min(costs.values())])
        return totals[0] / totals[1]

    assert np.mean([over_oracle(seed) for seed in range(8)]) < 1.55


def test_a_rare_run_that_the_cache_chose_and_that_takes_very_long_is_learned_from():
    selector, rng = Selector(["a", "b"]), np.random.default_rng(0)
    for _ in range(3000):
        choice = selector.ask([rng.random()])
        selector.tell(choice, cost := 1e-5 if choice.algorithm == "a" else 3e-5, seconds=cost)
    choice = selector.ask([0.5])
    assert choice.reason == "the model's choice for such instances"
    selector.tell(choice, 0.1, seconds=0.1)
    assert selector.policy.beliefs().records["a"].highest_cost == 0.1


@with_and_without_features
def test_another_islands_first_call_is_forgiven_too(features):
    cia = LocalCIA()
    first, newcomer = Selector(["compiled"], cia=cia), Selector(["plain", "compiled"], cia=cia)
    play(first, lambda episode, _: {"compiled": 1.0 if episode else 5000.0}, 3, features)
    first.sync()
    newcomer.sync()
    played = play(newcomer, {"plain": 3.0, "compiled": 1.0}, 30, features)
    assert played.share("compiled") > 0.7


@with_and_without_features
def test_an_incumbent_that_slows_down_is_left(features):
    def costs(episode, _):
        return {"a": 1.0 if episode < 2000 else 5.0, "b": 2.0}

    assert play(Selector(["a", "b"]), costs, 2500, features).share("b", 2150) > 0.95


@with_and_without_features
def test_unlike_islands_each_end_on_their_own_best(features):
    cia = LocalCIA()
    selectors = [Selector(["a", "b"], cia=cia) for _ in range(4)]
    costs = [{"a": 1.0, "b": 2.0}] * 3 + [{"a": 2.0, "b": 1.0}]
    played = play_together(selectors, costs, 60, features)
    assert [one.share(best, -80) > 0.9 for one, best in zip(played, "aaab", strict=True)] == [
        True
    ] * 4


@with_and_without_features
def test_a_slow_machine_does_not_skew_the_ranking(features):
    cia = LocalCIA()
    slow = Selector(["good"], cia=cia)
    fast = Selector(["good", "poor"], cia=cia)
    costs = [{"good": 5.0}, {"good": 1.0, "poor": 1.5}]
    assert play_together([slow, fast], costs, 40, features)[1].share("good", -100) > 0.9
    newcomer = Selector(["poor", "good"], cia=cia)
    newcomer.sync()
    assert newcomer.explain(features(np.random.default_rng(0)))["best"] == "good"


@with_and_without_features
@pytest.mark.parametrize("algorithms", [2, 6])
def test_slices_grow_where_every_algorithm_is_slow(features, algorithms):
    names, rng = [f"solver {i}" for i in range(algorithms)], np.random.default_rng(0)

    def costs(*_):
        return {name: rng.uniform(60, 90) for name in names}

    played = play(Selector(names, timeout=100), costs, 250, features, noise=0)
    assert np.mean(played.solved[50:]) >= 0.95


@pytest.mark.parametrize("seed", range(4))
def test_doubtful_algorithms_are_tried_on_cheap_instances(seed):
    def costs(_, instance):
        (n,) = instance
        return {"linear": 2 * n + 100, "n log n": n * math.log(n) + 5, "quadratic": n * n / 100}

    def size(rng):
        return [10 ** rng.uniform(0.5, 6.5)]

    played = play(Selector(["linear", "n log n", "quadratic"]), costs, 1500, size, seed=seed)
    assert played.share("quadratic") > 0.1  # it is the best on small instances
    assert played.over_oracle() < 1.25


@with_and_without_features
@pytest.mark.parametrize("names", [["plain", "jit"], ["jit", "plain"]])
def test_an_algorithm_that_compiles_on_its_first_call_is_adopted(features, names):
    selector, rng, chosen = Selector(names), np.random.default_rng(0), []
    for _ in range(200):
        choice = selector.ask(features(rng))
        jit = 1e-5 if "jit" in chosen else 1.0
        selector.tell(choice, jit if choice.algorithm == "jit" else 1e-4)
        chosen.append(choice.algorithm)
    assert chosen[40:].count("jit") > 150


def test_compiling_may_outlast_the_first_limits():
    selector, compiled, chosen = Selector(["plain", "jit"], timeout=60), False, []
    for _ in range(200):
        choice = selector.ask()
        chosen.append(choice.algorithm)
        while choice:
            needed = 1e-2 if choice.algorithm == "plain" else 1e-3 if compiled else 1.0
            finished = needed <= choice.limit
            compiled |= finished and choice.algorithm == "jit"
            choice = selector.tell(choice, min(needed, choice.limit), timed_out=not finished)
    assert chosen[100:].count("jit") > 90


@pytest.mark.parametrize("cost", [math.nan, math.inf, -math.inf])
def test_a_cost_that_is_no_number_leaves_what_was_learned_alone(cost):
    selector, costs = Selector(["a", "b"]), {"a": 2.0, "b": 1.0}
    play(selector, costs, 50)
    choice = selector.ask()
    before = selector.explain()
    with pytest.raises(InputError, match="finite"):
        selector.tell(choice, cost)
    assert selector.explain() == before
    selector.tell(choice, 1.0)
    assert play(selector, costs, 50).share("b") > 0.9


@with_and_without_features
def test_resuming_with_another_repertoire_keeps_the_rest(features, tmp_path):
    costs = {"gone": 1.0, "poor": 9.0, "good": 2.0, "new": 0.5}
    with Selector(["gone", "poor", "good"], state=tmp_path / "state") as selector:
        play(selector, costs, 100, features)
    with Selector(["new", "good", "poor"], state=tmp_path / "state") as selector:
        beliefs = selector.explain([0.5] if features is one_feature else None)["algorithms"]
        assert beliefs["good"]["cost"] < beliefs["poor"]["cost"] / 2
        assert beliefs["new"]["cost"] is None
        assert play(selector, costs, 100, features).share("new", 30) > 0.9
