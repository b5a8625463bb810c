"""The default policy: what it learns, shares and spends."""

import math
from collections import Counter

import msgpack
import numpy as np
import pytest
from streams import no_features, one_feature, play, play_together
from threadpoolctl import threadpool_info, threadpool_limits

from yielory import LocalCIA, Selector
from yielory.islands.policies.adaptive.cache import CACHED


def test_features_decide_between_algorithms():
    def costs(_, instance):
        return {"direct": instance["n"] ** 2, "fast": 300 * instance["n"]}

    def features(rng):
        return {"n": 10 ** rng.uniform(1, 4), "unknown": None if rng.random() < 0.5 else 1.0}

    selector = Selector(["direct", "fast"])
    assert play(selector, costs, 1000, features).over_oracle(100) < 1.02
    assert selector.explain({"n": 20})["best"] == "direct"
    belief = selector.explain({"n": 5000})["algorithms"]["fast"]
    assert belief["low"] < belief["cost"] < belief["high"]
    assert belief["cost"] == pytest.approx(1.5e6, rel=0.15)


def test_one_telling_feature_is_found_among_a_thousand():
    def costs(_, instance):
        return {"a": 2.0, "b": 1.0 if instance[7] > 0.5 else 4.0}

    played = play(Selector(["a", "b"]), costs, 1200, lambda rng: rng.random(1200))
    assert played.over_oracle(600) < 1.2  # the better fixed algorithm has 1.33


def test_the_best_of_two_hundred_algorithms_is_found():
    costs = {f"#{i}": 1 + (i * 37 + 5) % 200 / 10 for i in range(200)}
    assert play(Selector(costs.keys()), costs, 1500).over_oracle(1000) < 1.3


@pytest.mark.parametrize(
    "costs",
    [{"a": -2.0, "best": -3.0, "c": 0.0}, {"a": 2.0, "best": 0.0}, {"a": 1.0, "best": -1e-3}],
)
def test_costs_may_be_zero_or_negative(costs):
    assert play(Selector(list(costs)), costs, 300).share("best", 50) > 0.9


def test_rare_slow_runs_count_as_they_do_in_the_total():
    rng = np.random.default_rng(0)

    def costs(*_):
        return {"spiky": 60.0 if rng.random() < 0.1 else 1.0, "steady": 2.0}

    assert play(Selector(["spiky", "steady"]), costs, 2000).share("steady", 500) > 0.85


def test_an_algorithm_that_fails_is_avoided():
    selector, chosen = Selector(["broken", "sound"], handover=False), []
    for _ in range(300):
        choice = selector.ask()
        selector.tell(choice, 1.0, failed=choice.algorithm == "broken")
        chosen.append(choice.algorithm)
    assert chosen.count("broken") < 12


def test_a_slow_starter_is_not_written_off():
    uses = Counter()
    selector, chosen = Selector(["quick learner", "slow learner"], cost=float), []
    for _ in range(600):
        choice = selector.ask()
        final, pace = (40, 3) if choice.algorithm == "quick learner" else (15, 15)
        selector.tell(choice, final + (75 - final) * math.exp(-uses[choice.algorithm] / pace))
        uses[choice.algorithm] += 1
        chosen.append(choice.algorithm)
    assert chosen[-200:].count("slow learner") > 180


def test_a_price_on_switches_makes_them_rare():
    def costs(_, instance):
        return {"a": 1 + instance[0], "b": 2 - instance[0]}

    free, priced = Selector(["a", "b"]), Selector(["a", "b"], switch_cost=10)
    assert play(free, costs, 600, one_feature).over_oracle(100) < 1.05
    play(priced, costs, 600, one_feature)
    assert priced.switches < free.switches / 10


def test_a_price_on_switches_does_not_keep_a_loser():
    played = play(Selector(["poor", "good"], switch_cost=10), {"poor": 3.0, "good": 1.0}, 400)
    assert played.share("good", 100) > 0.95


def test_handover_solves_what_no_one_run_could():
    def costs(*_):
        return dict(zip(names, rng.permutation([rng.uniform(0.1, 3), 1e9, 1e9, 1e9]), strict=True))

    names, spent = ["a", "b", "c", "d"], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        played = play(Selector(names, timeout=100), costs, 200)
        assert np.mean(played.solved[20:]) > 0.97
        assert max(played.spent) <= 100 + 1e-6
        spent += played.spent[50:]
    assert np.mean(spent) < 25  # even shares would take 39


def test_a_doubtful_algorithm_cannot_burn_a_generous_timeout():
    played = play(Selector(["quick", "hangs"], timeout=600), {"quick": 0.05, "hangs": 1e9}, 300)
    assert all(played.solved)
    assert sum(played.spent) < 60  # one blind run with half the timeout would take 300


def test_a_newcomer_starts_from_what_the_others_know():
    def costs(_, instance):
        return {"a": 1 + 4 * instance[0], "b": 5 - 4 * instance[0], "c": 30.0}

    cia = LocalCIA()
    play_together(
        [Selector(["a", "b", "c"], cia=cia) for _ in range(2)], [costs] * 2, 25, one_feature
    )
    newcomer = Selector(["c", "b", "a"], cia=cia)
    newcomer.sync()
    assert play(newcomer, costs, 20, one_feature).over_oracle() < 1.15


def test_only_one_island_makes_a_blind_trial():
    cia, costs = LocalCIA(), {"fine": 1.0, "ruinous": 1e4}
    selectors = [Selector(list(costs), cia=cia, cost=float) for _ in range(4)]
    for selector in selectors * 2:
        selector.sync()
    played = play_together(selectors, [costs] * 4, 25)
    assert sum(one.chosen.count("ruinous") for one in played) == 1


def test_an_algorithm_is_imported_only_if_the_pool_favours_it():
    cia, costs = LocalCIA(), {"own": 3.0, "better": 1.0, "worse": 9.0}
    rich = Selector(list(costs), cia=cia)
    poor = Selector(list(costs), cia=cia, repertoire=["own"])
    assert play_together([rich, poor], [costs] * 2, 30)[1].share("better", -40) > 0.9
    assert sorted(poor.algorithms) == ["better", "own"]


def test_the_hall_of_fame_benches_and_readmits():
    def costs(episode, _):
        return {"a": 1.0, "b": 2.0 if episode < 600 else 0.2}

    cia = LocalCIA()
    with Selector(["a", "b"], cia=cia) as selector:
        played = play(selector, costs, 600)
        selector.sync()
        assert selector.explain()["algorithms"]["b"]["benched"]
        play(selector, costs, 600, played=played)
    told = [(e.kind, e.algorithm) for e in cia.events if e.kind in ("benched", "readmitted")]
    assert told[:2] == [("benched", "b"), ("readmitted", "b")]


@pytest.mark.parametrize("features", [no_features, one_feature])
def test_a_long_stream_seldom_consults_the_model_and_stays_small(features):
    selector, rng, reasons = Selector(["a", "b"]), np.random.default_rng(0), Counter()
    for noise in np.exp(0.1 * rng.standard_normal(60_000)).tolist():
        choice = selector.ask(features(rng))
        selector.tell(choice, noise * (1 if choice.algorithm == "a" else 2))
        reasons[choice.reason] += 1
    assert reasons[CACHED] > 58_500
    assert len(msgpack.packb(selector.policy.save())) < 60_000
    assert sum(a["runs"] for a in selector.explain()["algorithms"].values()) == 60_000


def test_the_cache_does_not_reach_beyond_the_features_seen():
    selector = Selector(["a", "b"])
    play(selector, {"a": 1.0, "b": 2.0}, 3000, one_feature)
    assert CACHED in [selector.ask([0.5]).reason for _ in range(5)]
    assert selector.ask([1e6]).reason != CACHED


def test_the_users_blas_threads_are_left_as_they_were():
    with threadpool_limits(2, user_api="blas"):
        before = threadpool_info()
        play(Selector(["a", "b"]), {"a": 1.0, "b": 2.0}, 20, one_feature)
        assert threadpool_info() == before
