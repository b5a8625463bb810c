"""How soon `yielory run` starts on many files, and its memory as it goes. Takes a few minutes.

python benchmarks/many_files.py [COUNT]
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "yielory.scripts.cli", "run", "--islands=2", "--out=out", "--json"]
COMMAND += ["--algo=a=cat {}", "--algo=b=cat -u {}", "--timeout=60", "in"]


def memory(launcher):
    """Megabytes of all its processes, with shared pages counted once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [psutil.Process(launcher.pid), *psutil.Process(launcher.pid).children()]:
            total += process.memory_full_info().pss
    return total / 1e6


def measure(folder, count):
    for number in range(count):
        (part := folder / "in" / str(number % 10)).mkdir(parents=True, exist_ok=True)
        (part / f"instance-{number}.txt").write_text("x" * (number % 100))
    options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    began, samples = time.monotonic(), []
    with subprocess.Popen(COMMAND, **options) as launcher:
        while launcher.poll() is None and not (folder / "out" / "answers").exists():
            time.sleep(0.01)
        first = time.monotonic() - began
        while launcher.poll() is None:
            samples.append(memory(launcher))
            time.sleep(0.25)
        assert json.load(launcher.stdout)["episodes"] == count
    whole, began = time.monotonic() - began, time.monotonic()
    subprocess.run(COMMAND, check=True, **options)
    resumed = time.monotonic() - began
    early, late = max(samples[: len(samples) // 5 + 1]), max(samples)
    return (
        f"| {count:,} | {first:.1f} s | {whole:.0f} s | {early:.0f} MB | {late:.0f} MB "
        f"| {resumed:.1f} s |"
    )


def main(most=100_000):
    print("| Files | First answer | All | Memory, first fifth | Memory, peak | Resume when done |")
    print("|---|---|---|---|---|---|")
    for count in (most // 20, most):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Path(folder), count), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
