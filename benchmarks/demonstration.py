"""`yielory up` with no task, on ten seeds: how long it takes, and how it ends.

    python benchmarks/demonstration.py [SEEDS]

Wall time is that of the whole command. Cost is the time in algorithms, and the best fixed
algorithm's is the one that the closing summary reports.
"""

import json
import subprocess
import sys
import tempfile
import time

COMMAND = (sys.executable, "-c", "from yielory.scripts.cli import main; main()", "up", "--json")


def demonstrate(seed: int) -> tuple[float, dict]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        done = subprocess.run(
            [*COMMAND, "--seed", str(seed)], cwd=folder, capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    return seconds, json.loads(done.stdout)


def main() -> None:
    print("| Seed | Wall time, s | Episodes | Best fixed | Cost / best fixed |")
    print("|---:|---:|---:|---|---:|")
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10):
        seconds, summary = demonstrate(seed)
        totals = summary["fixed_costs"]["totals"]
        best = min(totals, key=totals.get)
        ratio = summary["cost"] / totals[best]
        row = f"| {seed} | {seconds:.1f} | {summary['episodes']:,} | {best} | {ratio:.2f} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
