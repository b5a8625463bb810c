"""Lagoudakis and Littman's experiment: a learned mix of Heap Select and Deterministic Select."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from yielory.kernels import select
from yielory.kernels.learner import Learner
from yielory.kernels.plan import Plan, fixed_plan
from yielory.kernels.table import load_entries
from yielory.scripts.reproduce import selection_figures as figures
from yielory.scripts.reproduce.results import Cell, Claim, Estimate, Results, Table
from yielory.scripts.reproduce.selection_figures import (
    BEST_CUT,
    FULL,
    HEAP,
    HYBRID,
    MEDIANS,
    PAPER_CUT,
)
from yielory.scripts.reproduce.study import Study

Floats = NDArray[np.float64]

SIZE = 10_000
# Ranks are timed in stretches, which are narrow near the ends. Means weigh each by its width.
EDGES = np.r_[0:200:10, 200 : SIZE - 200 : 100, SIZE - 200 : SIZE + 1 : 10]
RANKS, WEIGHTS = (EDGES[:-1] + EDGES[1:]) // 2, np.diff(EDGES) / SIZE
PAPER_SHARES = (0.13, 0.07)  # of the ranks at the low and the high end, which go to Heap Select
EPISODES, REPEATS = 20_000, 15
FIRST_EPSILON, LAST_EPSILON = 0.5, 0.1


@dataclass(frozen=True)
class Trial:
    learner: Learner
    times: dict[str, Floats]  # microseconds at each of `RANKS`


def learn(rng: np.random.Generator, episodes: int) -> Learner:
    """From an empty table, on random arrays of the one size, at random ranks."""
    learner = Learner(("heap", "deterministic"), seed=int(rng.integers(1 << 32)))
    explorer = learner.explorer()
    for epsilon in np.linspace(FIRST_EPSILON, LAST_EPSILON, episodes):
        learner.explore(explorer, epsilon)
        select(rng.random(SIZE), int(rng.integers(SIZE)), algorithm=explorer)
        learner.learn(explorer)
    return learner


def measure(algorithms: dict[str, Plan], rng: np.random.Generator) -> dict[str, Floats]:
    """The median of a few runs at each rank, in shuffled order.

    Each has a new array: on a repeated one the processor would have learned the branches.
    """
    choices = list(algorithms.values())
    times = np.empty((len(choices), len(RANKS), REPEATS))
    cells = list(np.ndindex(times.shape))
    for cell in (cells[i] for i in rng.permutation(len(cells))):
        a, k, algorithm = rng.random(SIZE), int(RANKS[cell[1]]), choices[cell[0]]
        began = time.perf_counter()
        select(a, k, algorithm=algorithm)
        times[cell] = 1e6 * (time.perf_counter() - began)
    return dict(zip(algorithms, np.median(times, axis=2), strict=True))


def cut_off(heap: Floats, medians: Floats, shares: tuple[float, float]) -> Floats:
    """The times of the rule that gives a whole problem to Heap Select near either end."""
    position = RANKS / SIZE
    return np.where((position < shares[0]) | (1 - position < shares[1]), heap, medians)


def best_shares(heap: Floats, medians: Floats) -> tuple[float, float]:
    """Chosen in hindsight on the very times that judge it, which flatters the rule."""
    saved, half = (medians - heap) * WEIGHTS, len(RANKS) // 2
    low, high = (np.cumsum([0, *side[:half]]).argmax() for side in (saved, saved[::-1]))
    return int(EDGES[low]) / SIZE, int(EDGES[high]) / SIZE


def _trial(seed: int, episodes: int) -> Trial:
    rng = np.random.default_rng(seed)
    learner = learn(rng, episodes)
    # All as plans, since looking up a name takes a different time.
    plans = {MEDIANS: fixed_plan("deterministic"), HEAP: fixed_plan("heap"), HYBRID: learner.plan}
    return Trial(learner, measure({**plans, FULL: Learner(entries=load_entries()).plan}, rng))


def run(study: Study) -> Results:
    select(np.zeros(SIZE), 0, algorithm=fixed_plan("heap"))  # compiles, which must not be timed
    episodes = EPISODES // 2 if study.quick else EPISODES
    trials = [_trial(s, episodes) for s in study.progress(study.seeds(10, 4), "Learning")]
    timed = {name: np.array([trial.times[name] for trial in trials]) for name in trials[0].times}
    heap, medians = timed[HEAP], timed[MEDIANS]
    shares = best_shares(heap.mean(axis=0), medians.mean(axis=0))
    curves = {
        MEDIANS: medians,
        HEAP: heap,
        PAPER_CUT: cut_off(heap, medians, PAPER_SHARES),
        BEST_CUT: cut_off(heap, medians, shares),
        HYBRID: timed[HYBRID],
        FULL: timed[FULL],
    }
    means = {name: curve @ WEIGHTS for name, curve in curves.items()}
    rows: dict[str, dict[str, Cell]] = {
        name: {
            "mean µs": Estimate.of(mean),
            "time over the hybrid's": Estimate.of(mean / means[HYBRID]),
        }
        for name, mean in means.items()
    }
    crossings = 100 * np.array([best_shares(*pair) for pair in zip(heap, medians, strict=True)])
    ends: dict[str, dict[str, Cell]] = {
        end: {"paper": 100 * PAPER_SHARES[i], "here": Estimate.of(crossings[:, i])}
        for i, end in enumerate(("low", "high"))
    }
    return Results(
        tables={
            "times": Table(
                f"One rank of {SIZE:,} random values, over all ranks", "algorithm", rows
            ),
            "cut_offs": Table("Ranks at which Heap Select is the faster, %", "end", ends),
        },
        claims=[
            Claim.exceeds(f"The hybrid beats {name}", "µs saved", means[name], means[HYBRID])
            for name in (MEDIANS, HEAP, PAPER_CUT, BEST_CUT)
        ],
        figures={
            "selection-times": partial(figures.draw_times, RANKS, curves, shares),
            "selection-policy": partial(figures.draw_policy, [t.learner for t in trials], SIZE),
        },
    )
