"""The SAT example against each of its solvers alone, on the same 400 formulas.

    python benchmarks/sat.py

Yielory runs through `yielory up` with one island, from nothing. A solver alone runs in this
process, with no timeout to enforce, and is abandoned once it has lost to one that finished.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from yielory.islands.tasks.loader import TaskSource

EXAMPLE = str(Path(__file__).resolve().parents[1] / "examples" / "sat.py")
SEEDS = range(3)


def alone(solve, formulas, budget):
    """Seconds solving, and seconds in all, which includes making the formulas."""
    began, solving = time.perf_counter(), 0.0
    for formula in formulas:
        started = time.perf_counter()
        solve(formula)
        if (solving := solving + time.perf_counter() - started) > budget:
            break
    return solving, time.perf_counter() - began


def selected(seed):
    command = [sys.executable, "-m", "yielory.scripts.cli", "up", EXAMPLE, "--islands=1", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        done = subprocess.run(
            [*command, f"--seed={seed}"], cwd=folder, capture_output=True, check=True
        )
        return json.loads(done.stdout)["seconds"], time.perf_counter() - began


def main():
    task, best = TaskSource(EXAMPLE).load(), math.inf
    print("| | Solving | Start to finish |\n|---|---|---|")
    for name, solve in task.algorithms.items():
        solving, whole = alone(solve, task.instances, best)
        cells = f"over {best:.1f} s | " if solving > best else f"{solving:.1f} s | {whole:.1f} s"
        print(f"| Always {name} | {cells} |", flush=True)
        best = min(best, solving)
    cells = [
        f"{statistics.mean(times):.1f} s ({min(times):.1f} to {max(times):.1f})"
        for times in zip(*map(selected, SEEDS), strict=True)
    ]
    print(f"| Yielory, learning included; {len(SEEDS)} seeds | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
