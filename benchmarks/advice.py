"""How right the report's rules and estimate are, on traces where the truth is known.

python benchmarks/advice.py ASLIB_SCENARIO_FOLDER...

A selector works through each trace, and its CIA sees only the runs that were made.
"""

import sys
import tempfile
import threading
from pathlib import Path

import numpy as np

from yielory import Selector
from yielory.cia.estimates.advice import advise
from yielory.cia.serving.server import CIAServer
from yielory.cia.storage.store import StoreReader
from yielory.islands.tasks.traces.aslib import read_aslib

SEEDS = 3


def advice_without_hindsight(trace, seed):
    with tempfile.TemporaryDirectory() as folder:
        server = CIAServer("127.0.0.1:0", Path(folder), None)
        thread = threading.Thread(target=server.serve)
        thread.start()
        try:
            with Selector.for_task(trace.task(), cia=server.address, seed=seed) as selector:
                for row in np.random.default_rng(seed).permutation(len(trace.instances)).tolist():
                    selector.solve((row,))
        finally:
            server.stop()
            thread.join()
        with StoreReader(Path(folder)) as store:
            (task,) = store.tasks().values()
    advice = advise(task.snapshot(0.0))
    assert advice.episodes == len(trace.instances) and not advice.saving.exact
    return advice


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
        advices = [advice_without_hindsight(trace, seed) for seed in range(SEEDS)]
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
