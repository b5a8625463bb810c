"""What it costs to have Yielory run an algorithm: an external program, or an isolated function.

python benchmarks/running.py
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from yielory import Selector
from yielory.islands.tasks.programs.features import FileFeatures, Kinds

FEW, MANY = 200, 2200
ROUNDS = 3
YIELORY = [sys.executable, "-m", "yielory.scripts.cli"]


def seconds_of(step, times=1):
    began = time.perf_counter()
    for _ in range(times):
        step()
    return (time.perf_counter() - began) / times


def external(folder):
    """Per file, through the whole command. The difference of two sizes leaves out its start."""
    for count in (FEW, MANY):
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / str(count) / str(number)).write_text("x" * (number % 100))

    def run(count):
        command = [*YIELORY, "run", "--islands=1", "--json"]
        command += ["--algo=a=cat {}", "--algo=b=cat -u {}", "--timeout=60", str(count)]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
        assert json.loads(done.stdout)["episodes"] == count

    bare = [shutil.which("cat"), folder / str(FEW) / "50"]
    few, many, alone = [], [], []
    for _ in range(ROUNDS):
        few.append(seconds_of(lambda: run(FEW)))
        many.append(seconds_of(lambda: run(MANY)))
        alone.append(seconds_of(lambda: subprocess.run(bare, stdout=subprocess.DEVNULL), 500))
    return (min(many) - min(few)) / (MANY - FEW), min(alone)


def one_file(folder):
    """`yielory exec` with the experience of MANY files, and `cat` alone."""
    latest, file = max((folder / "runs").iterdir()), f"{MANY}/50"
    run = partial(subprocess.run, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    times = [
        [seconds_of(partial(run, command)) for _ in range(20)]
        for command in ([*YIELORY, "exec", latest, file], ["cat", file])
    ]
    return np.median(times, axis=1)


def default_features(folder):
    """Of a formula of 1 MB, by how it is compressed. Two copies take turns, so none is cached."""
    literals = np.random.default_rng(1).integers(-20_000, 20_000, (55_000, 3))
    text = "".join(f"{a} {b} {c} 0\n" for a, b, c in literals.tolist()).encode()
    read, seconds = FileFeatures(Kinds((), ()), folder).features, {}
    for tool in ("cat", "zstd", "gzip", "xz", "bzip2"):
        content = subprocess.run([tool], input=text, capture_output=True, check=True).stdout
        for name in "ab":
            (folder / name).write_bytes(content)
        seconds[tool] = min(seconds_of(lambda: [*map(read, "ab")], 10) for _ in range(ROUNDS)) / 2
    return seconds


def isolated(value, times):
    with (
        Selector({"a": len, "b": len}, timeout=60, features=lambda x: [len(x)]) as selector,
        ProcessPoolExecutor(1) as pool,
    ):
        steps = (lambda: selector(value), lambda: pool.submit(len, value).result())
        rounds = [[seconds_of(step, times) for step in steps] for _ in range(ROUNDS + 2)]
    return np.min(rounds, axis=0)


def main():
    small, large = isolated(list(range(10)), 2000), isolated(np.ones(10_000_000), 2)
    with tempfile.TemporaryDirectory() as folder:
        ours, alone = external(Path(folder))
        single, reading = one_file(Path(folder)), default_features(Path(folder))
    print("| One run of | Yielory | Compared with |\n|---|---|---|")
    print(
        f"| `cat` on a file, answer and result stored | {ours * 1e3:.2f} ms, of which "
        f"{(ours - alone) * 1e3:.2f} ms is overhead | `subprocess.run`: {alone * 1e3:.2f} ms |"
    )
    print(
        f"| `yielory exec` of `cat` | {single[0] * 1e3:.0f} ms | `cat`: {single[1] * 1e3:.1f} ms |"
    )
    for label, (ours, theirs), scale, unit in (
        ("a list of 10", small, 1e6, "µs"),
        ("an 80 MB array", large, 1e3, "ms"),
    ):
        print(
            f"| An isolated function on {label} | {ours * scale:.0f} {unit} | "
            f"`ProcessPoolExecutor`: {theirs * scale:.0f} {unit} |"
        )
    print(
        f"\n| A formula of 1 MB, written by | {' | '.join(reading)} |\n|---{'|---' * len(reading)}|"
    )
    print(f"| Default features | {' | '.join(f'{s * 1e3:.1f} ms' for s in reading.values())} |")


if __name__ == "__main__":
    main()
