"""How right the report's rules and estimate are, on traces where the truth is known.

python benchmarks/advice.py ASLIB_SCENARIO_FOLDER...

Each trace is replayed by `yielory up`. The report then sees only the runs that were made.
"""

import dataclasses
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from yielory.cia.advice import advise
from yielory.cia.snapshot import Snapshot
from yielory.cia.store import StoreReader
from yielory.islands.tasks.aslib import read_aslib

SEEDS = 3


def blind_advice(scenario, seed):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "yielory.scripts.cli", "up", scenario, "--islands=2"]
        subprocess.run(
            [*command, f"--seed={seed}", f"--out={folder}"], check=True, capture_output=True
        )
        with StoreReader(Path(folder)) as store:
            (task,) = store.tasks().values()
    snapshot = Snapshot.of(task, 0.0)
    summary = msgspec.structs.replace(snapshot.summary, baselines=None)
    return advise(dataclasses.replace(snapshot, summary=summary))


def cost_of_following(rules, trace):
    total = 0.0
    for rule in rules:
        applies = np.ones(len(trace.instances), bool)
        for condition in rule.when:
            values = trace.features[:, trace.feature_names.index(condition.feature)]
            if condition.below is not None:
                applies &= values < condition.below
            if condition.at_least is not None:
                applies &= ~(values < condition.at_least)
        total += trace.costs[applies, trace.algorithms.index(rule.algorithm)].sum()
    return total


def main():
    print(
        "| Trace | Cost of following the rules | Estimate of the best fixed algorithm "
        "| Range holds the truth |\n|---|---|---|---|"
    )
    for scenario in sys.argv[1:] or sys.exit(__doc__):
        trace = read_aslib(Path(scenario))
        truth = trace.costs.sum(axis=0).min()
        advices = [blind_advice(scenario, seed) for seed in range(SEEDS)]
        rules = np.mean([cost_of_following(advice.rules, trace) for advice in advices]) / truth
        estimates = [advice.saving.fixed_cost / truth for advice in advices]
        held = sum(advice.saving.low <= truth <= advice.saving.high for advice in advices)
        print(
            f"| {Path(scenario).name} | {rules:.2f} | {min(estimates):.2f} to {max(estimates):.2f} "
            f"| {held} of {SEEDS} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
