"""The summary and the report say only what the runs show. Real selectors make those runs."""

import importlib
import io
from pathlib import Path

import numpy as np
import pytest
from batches import batch, hello, runs
from msgspec.structs import replace
from rich.console import Console

from yielory import LocalCIA, Selector
from yielory.cia.estimates.advice import advise
from yielory.cia.state.state import CIAState
from yielory.protocol.messages import Batch, Hindsight, StatusQuery
from yielory.protocol.runs import COMPARED, DISCARDED, FAILED, FIRST, LAST, OK, condition_name
from yielory.scripts.views.summary import print_summary


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("advice")


def told(sent):
    state = CIAState("store")
    for request in (hello(), sent):
        state.handle(request, 0.0)
    summary = state.handle(StatusQuery(), 0.0).reply.tasks[0]
    return summary, advise(state.tasks["job"].snapshot(0.0))


def printed(summary):
    console = Console(file=io.StringIO(), width=200)
    print_summary(console, summary)
    return console.file.getvalue()


def assert_one_story(summary, advice):
    assert advice.saving == summary.saving and summary.saving.algorithm == summary.best
    cheapest = min(a.expected_cost for a in summary.algorithms.values() if a.runs)
    assert summary.saving.fixed_cost == pytest.approx(cheapest * summary.episodes)
    assert len(advice.rules) > 1 or advice.rules[0].algorithm == summary.best
    assert all(rule.cost <= rule.runner_up_cost for rule in advice.rules)


def test_the_targets_are_met_on_the_synthetic_tasks(benchmark):
    scores = []
    for name in benchmark.TASKS:
        trace, summary, advice = benchmark.synthetic(name, seed=7, most_episodes=600)
        assert_one_story(summary, advice)
        scores.append(benchmark.score(trace, summary, advice))
    assert np.concatenate([score.holds for score in scores]).mean() >= 0.85
    assert np.concatenate([score.narrow for score in scores]).mean() >= 0.5
    assert not any(score.is_wrong for score in scores)
    assert not all(score.undecided for score in scores)
    assert max(score.rules for score in scores) <= 1.05
    assert sum(score.unproven for score in scores) <= 2


def test_a_few_noisy_runs_of_many_algorithms_prove_no_rule():
    costs = np.random.default_rng(0).lognormal(0, 0.5, 90)
    assert told(batch(1, [f"a{n % 30}" for n in range(90)], costs))[1].is_unproven


def test_a_good_total_does_not_win_a_rule_where_the_algorithm_never_ran():
    n = np.random.default_rng(0).uniform(0, 1, 600)
    chosen = np.where(np.arange(600) < 5, "b", "a")
    sent = batch(1, chosen, np.where(chosen == "a", 1 + 8 * n, 50), features=n)
    _, advice = told(replace(sent, hindsight=Hindsight({"a": 3000.0, "b": 3100.0}, 2900.0)))
    assert [rule.algorithm for rule in advice.rules] == ["a"]


def test_slow_runs_count_where_the_algorithm_did_not_run_too():
    random = np.random.default_rng(0)
    chosen = random.choice(["a", "b"], 2000, p=[0.3, 0.7])
    costs = np.where(chosen == "b", 1.7, np.where(random.random(2000) < 0.04, 30, 1))
    assert told(batch(1, chosen, costs))[0].best == "b"


def test_a_line_that_ran_only_where_it_is_low_is_not_the_best(benchmark):
    trace, summary, _ = benchmark.synthetic("line_and_constant", seed=2)
    line = summary.algorithms["a0"]
    assert summary.best == "a1"
    assert line.expected_low < trace.costs[:, 0].mean() < line.expected_high


def test_thirty_specialists_are_priced_outside_their_regions(benchmark):
    trace, summary, advice = benchmark.synthetic("thirty_valleys", seed=2)
    assert sum(benchmark.score(trace, summary, advice).holds) >= 26
    assert summary.algorithms["a29"].expected_cost < trace.costs.max()


def test_a_solver_that_was_always_cut_short_is_in_no_rule(benchmark):
    rng = np.random.default_rng(0)
    hardness = 10 ** rng.uniform(-2, 2.5, 300)
    costs = [hardness * rng.lognormal(0, 1, 300) for _ in range(3)] + [1e4]
    table = importlib.import_module("support.advice_tasks").table
    trace = table({"size": hardness * rng.lognormal(0, 1, 300)}, costs, unit="s", cutoff=100.0)
    summary, advice = benchmark.play(trace, seed=0)
    assert summary.algorithms["a3"].timeouts and not summary.algorithms["a3"].solved
    assert not summary.algorithms["a3"].known and summary.algorithms["a3"].expected_high == 1000
    for rule in advice.rules:
        truth = trace.costs[benchmark.covered_by(rule, trace), int(rule.algorithm[1])].mean()
        assert rule.algorithm != "a3" and rule.high > truth / 2


def test_the_extension_decides():
    costs, cia = {"one": {"txt": 1, "dat": 9}, "two": {"txt": 8, "dat": 2}}, LocalCIA()
    with Selector(
        {name: own.get for name, own in costs.items()},
        features=lambda extension: {"extension": extension},
        cost=lambda run: run.value,
        compare=True,
        cia=cia,
    ) as selector:
        for extension in ["dat"] * 60 + ["txt"] * 60:
            selector(extension)
    summary = cia.status()
    advice = advise(cia._state.tasks[summary.task].snapshot(0.0))
    assert {rule.algorithm: round(rule.cost) for rule in advice.rules} == {"one": 1, "two": 2}
    assert all(rule.when[0].is_category for rule in advice.rules) and summary.undecided


def test_a_run_that_was_not_compared_is_not_taken_for_the_best_answer():
    sent = runs(list("ab") * 6 + ["b"] * 50, [1, 8] * 6 + [8] * 50, credit=[100, 12.5] * 31)
    rows = sent.rows.copy()
    rows["flags"][:12] = [FIRST | COMPARED, LAST | COMPARED | DISCARDED] * 6
    summary, _ = told(Batch("one-stream", 1, 0.0, replace(sent, packed_rows=rows.tobytes())))
    assert summary.algorithms["a"].expected_cost == pytest.approx(1, rel=0.3)


def test_if_nothing_was_solved_nothing_is_recommended():
    summary, advice = told(batch(1, list("ab") * 20, [0.01] * 40, outcomes=FAILED))
    assert (summary.best, summary.saving, advice.rules) == (None, None, [])
    assert "Nothing was solved" in printed(summary)


def test_failures_are_charged_alike_on_both_sides():
    outcomes = np.where(np.arange(200) % 4, OK, FAILED)
    saving = told(batch(1, ["a"] * 200, np.ones(200), outcomes=outcomes))[0].saving
    assert saving.cost == pytest.approx(saving.fixed_cost) == 150 + 50 * saving.unsolved_cost


def test_an_algorithm_that_never_met_the_large_instances_gets_only_a_bound():
    sizes = np.geomspace(1, 1e8, 400)
    chosen = np.where(np.arange(400) < 6, "b", "a")
    summary, _ = told(batch(1, chosen, np.where(chosen == "a", sizes, 2), features=sizes))
    assert summary.algorithms["a"].known and not summary.algorithms["b"].known
    assert summary.undecided and "at least" in printed(summary)


def test_equal_leaders_are_undecided_and_a_clear_one_is_not():
    noise = np.random.default_rng(0).lognormal(0, 0.3, 300)
    tie, _ = told(batch(1, list("abc") * 100, np.tile([1, 1, 3], 100) * noise))
    assert {tie.best, *tie.rivals} == {"a", "b"} and "undecided" in printed(tie)
    clear, _ = told(batch(1, list("abc") * 100, np.tile([1, 2, 3], 100) * noise))
    assert not clear.undecided and "the best is a." in printed(clear)


def test_a_run_that_cost_more_than_a_fixed_choice_says_why():
    summary, _ = told(batch(1, ["a"] * 90 + ["b"] * 10, [1] * 90 + [21] * 10))
    assert "more than always using a. It lost most on trials and poor choices of b" in printed(
        summary
    )
    assert summary.saving.excesses[0].cost == pytest.approx(200, rel=0.05)


def test_one_episode_is_too_soon_to_tell():
    assert "too soon to tell" in printed(told(batch(1, ["a"], [1]))[0])


def test_slow_runs_too_rare_to_be_sampled_still_count():
    costs = np.tile([1.0, 2.0], 50_000)
    costs[[40_000, 70_000]] = 1e5
    assert told(batch(1, list("ab") * 50_000, costs))[0].best == "b"


def test_an_algorithm_is_recommended_only_where_it_applies():
    applies = np.arange(300) % 3 > 0
    chosen = np.where(applies & (np.arange(300) > 30), "a", "b")
    sent = batch(1, chosen, np.where(chosen == "a", 1, 5), features=applies)
    sent = replace(sent, runs=replace(sent.runs, feature_names=(condition_name("a"),)))
    summary, advice = told(sent)
    assert (summary.best, summary.undecided) == ("b", False)
    assert not summary.algorithms["a"].always_applies
    rules = [(rule.when[0].at_least, rule.algorithm, rule.runner_up) for rule in advice.rules]
    assert rules == [(None, "b", None), (1, "a", "b")]
