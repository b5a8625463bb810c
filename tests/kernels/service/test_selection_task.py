"""The built-in task `selection`."""

import itertools

import numpy as np

from yielory.islands.execution.run import Run
from yielory.islands.tasks import selection


def test_an_archipelago_solves_every_query(commands):
    arguments = ["--islands", 2, "--episodes", 40, "--no-dashboard", "--out", "run"]
    summary = commands.json("up", "selection", *arguments)  # exit status 0: none is unsolved
    assert summary["episodes"] == 80
    assert set(summary["algorithms"]) == set(selection.ALGORITHMS)
    assert not any("locally" in log.read_text() for log in commands.folder.glob("run/logs/*"))


def test_an_islands_queries_go_to_the_service_that_it_is_given(commands, service, client):
    cia = commands.cia("--no-dashboard").address
    commands.run(
        "island", "selection", "--cia", cia, "--kernels", service.address, "--episodes", 20
    )
    assert client.usage().queries >= 20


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
            run = Run("heap", (query,), selection.TimedValue(value, 0.0), 0.0)
            assert task.verify(run) == (value == right)
