"""What `yielory export`'s rules cost beside the frozen selector, on live jobs.

    python benchmarks/export.py [JOB ...] [--seeds 3] [--held-out]

A selector learns on one seed's calls, and its state is exported. The module and the restored state
then choose for another seed's calls. Both are charged from one timing of each algorithm that either
chose, so that only their disagreements count.
"""

import os

# BLAS reads these when NumPy is first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import runpy
import subprocess
import sys
import tempfile
from functools import wraps
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from live import TURN, parse_arguments
from support.live_jobs import HELD_OUT, JOBS, Job

from yielory import Selector

CALLS = 2000  # that are chosen for
NEW_SEEDS = 100


class Result(NamedTuple):
    rules: int
    agreement: float
    ratio: float
    choose_seconds: float
    repr_seconds: float
    export_seconds: float


def frozen_choices(job: Job, state: Path) -> list[str]:
    """What a selector that no longer learns would choose."""
    stubs = {name: wraps(f)(stub(name)) for name, f in job.functions.items()}
    with Selector(stubs, state=state, learn=False) as selector:
        return [selector(*args, **kwargs) for args, kwargs in job.calls]


def stub(name: str):
    return lambda *args, **kwargs: name


def charge(job: Job, *sides: list[str]) -> list[float]:
    """Each side's seconds."""
    seconds, names = {}, list(job.functions)
    for turn, start in enumerate(range(0, len(job.calls), TURN)):
        for name in np.roll(names, turn).tolist():
            for row, (args, kwargs) in enumerate(job.calls[start : start + TURN], start):
                if any(side[row] == name for side in sides):
                    started = perf_counter()
                    job.functions[name](*args, **kwargs)
                    seconds[row, name] = perf_counter() - started
    return [sum(seconds[cell] for cell in enumerate(side)) for side in sides]


def measure(name: str, seed: int, folder: Path) -> Result:
    job, state, module = JOBS[name](seed), folder / "state", folder / "rules.py"
    with Selector(job.functions, state=state) as selector:
        for args, kwargs in job.calls:
            selector(*args, **kwargs)
        started = perf_counter()
        repr(selector)
        repr_seconds = perf_counter() - started
    started = perf_counter()
    command = [sys.executable, "-m", "yielory.scripts.cli", "export", state]
    module.write_bytes(source := subprocess.check_output(command))
    export_seconds = perf_counter() - started
    choose = runpy.run_path(str(module))["choose"]

    job = JOBS[name](NEW_SEEDS + seed)
    job = job._replace(calls=job.calls[:CALLS])
    started = perf_counter()
    exported = [choose(*args, **kwargs) for args, kwargs in job.calls]
    choose_seconds = (perf_counter() - started) / len(job.calls)
    frozen = frozen_choices(job, state)
    ours, theirs = charge(job, exported, frozen)
    rules = sum(source.count(f'return "{algorithm}"'.encode()) for algorithm in job.functions)
    agreement = float(np.mean(np.array(exported) == frozen))
    return Result(rules, agreement, ours / theirs, choose_seconds, repr_seconds, export_seconds)


def main() -> None:
    names, seeds = parse_arguments(__doc__)
    print(
        "| Job | Rules | Same choice | Export / frozen (worst seed) | `choose` | `repr` "
        "| `export` |\n|---|---:|---:|---:|---:|---:|---:|"
    )
    for name in names:
        results = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure(name, seed, Path(folder)))
        mean = Result(*np.mean(results, axis=0))
        cells = (
            name + (" (held out)" if name in HELD_OUT else ""),
            f"{mean.rules:.0f}",
            f"{mean.agreement:.1%}",
            f"{mean.ratio:.3f} ({max(result.ratio for result in results):.3f})",
            f"{mean.choose_seconds * 1e6:.1f} µs",
            f"{mean.repr_seconds * 1e3:.0f} ms",
            f"{mean.export_seconds:.1f} s",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
