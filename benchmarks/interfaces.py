"""Wall time of each command and public function on a tiny input, a usual one and ten times that.

python benchmarks/interfaces.py
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import yielory
from yielory.islands.tasks.loader import TaskSource

YIELORY = str(Path(sys.executable).with_name("yielory"))
FIRST_CALL = "from yielory import Selector; Selector({'a': abs, 'b': float})(1)"
FIXED_SET = """from yielory import Task
task = Task({{"a": abs, "b": float}}, range({count}), features=lambda x: [x])
"""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process(*words: object) -> float:
    return seconds(partial(subprocess.run, list(map(str, words)), check=True, capture_output=True))


command = partial(process, YIELORY)


def trace(rows: int) -> str:
    path, rng = Path(f"trace-{rows}.csv"), np.random.default_rng(rows)
    if not path.exists():
        n, m = 10 ** rng.uniform(1, 5, (2, rows))
        costs = np.column_stack([n * m / 1e3, 20 * (n + m), 300 * n + m]) / 1e6
        table = np.column_stack([n, m, costs * rng.lognormal(0, 0.1, costs.shape)])
        np.savetxt(path, table, "%.5g", ",", header="n,m,a,b,c", comments="")
    return path.name


def fixed_set(count: int) -> float:
    Path(f"set{count}.py").write_text(FIXED_SET.format(count=count))
    return command("up", f"set{count}.py", "--out", f"set-{count}")


def decisions(algorithms: int, features: int) -> float:
    rng = np.random.default_rng(0)
    slopes = dict(zip(map(str, range(algorithms)), rng.normal(size=algorithms), strict=True))
    selector = yielory.Selector(list(slopes))

    def work() -> None:
        for values in rng.random((1000, features)):
            choice = selector.ask(values)
            selector.tell(choice, float(np.exp(slopes[choice.algorithm] * (values[0] - 0.3))))

    return seconds(work)


def rows() -> Iterator[tuple[str, tuple[int, ...], Callable[[int], float]]]:
    episodes, instances, lines = (10, 2000, 20_000), (10, 10_000, 100_000), (10, 1000, 10_000)
    yield (
        "`up sorting`, episodes on each of 4 islands",
        episodes,
        lambda n: command("up", "sorting", "--episodes", n, "--out", f"sorting-{n}"),
    )
    yield "`report` on that", episodes, lambda n: command("report", f"sorting-{n}")
    yield (
        "`report --csv` on that",
        episodes,
        lambda n: command("report", f"sorting-{n}", "--csv", "episodes.csv"),
    )
    yield "`watch` replaying that", episodes, lambda n: command("watch", f"sorting-{n}")
    yield (
        "`yielory.load` of that",
        episodes,
        lambda n: seconds(lambda: yielory.load(f"sorting-{n}")),
    )
    yield "`up` on a fixed set of trivial instances", instances, fixed_set
    yield "The same again, with nothing left to do", instances, fixed_set
    yield (
        "Loading a CSV trace, rows",
        instances,
        lambda n: seconds(TaskSource(trace(n), ("n", "m")).load),
    )
    yield "`up` on a CSV trace, rows", lines, lambda n: command("up", trace(n), "--features", "n,m")
    yield "`audit` of that", lines, lambda n: command("audit", trace(n), "--features", "n,m")
    yield "First 1,000 decisions, features", (1, 100, 1000), partial(decisions, 4)
    yield "First 1,000 decisions, algorithms", (2, 20, 200), lambda n: decisions(n, 4)


def main() -> None:
    print("| What | Tiny | Usual | Ten times that |\n|---|---|---|---|")
    starts = {
        "`yielory --help`": (YIELORY, "--help"),
        "Start Python, import, and make a first `Selector` call": (
            sys.executable,
            "-c",
            FIRST_CALL,
        ),
    }
    for label, words in starts.items():
        print(f"| {label} | {min(process(*words) for _ in range(5)):.3f} s | | |")
    for label, sizes, measure in rows():
        cells = " | ".join(f"{size:,}: {measure(size):.2g} s" for size in sizes)
        print(f"| {label} | {cells} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        os.chdir(folder)
        main()
