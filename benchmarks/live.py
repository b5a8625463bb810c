"""`Selector(functions)` on live jobs, with no options and all of its overhead counted.

    python benchmarks/live.py [JOB ...] [--seeds 3] [--held-out]

The best fixed algorithm and the oracle's choices are picked on one timing of every call. They are
scored on another, side by side with the selector, so that luck does not count as gain.
"""

import os

# BLAS reads these when NumPy is first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import statistics
from itertools import permutations
from time import perf_counter
from typing import NamedTuple

import numpy as np
from support.live_jobs import HELD_OUT, JOBS, Job, check_agreement

from yielory import Selector

TURN = 100  # calls, so that all sides meet the same machine
ALLOWED_SHARE, ALLOWED_SECONDS = 0.03, 0.030
WORTHWHILE_GAIN = 0.15


class Totals(NamedTuple):
    """Seconds for a whole job."""

    best_name: str
    best: float
    oracle: float
    yielory: float


def time_every_call(job: Job) -> np.ndarray:
    """Seconds, as an array of [calls, algorithms]."""
    functions = list(job.functions.values())
    seconds = np.empty((len(job.calls), len(functions)))
    # In turns, not call by call: or all but the first would find the input in the cache.
    for turn, start in enumerate(range(0, len(job.calls), TURN)):
        for column in np.roll(range(len(functions)), turn):
            function = functions[column]
            for row, (args, kwargs) in enumerate(job.calls[start : start + TURN], start):
                started = perf_counter()
                function(*args, **kwargs)
                seconds[row, column] = perf_counter() - started
    return seconds


def side_by_side(job: Job, seconds: np.ndarray) -> Totals:
    """`seconds`, from `time_every_call`, only picks the algorithms. All sides are timed afresh."""
    functions, count = list(job.functions.values()), len(job.calls)
    best = int(seconds.sum(axis=0).argmin())
    started = perf_counter()
    selector = Selector(job.functions)
    totals = [0.0, 0.0, perf_counter() - started]
    oracle = [functions[column] for column in seconds.argmin(axis=1)]
    sides = [[functions[best]] * count, oracle, [selector] * count]
    orders = list(permutations(range(len(sides))))
    for turn, start in enumerate(range(0, count, TURN)):
        part = slice(start, start + TURN)
        for side in orders[turn % len(orders)]:
            work = list(zip(sides[side][part], job.calls[part], strict=True))
            started = perf_counter()
            for function, (args, kwargs) in work:
                function(*args, **kwargs)
            totals[side] += perf_counter() - started
    selector.close()
    return Totals(list(job.functions)[best], *totals)


def settled_overhead() -> float:
    """The seconds that a selector adds to a call on two small arrays, once it has learned."""
    a, b = np.ones(100), np.ones(100)

    def per_call(function, calls: int) -> float:
        started = perf_counter()
        for _ in range(calls):
            function(a, b)
        return (perf_counter() - started) / calls

    with Selector({"dot": np.dot, "multiply and sum": lambda a, b: (a * b).sum()}) as selector:
        per_call(selector, 20_000)
        return statistics.median(
            per_call(selector, 5000) - per_call(np.dot, 5000) for _ in range(9)
        )


def report(name: str, seeds: int) -> float | None:
    """Prints a row. Returns the share of the oracle's gain that was won, if that is worthwhile."""
    runs = []
    for seed in range(seeds):
        job = JOBS[name](seed)
        if seed == 0:
            check_agreement(job)
        runs.append(side_by_side(job, time_every_call(job)))
    best, oracle, ours = np.array([run[1:] for run in runs]).T
    within = ours <= (1 + ALLOWED_SHARE) * best + ALLOWED_SECONDS
    oracle_ratio, ratios = (oracle / best).mean(), ours / best
    gain = 1 - oracle_ratio
    won = (1 - ratios.mean()) / gain if gain >= WORTHWHILE_GAIN else None
    cells = (
        name + (" (held out)" if name in HELD_OUT else ""),
        f"{len(job.calls):,}",
        " or ".join(dict.fromkeys(run.best_name for run in runs)),
        f"{best.mean():.2f}",
        f"{oracle_ratio:.2f}",
        f"{ratios.mean():.2f} ({ratios.max():.2f})",
        "yes" if within.all() else f"no, {within.sum()} of {seeds} seeds are",
        "" if won is None else f"{won:.0%}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return won


def parse_arguments(manual: str) -> tuple[list[str], int]:
    """The jobs' names, and the number of seeds."""
    parser = argparse.ArgumentParser(description=manual.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--held-out", action="store_true", help="also run the held-out jobs")
    options = parser.parse_args()
    if unknown := [name for name in options.jobs if name not in JOBS]:
        parser.error(f"no job is called {unknown[0]}; choose from {', '.join(JOBS)}")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    names = options.jobs or [name for name in JOBS if name not in HELD_OUT]
    names = list(dict.fromkeys([*names, *(HELD_OUT if options.held_out else ())]))
    return names, options.seeds


def main() -> None:
    names, seeds = parse_arguments(__doc__)
    print(
        "| Job | Calls | Best fixed | Its seconds | Oracle / best | Yielory / best (worst seed) "
        "| Within 3% + 30 ms | Oracle's gain won |\n|---|---:|---|---:|---:|---:|---|---:|"
    )
    shares = [won for name in names if (won := report(name, seeds)) is not None]
    if shares:
        print(f"\nMean share won, where the oracle gains 15% or more: {np.mean(shares):.0%}.")
    print(f"\nA settled call on two small arrays adds {settled_overhead() * 1e6:.1f} µs.")


if __name__ == "__main__":
    main()
