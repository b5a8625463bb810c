"""The built-in task, and the paper's experiment."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from yielory.islands.run import Run
from yielory.islands.tasks import selection
from yielory.kernels import plan
from yielory.scripts.reproduce import selection as experiment


def test_an_archipelago_solves_every_query_through_its_service(commands):
    arguments = ["--islands", 2, "--episodes", 40, "--seed", 1, "--no-dashboard", "--out", "run"]
    state = commands.folder / "state"
    summary = commands.json("up", "selection", *arguments, env={"YIELORY_TABLE": str(state / "t")})
    assert summary["episodes"] == 80
    assert set(summary["algorithms"]) == set(selection.ALGORITHMS)
    assert (state / "service-t").exists()  # written by a service that has learned from queries


def test_without_a_service_it_runs_locally_and_says_so(commands):
    audit = commands.run("audit", "selection", "--instances", 10)
    assert "kernels run locally" in audit.stderr
    assert all(name in audit.stdout for name in selection.ALGORITHMS)


def test_queries_drift_and_only_the_right_value_passes():
    task, rng = selection.build(), np.random.default_rng(0)
    kinds = [task.group(query) for query in itertools.islice(task.instances(rng), 200)]
    assert 3 <= len(list(itertools.groupby(kinds))) <= 7
    for kind in selection.KINDS:
        query = selection.make_query(kind, rng)
        right = np.sort(query.values)[query.rank]
        for value in (right, np.nextafter(right, np.inf), query.values.max()):
            run = Run("heap", (query,), selection.Found(value, 0.0), 0.0)
            assert task.verify(run) == (value == right)


def test_the_best_cut_off_lies_where_the_curves_cross():
    ranks, flat = experiment.RANKS, np.ones(len(experiment.RANKS))
    heap = np.minimum(ranks / 2_000, (experiment.SIZE - ranks) / 150)
    shares = experiment.best_shares(heap, flat)
    assert shares == (0.2, 0.015)
    assert (experiment.cut_off(heap, flat, shares) == np.minimum(heap, flat)).all()


def test_the_hybrid_is_made_of_the_papers_two_actions():
    learner = experiment.learn(np.random.default_rng(0), 300)
    assert set(np.unique(learner.plan.greedy)) <= {plan.HEAP, plan.DETERMINISTIC}
    assert {plan.HEAP, plan.DETERMINISTIC} <= {action for _, action, *_ in learner.entries()}


def test_the_experiment_prints_its_tables_and_draws_its_figures(commands):
    image = pytest.importorskip("matplotlib.image")
    record = commands.json("reproduce", "selection", "--quick", "--seeds", 2, "--out", "out")
    assert len(record["tables"]["times"]) == 6
    assert len(record["tables"]["claims"]) == 4
    paths = [commands.folder / path for path in record["figures"]]
    assert [Path(path).stem for path in paths] == ["selection-times", "selection-policy"]
    for path in paths:
        assert (image.imread(path)[..., :3] < 0.9).any(axis=-1).mean() > 0.03
