"""How right the ranges, the named best and the rules are, on tasks where the truth is known.

python benchmarks/advice.py [--seeds N] [--first-seed N] [--held-out | --hindsight] [ASLIB_FOLDER]

Selectors work through each table of costs, and their CIA sees only the runs that they made.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support.advice_tasks import TASKS

from yielory import LocalCIA, Selector
from yielory.cia.estimates.advice import advise
from yielory.islands.tasks.traces.aslib import read_aslib

SYNC_EVERY = 16


class Score(NamedTuple):
    """Costs are multiples of the best fixed algorithm's true cost."""

    holds: list[bool]  # for each algorithm that ran: its range holds the truth
    narrow: list[bool]  # and spans less than a factor of three
    best: float
    undecided: bool
    rules: float
    unproven: bool  # the report warns that a fixed algorithm may well beat the rules

    @property
    def is_wrong(self):
        return self.best > 1.1 and not self.undecided


def play(trace, seed, islands=1, hindsight=False):
    """The summary and the advice. With `hindsight` the advice knows the totals, as under `up`."""
    cia = LocalCIA()
    selectors = [Selector.for_task(trace.task(), cia=cia, seed=seed + i) for i in range(islands)]
    for turn, row in enumerate(np.random.default_rng(seed).permutation(len(trace.instances))):
        selectors[turn % islands].solve((int(row),))
        if (turn // islands + 1) % SYNC_EVERY == 0:
            selectors[turn % islands].sync()
    for selector in selectors:
        selector.close()
    summary = cia.status()
    assert summary.episodes == len(trace.instances) and summary.baselines is None
    snapshot = cia._state.tasks[summary.task].snapshot(0.0)
    if hindsight:
        snapshot.fixed_costs.update(zip(trace.algorithms, trace.costs.sum(axis=0), strict=True))
    return summary, advise(snapshot)


def covered_by(rule, trace):
    inside = np.ones(len(trace.instances), bool)
    for condition in rule.when:
        values = trace.features[:, trace.feature_names.index(condition.feature)]
        values = values.astype(np.float32).astype(float)  # as the CIA has them
        if condition.below is not None:
            inside &= values < condition.below
        if condition.at_least is not None:
            inside &= ~(values < condition.at_least)
    return inside


def score(trace, summary, advice):
    costs = dict(zip(trace.algorithms, trace.costs.T, strict=True))
    least = trace.costs.mean(axis=0).min()
    ranges = [
        (entry.expected_low, costs[name].mean(), entry.expected_high)
        for name, entry in summary.algorithms.items()
        if entry.runs
    ]
    followed = sum(costs[rule.algorithm] * covered_by(rule, trace) for rule in advice.rules)
    return Score(
        [low <= truth <= high for low, truth, high in ranges],
        [0 < high < 3 * low or 3 * high < low < 0 for low, _, high in ranges],
        1 + (costs[summary.best].mean() - least) / abs(least),
        summary.undecided,
        1 + (followed.mean() - least) / abs(least),
        advice.is_unproven,
    )


def synthetic(name, seed, most_episodes=10**9):
    make, episodes, islands = TASKS[name]
    trace = make(np.random.default_rng(seed), min(episodes, most_episodes))
    return trace, *play(trace, seed, islands)


def split(trace, seed):
    rows = np.random.default_rng(seed).permutation(len(trace.instances)).tolist()
    return trace.subset(rows[: len(rows) * 7 // 10]), trace.subset(rows[len(rows) * 7 // 10 :])


def print_row(name, scores):
    holds = np.concatenate([s.holds for s in scores]).mean()
    narrow = np.concatenate([s.narrow for s in scores]).mean()
    rules = np.array([s.rules for s in scores])
    unproven = np.array([s.unproven for s in scores])
    print(
        f"| {name} | {holds:.0%} | {narrow:.0%} | {sum(s.undecided for s in scores)} "
        f"| {sum(s.is_wrong for s in scores)} | {rules.mean():.2f} | {rules.max():.2f} "
        f"| {(rules > 1.05).sum()} of {len(scores)} | {unproven.sum()} "
        f"| {(rules[~unproven] > 1.05).sum()} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aslib", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=21)  # priors were chosen on 1 to 20
    parser.add_argument(
        "--held-out", action="store_true", help="score on 30%% of each scenario, not run"
    )
    parser.add_argument("--hindsight", action="store_true", help="give the rules each total")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(
        "| Task | Ranges that hold the truth | Narrower than 3 times | Undecided "
        "| Wrong best, and decided | Rules, mean | Rules, worst | Rules over 1.05 "
        "| Rules marked unproven | Over 1.05, and not marked |\n"
        "|---|---:|---:|---:|---:|---:|---:|---:|---:|---:|"
    )
    if not (options.held_out or options.hindsight):
        scores = []
        for name in TASKS:
            scores += [score(*synthetic(name, seed)) for seed in seeds]
            print_row(name, scores[-len(seeds) :])
        print_row("**Synthetic**", scores)
    if options.aslib:
        scores = []
        for description in sorted(options.aslib.glob("*/description.txt")):
            trace = read_aslib(description.parent)
            for seed in seeds:
                run, scored = split(trace, seed) if options.held_out else (trace, trace)
                scores.append(score(scored, *play(run, seed, hindsight=options.hindsight)))
            print_row(description.parent.name, scores[-len(seeds) :])
        print_row("**ASlib**", scores)


if __name__ == "__main__":
    main()
