"""Made-up tasks for `advice.py`, as tables of every algorithm's cost on every instance."""

import numpy as np

from yielory.islands.tasks.traces.trace import Trace
from yielory.protocol.runs import FAILED, OK

TASKS = {}


def task(episodes, islands=1):
    def register(make):
        TASKS[make.__name__] = (make, episodes, islands)

    return register


def table(features, costs, noise=1.0, fails=False, unit="cost", cutoff=None):
    values = np.column_stack(np.broadcast_arrays(*costs)).astype(float) * noise
    outcomes = np.where(np.broadcast_to(fails, values.shape), FAILED, OK).astype(np.uint8)
    return Trace(
        [str(row) for row in range(len(values))],
        [f"a{column}" for column in range(len(costs))],
        values[:, :, None],
        outcomes[:, :, None],
        list(features),
        np.array(list(features.values()), float).reshape(len(features), len(values)).T,
        cutoff,
        unit,
    )


@task(10_000)
def line_and_constant(rng, count):
    n = rng.integers(1, 1000, count)
    return table({"n": n}, [2 + 0.04 * n, 19])


@task(4000, islands=2)
def thirty_valleys(rng, count):
    n = rng.integers(1, 1000, count)
    return table({"n": n}, [5 + abs(n - 33 * i) / 20 for i in range(30)])


@task(3000)
def sorting(rng, count):
    n = 10 ** rng.uniform(0.5, 4, count)
    costs = [n * n / 4, 6 * n * np.log2(n) + 20, 30 * n + 4000]
    return table({"n": n}, costs, rng.lognormal(0, 0.15, (count, 3)))


@task(3000, islands=3)
def two_sizes(rng, count):
    n, k = 10 ** rng.uniform(1, 4, count), 10 ** rng.uniform(0, 3, count)
    costs = [n * k + 100, 8 * (n + k) * np.log2(n + k) + 3000, 12 * n * np.log2(k + 1) + 9000]
    return table({"n": n, "k": k}, costs, rng.lognormal(0, 0.1, (count, 3)))


@task(2000)
def cliff(rng, count):
    n = rng.uniform(1, 1000, count)
    return table({"n": n}, [np.where(n < 700, 4, 60), 12 + n / 200, 3 + n / 25])


@task(1500, islands=2)
def categories(rng, count):
    kind, costs = rng.integers(5, size=count), rng.uniform(1, 10, (5, 6))
    features = {f"kind={k}": kind == k for k in range(5)}
    return table(features, list(costs[kind].T), rng.lognormal(0, 0.2, (count, 6)))


@task(2000)
def irrelevant_features(rng, count):
    x = rng.random((20, count))
    costs = [1 + 8 * x[0], 9 - 7 * x[0], 3 + 4 * x[1], 7]
    return table({f"x{i}": v for i, v in enumerate(x)}, costs, rng.lognormal(0, 0.2, (count, 4)))


@task(1000)
def near_tie(rng, count):
    costs = [np.full(count, cost) for cost in (10, 10.3, 11.5, 15)]
    return table({}, costs, rng.lognormal(0, 0.5, (count, 4)))


@task(3000)
def rare_slow_runs(rng, count):
    n = rng.uniform(1, 100, count)
    costs = [n * np.where(rng.random(count) < 0.03, 30, 1), 1.4 * n + 5, 90]
    return table({"n": n}, costs, rng.lognormal(0, 0.1, (count, 3)))


@task(2000)
def negative_scores(rng, count):
    x = rng.random(count)
    scores = [0.9 - 0.4 * x, 0.6 + 0.3 * x, 0.8 - (x - 0.5) ** 2]
    return table({"x": x}, [rng.normal(0, 0.03, count) - score for score in scores])


@task(2000)
def waves(rng, count):
    x, y = rng.random((2, count))
    costs = [10 + 6 * np.sin(7 * x + 2 * i) + 3 * np.cos(4 * y + i) + i / 2 for i in range(5)]
    return table({"x": x, "y": y}, costs)


@task(1000)
def timeouts(rng, count):
    n = rng.uniform(10, 100, count)
    costs = [0.01 * 1.12**n, 0.02 * n**1.7, 20 + n / 5]
    noise = rng.lognormal(0, 0.4, (count, 3)) * rng.lognormal(0, 0.4, (count, 1))
    return table({"n": n}, costs, noise, unit="s", cutoff=100.0)


@task(1000, islands=2)
def failing_specialist(rng, count):
    n, flag = rng.uniform(1, 10, count), rng.random(count) < 0.3
    fails = np.column_stack([~flag, np.zeros((count, 2), bool)])
    noise = rng.lognormal(0, 0.2, (count, 3))
    return table({"n": n, "flag": flag}, [n / 5, n, 7], noise, fails, "s", 60.0)


@task(150)
def short_run(rng, count):
    n = 10 ** rng.uniform(1, 3, count)
    costs = [n**1.5, 8 * n + 100, 3 * n + 1500, 20 * n]
    return table({"n": n}, costs, rng.lognormal(0, 0.3, (count, 4)))
