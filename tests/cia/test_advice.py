import msgspec
import numpy as np
import pytest
from batches import batch, hello, runs
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.cia.estimates.advice import advise
from yielory.cia.state.state import CIAState
from yielory.protocol.messages import Amend, Batch, Hindsight, TaskInfo
from yielory.protocol.runs import FIRST, LAST, OK, TIMED_OUT

NAMES = np.array(list("abc"))


def advice_on(*requests, task="job"):
    state = CIAState("store")
    for request in (hello(task=task), *requests):
        state.handle(request, 0.0)
    return advise(state.tasks["job"].snapshot(0.0))


def random_features(episodes, width=1, seed=0):
    rng = np.random.default_rng(seed)
    return rng, 10 ** rng.uniform(0, 4, (episodes, width))


def run(rng, features, costs, chosen, exploring=0.05, noise=0.2):
    """One batch. `costs` has a column per algorithm, of which the CIA sees only those chosen."""
    count, width = costs.shape
    chosen = np.where(rng.random(count) < exploring, rng.integers(width, size=count), chosen)
    seen = costs[np.arange(count), chosen] * rng.lognormal(-(noise**2) / 2, noise, count)
    return batch(1, NAMES[chosen], seen, features=features)


def step(sizes):
    return np.column_stack([np.where(sizes < 100, 1.0, 3), np.where(sizes < 100, 3.0, 1)])


@pytest.mark.parametrize(("episodes", "width"), [(400, 1), (20_000, 1), (20_000, 30)])
def test_a_crossover_becomes_two_rules_and_a_saving(episodes, width):
    rng, features = random_features(episodes, width)
    costs = step(features[:, 0])
    advice = advice_on(run(rng, features, costs, costs.argmin(axis=1)))
    small, large = advice.rules
    assert (small.algorithm, large.algorithm) == ("a", "b")
    assert [condition.feature for condition in small.when] == ["#0"]
    assert 70 <= small.when[0].below == large.when[0].at_least <= 200
    assert small.share == pytest.approx(0.5, abs=0.1)
    saving, truth = advice.saving, costs.sum(axis=0).min()
    assert not saving.exact and advice.cost < saving.low < truth < saving.high
    assert saving.fixed_cost == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize("width", [1, 30])
@pytest.mark.parametrize("episodes", [300, 20_000])
def test_the_algorithm_that_got_the_easy_instances_is_not_recommended(episodes, width):
    rng, features = random_features(episodes, width)
    sizes = features[:, 0]
    costs = np.column_stack([2 * sizes, sizes])
    advice = advice_on(run(rng, features, costs, sizes > 100, exploring=0.02))
    assert [(rule.when, rule.algorithm) for rule in advice.rules] == [((), "b")]
    assert advice.saving.algorithm == "b"
    assert advice.saving.fixed_cost == pytest.approx(sizes.sum(), rel=0.1)


def test_noise_between_equal_algorithms_makes_no_confident_rule():
    for seed in range(8):
        rng, features = random_features(1500, 5, seed)
        costs = np.repeat(features[:, :1], 3, axis=1)
        rules = advice_on(run(rng, features, costs, 0, exploring=1, noise=0.3)).rules
        assert len(rules) == 1 or any(rule.is_close for rule in rules)


def test_small_instances_get_their_rule_though_they_hardly_add_to_the_total():
    rng, features = random_features(3000)
    sizes = features[:, 0]
    costs = np.column_stack([sizes**2 / 100, sizes + 50])
    rules = advice_on(run(rng, features, costs, costs.argmin(axis=1))).rules
    assert [rule.algorithm for rule in rules] == ["a", "b"]


def test_the_unit_of_cost_changes_no_rule():
    found = []
    for unit in (1e-9, 1e9):
        rng, features = random_features(1000)
        costs = step(features[:, 0]) * unit
        rules = advice_on(run(rng, features, costs, costs.argmin(axis=1))).rules
        found.append([(rule.when, rule.algorithm) for rule in rules])
    assert found[0] == found[1] and len(found[0]) == 2


def test_a_rule_says_where_missing_values_go():
    rng, features = random_features(2000)
    costs = step(features[:, 0])
    features[features > 3000] = np.nan
    rules = advice_on(run(rng, features, costs, costs.argmin(axis=1))).rules
    assert [(rule.algorithm, rule.when[0].or_missing) for rule in rules] == [
        ("a", False),
        ("b", True),
    ]


def test_a_retired_algorithm_is_not_recommended():
    sent = batch(1, list("ab") * 50, [1, 2] * 50)
    assert advice_on(sent).rules[0].algorithm == "a"
    assert advice_on(sent, Amend("a", active=False)).rules[0].algorithm == "b"


def test_a_trace_gives_the_exact_saving():
    hindsight = Hindsight({"a": 40.0, "b": 30.0}, 10.0)
    sent = msgspec.structs.replace(batch(1, list("ab"), [5, 10]), hindsight=hindsight)
    advice = advice_on(sent)
    saving = advice.saving
    assert (saving.exact, saving.algorithm, saving.fixed_cost) == (True, "b", 30)
    # The runs that were made suggest otherwise, but the record knows better.
    assert [(rule.algorithm, rule.cost) for rule in advice.rules] == [("b", pytest.approx(15))]


def test_runs_cut_short_by_a_time_slice_do_not_count_as_never_finishing():
    rng, features = random_features(600)
    needs = rng.uniform(1, 4, 600)
    limits = np.where(rng.random(600) < 0.9, 2.0, 100.0)
    outcomes = np.where(needs < limits, OK, TIMED_OUT)
    sent = runs(["a"] * 600, np.minimum(needs, limits), outcomes, features)
    # Each run that was cut short is followed by a rescue, so no episode is unsolved.
    rows = np.repeat(sent.rows, 1 + outcomes)
    cut, rescue = (np.flatnonzero(rows["outcome"])[start::2] for start in (0, 1))
    rows["flags"][cut], rows["flags"][rescue] = FIRST, LAST
    rows["algorithm"][rescue], rows["outcome"][rescue] = 1, OK
    rows["cost"][rescue] = rows["seconds"][rescue] = 50
    handed_over = msgspec.structs.replace(
        sent,
        algorithms=("a", "b"),
        packed_rows=rows.tobytes(),
        packed_features=np.repeat(sent.features, 1 + outcomes, axis=0).tobytes(),
    )
    task = TaskInfo("job", timeout=100.0, penalty=1000.0)
    advice = advice_on(Batch("one-stream", 1, 0.0, handed_over), Amend("b", False), task=task)
    assert advice.saving.low < 1.2 * needs.sum() < advice.saving.high


def test_there_is_no_advice_before_the_first_episode():
    assert advice_on() is None


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    episodes=st.sampled_from([1, 2, 5, 40, 300]),
    width=st.sampled_from([0, 1, 4]),
    costs=st.lists(st.sampled_from([0.0, -3.0, 1e-300, 1.0, 7.0, 1e30]), min_size=1, max_size=3),
    values=st.lists(st.sampled_from([0, 1, -5, 3e38, np.nan, np.inf]), min_size=1, max_size=3),
    failing=st.sampled_from([0, 0.3, 1]),
    timed=st.booleans(),
)
def test_odd_runs_still_get_rules_that_cover_every_instance(
    seed, episodes, width, costs, values, failing, timed
):
    rng = np.random.default_rng(seed)
    sent = batch(
        1,
        rng.choice(NAMES, episodes),
        rng.choice(costs, episodes),
        outcomes=np.where(rng.random(episodes) < failing, rng.integers(1, 3, episodes), OK),
        features=rng.choice(values, (episodes, width)) if width else None,
    )
    task = TaskInfo("job", timeout=10.0, penalty=100.0) if timed else "job"
    advice = advice_on(sent, task=task)
    if (sent.runs.rows["outcome"] != OK).all():
        assert (advice.rules, advice.saving) == ([], None)
        return
    assert sum(rule.share for rule in advice.rules) == pytest.approx(1)
    assert np.isfinite([rule.cost for rule in advice.rules]).all()
    assert advice.saving.low <= advice.saving.fixed_cost <= advice.saving.high
