"""Choosing a convolution method, live and from a recorded trace.

    python benchmarks/convolution.py [TRACE.csv]

Live, everything is counted: features, decisions and learning from nothing. The trace has columns
n and m, and one of seconds for each method.
"""

import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from scipy import signal

from yielory import Selector
from yielory.islands.tasks.traces.csv_trace import read_csv

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "convolution.py"))
SEEDS = 5
TURN = 100  # calls, so that both sides meet the same machine


def live(calls: int, seed: int) -> tuple[float, float]:
    work = EXAMPLE["signals_and_filters"](calls, seed)
    sides, seconds = (EXAMPLE["learning_convolve"](), signal.convolve), [0.0, 0.0]
    for start in range(0, calls, TURN):
        for side, convolve in enumerate(sides):
            started = time.perf_counter()
            for a, b in work[start : start + TURN]:
                convolve(a, b)
            seconds[side] += time.perf_counter() - started
    return seconds[0], seconds[1]


def replay(path: str) -> None:
    trace = read_csv(path, ["n", "m"])
    oracle, ratios = trace.costs.min(axis=1).sum(), []
    for seed in range(4 * SEEDS):
        selector, total = Selector(list(trace.algorithms), seed=seed), 0.0
        for row in np.random.default_rng(seed).permutation(len(trace.costs)):
            choice = selector.ask(trace.features[row])
            total += (cost := trace.costs[row, trace.algorithms.index(choice.algorithm)])
            selector.tell(choice, cost)
        ratios.append(total / oracle)
    print("\n| Replayed in 20 orders | Cost / oracle's |\n|---|---:|")
    print(f"| Yielory: mean (median) | {np.mean(ratios):.3f} ({np.median(ratios):.3f}) |")
    print(f"| The best single method | {trace.costs.sum(axis=0).min() / oracle:.3f} |")


def main() -> None:
    print("| Live calls | Yielory, s | `scipy.signal.convolve`, s | Speed-up |")
    print("|---:|---:|---:|---:|")
    for calls in (3000, 15_000):
        runs = [live(calls, seed) for seed in range(SEEDS if calls < 10_000 else 3)]
        ours, theirs = (statistics.mean(side) for side in zip(*runs, strict=True))
        print(f"| {calls:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}x |")
    if sys.argv[1:]:
        replay(sys.argv[1])


if __name__ == "__main__":
    main()
