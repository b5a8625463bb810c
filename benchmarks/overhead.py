"""What `ask` plus `tell` costs, and how well it chooses, beside river's bandits.

    python benchmarks/overhead.py

Each side starts from nothing, so the time to learn is counted. Costs are made up in advance.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np
from river import bandit

from yielory import Selector

NAMES = ["a", "b", "c", "d"]
WIDTH = 8

Totals = tuple[float, float]  # CPU seconds, and the cost of the choices
Episodes = Sequence[tuple[list[float] | None, dict[str, float]]]


def episodes(count: int, kind: str) -> Episodes:
    rng = np.random.default_rng(0)
    features = rng.random((count, WIDTH))
    levels = np.log([1.5, 1.0, 2.0, 1.2]) + 0.1 * rng.standard_normal((count, len(NAMES)))
    if kind == "linear":
        levels += (features - 0.5) @ rng.standard_normal((WIDTH, len(NAMES)))
    elif kind == "rugged":
        levels += np.sin(9 * features[:, : len(NAMES)])
    given = [None] * count if kind == "none" else features.tolist()
    costs = [dict(zip(NAMES, row, strict=True)) for row in np.exp(levels).tolist()]
    return list(zip(given, costs, strict=True))


def yielory_loop(stream: Episodes) -> Totals:
    selector, total = Selector(NAMES, seed=0), 0.0
    started = time.process_time()
    for features, costs in stream:
        choice = selector.ask(features)
        total += (cost := costs[choice.algorithm])
        selector.tell(choice, cost)
    return time.process_time() - started, total


def ucb_loop(stream: Episodes) -> Totals:
    policy, total = bandit.UCB(delta=1, seed=0), 0.0
    started = time.process_time()
    for _, costs in stream:
        arm = policy.pull(NAMES)
        total += (cost := costs[arm])
        policy.update(arm, -cost)
    return time.process_time() - started, total


def linucb_loop(stream: Episodes) -> Totals:
    policy, total = bandit.LinUCBDisjoint(alpha=3, beta=10, seed=0), 0.0
    prepared = [(dict(enumerate(features or ())), costs) for features, costs in stream]
    started = time.process_time()
    for context, costs in prepared:
        arm = policy.pull(NAMES, context=context)
        total += (cost := costs[arm])
        policy.update(arm, context, -cost)
    return time.process_time() - started, total


def measure(loop: Callable[[Episodes], Totals], stream: Episodes) -> tuple[float, float]:
    """Microseconds for an episode, and the cost of the choices over the oracle's."""
    seconds, total = loop(stream)
    return 1e6 * seconds / len(stream), total / sum(min(costs.values()) for _, costs in stream)


def main() -> None:
    print("| 4 algorithms | Episodes | Yielory, µs | river, µs | Speed-up | Cost / oracle's |")
    print("|---|---:|---:|---:|---:|---:|")
    for title, kind, peer, counts in (
        ("No features, against `UCB`", "none", ucb_loop, (3000, 200_000)),
        ("8 features, one winner, against `LinUCBDisjoint`", "idle", linucb_loop, (3000, 50_000)),
        ("8 features, smooth costs", "linear", linucb_loop, (3000, 50_000)),
        ("8 features, rugged costs", "rugged", linucb_loop, (3000, 50_000)),
    ):
        for count, repeats in zip(counts, (5, 1), strict=True):
            stream = episodes(count, kind)
            runs = [
                [measure(loop, stream) for loop in (yielory_loop, peer)] for _ in range(repeats)
            ]
            (ours, our_cost), (theirs, their_cost) = np.min(runs, axis=0)
            print(
                f"| {title} | {count:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x "
                f"| {our_cost:.2f} / {their_cost:.2f} |"
            )


if __name__ == "__main__":
    main()
