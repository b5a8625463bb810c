"""Lagoudakis and Littman's experiment: learn to mix Heap Select and Deterministic Select."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter, thread_time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory import kernels
from yielory.kernels.learner import Learner
from yielory.kernels.plan import HEAP, STATES, bucket_start, fixed_plan
from yielory.scripts.reproduce import textbook
from yielory.scripts.reproduce.experiment import ExperimentSize
from yielory.scripts.reproduce.results import Cell, Claim, Results, ResultTable, SampleMean

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZE = 10_000
TRAINING_INPUTS = 6_000
REPEATS = 16
PUBLISHED_CUT_OFFS = (1_300, 700)  # Heap Select for so many ranks at each end: 13% and 7%
OUTLIER_FACTOR = 2.0  # a timing counts as no more than this many medians
PREEMPTED_SECONDS = 2e-4  # a run that spent this long off the processor is not learned from

# Ranks are drawn from bands, which narrow towards the ends, where times change fastest.
_LOWER_EDGES = np.r_[0, 2, 5, 10:100:10, 100:500:50, 500 : SIZE // 2 : 100]
EDGES = np.r_[_LOWER_EDGES, SIZE // 2, SIZE - _LOWER_EDGES[::-1]]
RANKS = np.arange(SIZE)

HEAP_ONLY, DETERMINISTIC_ONLY = "Heap Select", "Deterministic Select"
PUBLISHED, BEST = "the paper's cut-offs", "the best cut-offs here"
HYBRID, KERNEL = "the learned hybrid", "the full kernel"

Times = NDArray[np.float64]  # microseconds, by seed and rank
Select = Callable[[NDArray[np.float64], int], Any]


class TimingResults(NamedTuple):
    """The results for one implementation of the two algorithms."""

    title: str
    learners: Sequence[Learner]
    times: Mapping[str, Times]
    cut_offs: Mapping[str, tuple[int, int]]

    def claim(self, statement: str, baseline: str) -> Claim:
        slower, hybrid = self.times[baseline].mean(1), self.times[HYBRID].mean(1)
        return Claim.exceeds(statement, "µs saved", slower, hybrid)


def run(size: ExperimentSize) -> Results:
    scalar = _compare(size, "textbook", textbook.select)
    vectorised = _compare(size, "vectorised", kernels.select)
    baselines = (HEAP_ONLY, DETERMINISTIC_ONLY, PUBLISHED, BEST)
    return Results(
        {"times": _table(scalar), "vectorised": _table(vectorised)},
        [
            *(scalar.claim(f"The hybrid beats {baseline}", baseline) for baseline in baselines),
            vectorised.claim(f"Ours: vectorised, it still beats {BEST}", BEST),
        ],
        {
            "selection-times": partial(_draw_times, (scalar, vectorised)),
            "selection-policy": partial(_draw_policies, (scalar, vectorised)),
        },
    )


def _compare(size: ExperimentSize, title: str, select: Callable[..., Any]) -> TimingResults:
    learners, timings = [], []
    inputs = TRAINING_INPUTS // (2 if size.quick else 1)
    for seed in size.progress(size.seeds(full=12, quick=3), f"selection, {title}"):
        rng = np.random.default_rng(seed)
        learners.append(learner := Learner(("heap", "deterministic"), seed=seed))
        _train(learner, select, inputs, rng)
        plans = fixed_plan("heap"), fixed_plan("deterministic"), learner.plan
        candidates = [partial(select, algorithm=plan) for plan in plans]
        timings.append(_time([*candidates, kernels.select], rng))
    heap, deterministic, hybrid, kernel = np.stack(timings, axis=1)
    cut_offs = {PUBLISHED: PUBLISHED_CUT_OFFS, BEST: best_cut_offs(heap, deterministic)}
    times = {HEAP_ONLY: heap, DETERMINISTIC_ONLY: deterministic}
    times |= {name: np.where(uses_heap(*at), heap, deterministic) for name, at in cut_offs.items()}
    return TimingResults(title, learners, times | {HYBRID: hybrid, KERNEL: kernel}, cut_offs)


def uses_heap(first: int, last: int) -> NDArray[np.bool_]:
    """A cut-off rule: Heap Select for so many ranks at the low end and at the high end."""
    return (first > RANKS) | (SIZE - last <= RANKS)


def best_cut_offs(heap: Times, deterministic: Times) -> tuple[int, int]:
    """Chosen in hindsight on the timings that they are judged by, which favours them."""
    saved = (deterministic - heap).mean(0)
    first, last = (np.r_[0, end[: SIZE // 2].cumsum()].argmax() for end in (saved, saved[::-1]))
    return int(first), int(last)


def _rank_in(band: int, rng: np.random.Generator) -> int:
    return int(rng.integers(EDGES[band], EDGES[band + 1]))


def _train(
    learner: Learner, select: Callable[..., Any], inputs: int, rng: np.random.Generator
) -> None:
    explorer = learner.explorer()
    for epsilon in np.linspace(0.6, 0.1, inputs):
        learner.explore(explorer, epsilon)
        rank = _rank_in(int(rng.integers(len(EDGES) - 1)), rng)
        lost = perf_counter() - thread_time()
        select(rng.random(SIZE), rank, algorithm=explorer)
        lost = perf_counter() - thread_time() - lost
        learner.learn(explorer, weight=float(lost < PREEMPTED_SECONDS))


def _time(candidates: Sequence[Select], rng: np.random.Generator) -> NDArray[np.float64]:
    """Mean microseconds by candidate and rank. Interleaved, so that noise affects all alike."""
    seconds = np.empty((REPEATS, len(EDGES) - 1, len(candidates)))
    values = np.empty(SIZE)
    for repeat, band in np.ndindex(seconds.shape[:2]):
        rank = _rank_in(band, rng)
        for index in rng.permutation(len(candidates)).tolist():
            select = candidates[index]
            rng.random(out=values)  # on a reused array the processor learns the branches
            began = perf_counter()
            select(values, rank)
            seconds[repeat, band, index] = perf_counter() - began
    # Not medians: they would miss what the hybrid saves on a minority of inputs.
    means = np.minimum(seconds, OUTLIER_FACTOR * np.median(seconds, axis=0)).mean(0)
    return np.repeat(means.T * 1e6, np.diff(EDGES), axis=1)


def _table(result: TimingResults) -> ResultTable:
    hybrid = result.times[HYBRID].mean(1)
    shares = {
        name: ", ".join(f"{100 * ranks / SIZE:g}%" for ranks in ends)
        for name, ends in result.cut_offs.items()
    }
    rows: dict[str, dict[str, Cell]] = {
        name: {
            "heap for the first, last": shares.get(name),
            "µs": SampleMean.of(by_rank.mean(1)),
            "time / the hybrid's": SampleMean.of(by_rank.mean(1) / hybrid),
        }
        for name, by_rank in result.times.items()
    }
    title = f"The {result.title} algorithms on {SIZE:,} random float64, averaged over ranks"
    return ResultTable(f"{title}, {len(hybrid)} seeds", "algorithm", rows)


def _draw_times(results: Sequence[TimingResults], figure: "Figure") -> None:
    figure.set_size_inches(10, 4.2)
    styles = {PUBLISHED: (":", 1.8), BEST: ("--", 1.4), HYBRID: ("-", 1.8)}
    middles = (EDGES[:-1] + EDGES[1:]) // 2
    scalar, vectorised = figure.subplots(1, 2)
    for axes, result in zip((scalar, vectorised), results, strict=True):
        for name, by_rank in result.times.items():
            dashes, width = styles.get(name, ("-", 1.0))
            axes.plot(middles, by_rank.mean(0)[middles], dashes, linewidth=width, label=name)
        axes.set(title=f"The {result.title} algorithms", xlabel="rank", ylabel="µs")
    scalar.set(xlim=(0, SIZE), ylim=(0, None))
    # Here the curves cross too near the end to be seen on an even scale.
    ceiling = 1.6 * results[1].times[DETERMINISTIC_ONLY].mean()
    vectorised.set(xscale="log", xlim=(1, SIZE / 2), ylim=(0, ceiling), xlabel="rank, lower half")
    figure.legend(*scalar.get_legend_handles_labels(), loc="outside upper center", ncols=3)


def _draw_policies(results: Sequence[TimingResults], figure: "Figure") -> None:
    figure.set_size_inches(10, 4)
    edges = [bucket_start(bucket) for bucket in range(STATES[1] + 1)]
    for axes, result in zip(figure.subplots(1, 2, sharey=True), results, strict=True):
        shares = _heap_shares(result.learners).T
        mesh = axes.pcolormesh(edges, edges, shares, cmap="coolwarm", vmin=0, vmax=100)
        axes.set(xscale="log", yscale="log", xlim=(6, 1.25 * SIZE), ylim=(1, 0.7 * SIZE))
        axes.set(title=f"The {result.title} algorithms", xlabel="size of the subproblem")
    figure.axes[0].set_ylabel("1 + distance of the rank from the nearer end")
    figure.suptitle(
        "Heap Select (red) or Deterministic Select (blue); blank where never compared",
        fontsize="medium",
    )
    figure.colorbar(mesh, label="% of seeds that chose Heap Select")


def _heap_shares(learners: Sequence[Learner]) -> NDArray[np.float64]:
    """By size and distance, among the learners that have tried both actions there."""
    tried = np.zeros((len(learners), *STATES), int)
    for counts, learner in zip(tried, learners, strict=True):
        np.add.at(counts.reshape(-1), [state for state, *_ in learner.entries()], 1)
    compared = tried[:, 1] >= 2  # the plane of eight-byte elements
    heap = np.array([learner.plan.greedy[1] == HEAP for learner in learners])
    counts = compared.sum(0)
    return np.where(counts, 100 * (heap & compared).sum(0) / np.maximum(counts, 1), np.nan)
