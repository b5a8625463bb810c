"""Seeded streams on which the default policy's total cost must stay near the best possible."""

import math
from collections import Counter

import numpy as np
import pytest
from streams import no_features, one_feature, play, play_together

from yielory import LocalCIA, Selector

timeouts = pytest.mark.parametrize("timeout", [None, 10.0])


def total_with_failures(selector, episodes, seed, features, run):
    """`run` gives an attempt's cost and whether it failed."""
    rng, total = np.random.default_rng(seed), 0.0
    for _ in range(episodes):
        choice = selector.ask(instance := features(rng))
        while choice:
            cost, failed = run(choice.algorithm, instance, rng)
            cost *= math.exp(0.05 * rng.standard_normal())
            total += cost
            choice = selector.tell(choice, cost, failed=failed)
        assert not failed
    return total


@timeouts
def test_a_specialist_that_fails_elsewhere_is_used_where_it_works(timeout):
    def run(name, instance, _):
        fails = name == "specialist" and not instance["special"]
        return 1e-5 if fails else 0.002 if name == "specialist" else 0.01, fails

    for seed in range(15):
        names = ["general", "specialist"][:: 1 if seed % 2 else -1]
        selector, oracle = Selector(names, handover=True, timeout=timeout), []

        def features(rng, oracle=oracle):
            oracle.append(0.002 if (special := rng.random() < 0.2) else 0.01)
            return {"special": special, "other": rng.random()}

        assert total_with_failures(selector, 1000, seed, features, run) < 1.05 * sum(oracle), seed


@timeouts
@pytest.mark.parametrize("features", [lambda rng: None, lambda rng: [rng.random()]])
def test_a_failure_costs_its_time_and_the_fallback(timeout, features):
    def run(name, _, rng):
        fails = name == "b" and rng.random() < 0.1
        return 1e-5 if fails else 0.01 if name == "b" else 0.03, fails

    for seed in range(4):
        selector = Selector(["b", "c"], handover=True, timeout=timeout)
        assert total_with_failures(selector, 2000, seed, features, run) / 2000 < 0.013


def test_failures_do_not_seem_commoner_for_being_noticed_more():
    def run(name, _, rng):
        return (0.01, rng.random() < 0.1) if name == "b" else (0.015, False)

    for seed in range(4):
        selector = Selector(["b", "c"], handover=True)
        total = total_with_failures(selector, 2000, seed, lambda rng: [rng.random()], run)
        assert total / 2000 < 0.0125  # always b costs 0.0115


@pytest.mark.parametrize("features", [no_features, one_feature])
@pytest.mark.parametrize("handover", [False, True])
@pytest.mark.parametrize("history", [30, 5000])
def test_an_incumbent_that_breaks_is_left_soon_and_taken_back(features, handover, history):
    selector, rng, failures = Selector(["a", "b"], handover=handover), np.random.default_rng(0), 0
    play(selector, costs := {"a": 1.0, "b": 2.0}, history, features)
    for _ in range(1000):
        choice = selector.ask(features(rng))
        while choice:
            failures += (failed := choice.algorithm == "a")
            choice = selector.tell(choice, costs[choice.algorithm], failed=failed)
    assert failures < 60
    assert play(selector, costs, 5000, features).share("a", 4000) > 0.8


def test_costs_of_zero_or_one():
    means = {"a": 0.2, "b": 0.1, "c": 0.3}
    for seed in range(20):
        selector, total = Selector(list(means)), 0.0
        for draw in np.random.default_rng(seed).random(5000).tolist():
            choice = selector.ask()
            total += (cost := float(draw < means[choice.algorithm]))
            selector.tell(choice, cost)
        assert total / 5000 <= 0.125, seed


@pytest.mark.parametrize("told", [0, 1])
def test_asks_before_any_tell_are_spread_among_the_untried(told):
    selector = Selector(list("abcd"))
    for _ in range(told):
        selector.tell(selector.ask(), 1.0)
    asked = Counter(selector.ask().algorithm for _ in range(1000))
    assert min(asked[name] for name in "bcd") >= (1 if told else 250)


@pytest.mark.parametrize("timeout", [None, 3e5])
def test_the_unit_of_a_feature_changes_no_choice(timeout):
    def choices(unit):
        def costs(_, instance):
            n = instance[0] / unit
            return {"direct": n * n, "fast": 300 * n}

        selector = Selector(["direct", "fast"], timeout=timeout, handover=False)
        return play(selector, costs, 400, lambda rng: [unit * 10 ** rng.uniform(1, 3.2)]).chosen

    assert choices(1.0) == choices(1e-6)


def test_the_best_solver_is_found_though_it_never_finishes_early():
    names = ["steady", "p", "q", "r"]

    def costs(episode, _):
        rng = np.random.default_rng([seed, episode])
        erratic = 100 * np.exp(rng.normal(-1.0, 3.5, 3))
        return {"steady": rng.uniform(6, 14), **dict(zip("pqr", erratic, strict=True))}

    for seed in range(10):
        selector, winners = Selector(np.roll(names, seed).tolist(), timeout=100), []
        for episode in range(200):
            needed, choice = costs(episode, None), selector.ask([episode % 7])
            while choice:
                name, solved = choice.algorithm, needed[choice.algorithm] <= choice.limit
                choice = selector.tell(choice, min(needed[name], choice.limit), not solved)
            winners.append(solved and name)
        assert winners[150:].count("steady") > 25, seed


@pytest.mark.parametrize("timeout", [2.0, 7200.0])
def test_solvers_that_find_the_same_instances_hard_are_not_sliced(timeout):
    speeds, attempts, lost = {"p": 1.6, "q": 1.0, "r": 2.5, "s": 1.4}, 0, 0
    for seed in range(3):
        selector, rng = Selector(list(speeds), timeout=timeout), np.random.default_rng(seed)
        for hardness in timeout * np.exp(rng.normal(-2.2, 1.4, 200)):
            needed = {name: hardness * x * rng.lognormal(0, 0.3) for name, x in speeds.items()}
            choice = selector.ask([rng.random()])
            while choice:
                attempts += 1
                solved = (seconds := needed[choice.algorithm]) <= choice.limit
                choice = selector.tell(choice, min(seconds, choice.limit), not solved)
            lost += (needed["q"] <= timeout) - int(solved)
    assert attempts < 660 and lost < 24


def test_an_incumbent_that_explodes_on_a_new_kind_of_instance_is_soon_left():
    def costs(_, instance):
        return {"flat": 300.0, "by range": 100 + 7 * instance[0]}

    def wasted(seed):
        selector = Selector(["flat", "by range"])
        play(selector, costs, 60, lambda rng: [rng.uniform(5, 20)], seed=seed)
        later = play(selector, costs, 100, lambda rng: [rng.uniform(7e5, 1e6)], seed=seed)
        return later.chosen.count("by range")

    assert max(wasted(seed) for seed in range(9)) <= 2


def by_kind(_, instance):
    return {"a": 1.0, "b": 8.0} if instance["txt"] else {"a": 9.0, "b": 2.0}


def test_islands_on_a_short_batch_gain_from_each_other():
    def total(cia):
        selectors = [Selector(["a", "b"], cia=cia, cost=float) for _ in range(4)]
        for selector in selectors * 2:
            selector.sync()
        played = play_together(selectors, [by_kind] * 4, 30, kind, episodes=1)
        return sum(sum(one.spent) for one in played)

    def kind(rng):
        return {"txt": (is_text := rng.random() < 0.5), "dat": not is_text, "size": rng.random()}

    assert total(LocalCIA()) < min(total(None), 300)


def test_the_yielory_run_of_two_kinds_of_file(commands, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(120):
        (tmp_path / "in" / f"{number}.{'txt' if number % 2 else 'dat'}").write_text("x" * number)
    algorithms = [
        f"--algo={name}=sh -c 'case {{}} in *.txt) echo o {text};; *) echo o {data};; esac'"
        for name, text, data in [("a", 1, 9), ("b", 8, 2)]
    ]
    options = [*algorithms, "--cost=o", "--islands=4", "--no-dashboard"]
    # Which island gets which file is up to the scheduler.
    costs = [commands.json("run", *options, f"--out=run{n}", "in")["cost"] for n in range(3)]
    assert np.median(costs) <= 300  # either program alone costs 600, and the ideal 180


def sizes(rng):
    return (2 ** rng.uniform([4, 2], [17, 12])).tolist()


def convolution(_, instance):
    n, m = instance
    return {
        "direct": 2e3 + n * m / 8,
        "fft": 4e4 + (n + m) * math.log(n + m) * 2,
        "blocks": 8e4 + (n + 8 * m) * math.log(m + 2) * 1.5,
    }


def crossing(_, instance):
    n, m = instance
    return {"rows": 50 + n * math.sqrt(m), "columns": 50 + m * math.sqrt(n) * 12, "slow": n * m}


@pytest.mark.parametrize(("costs", "most"), [(convolution, 1.16), (crossing, 1.04)])
def test_regret_on_smooth_costs(costs, most):
    names = list(costs(0, [1, 1]))
    played = [play(Selector(names), costs, 3000, sizes, 0.1, seed) for seed in range(12)]
    assert np.mean([one.over_oracle() for one in played]) < most


@pytest.mark.parametrize(("width", "shape", "most"), [(8, "planes", 1.15), (2, "waves", 1.55)])
def test_regret_on_features_that_are_not_sizes(width, shape, most):
    """The best fixed algorithm costs over twice the oracle."""

    def over_oracle(seed):
        slopes = np.random.default_rng([seed, 1]).standard_normal((4, width))

        def costs(_, x):
            waves = np.sin(9 * np.resize(x, 4) + 1.5 * np.arange(4))
            levels = slopes @ (np.array(x) - 0.5) if shape == "planes" else waves
            return dict(zip("abcd", np.exp(levels).tolist(), strict=True))

        selector = Selector(list("abcd"))
        return play(selector, costs, 3000, lambda rng: rng.random(width), 0.1, seed).over_oracle()

    assert np.mean([over_oracle(seed) for seed in range(4)]) < most


def test_regret_on_rugged_costs_of_long_runs():
    def costs(_, instance):
        return {
            "a": math.exp(1.5 * math.sin(40 * instance[0])),
            "b": math.exp(1.5 * math.cos(31 * instance[0])),
        }

    played = play(Selector(["a", "b"], timeout=1e3), costs, 600, lambda rng: [1 + rng.random()])
    assert played.over_oracle(300) < 1.1


@pytest.mark.parametrize("place", range(3))
def test_a_ruinous_algorithm_is_found_out_on_small_instances(place):
    def costs(_, instance):
        (n,) = instance
        return {"linear": 20 * n + 100, "n log n": n * math.log(n) + 5, "quadratic": n * n / 100}

    names, ratios = ["linear", "n log n"], []
    names.insert(place, "quadratic")
    for seed in range(10):
        played = play(
            Selector(names), costs, 1000, lambda rng: [10 ** rng.uniform(1, 6)], seed=seed
        )
        # The first in the list makes the first runs, whatever their size.
        ratios.append(played.over_oracle(0 if place else 20))
    assert np.median(ratios) < 1.04
    assert max(ratios) < 1.6
