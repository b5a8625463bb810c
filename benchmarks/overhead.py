"""What `ask` plus `tell` costs, beside river's bandits.

    python benchmarks/overhead.py

Each side starts from nothing, so the time to learn is counted. Costs are made up in advance.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from river import bandit

from yielory import Selector

NAMES = ["a", "b", "c", "d"]
WIDTH = 8
REPEATS = 3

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


def yielory_loop(stream: Episodes) -> float:
    selector = Selector(NAMES, seed=0)
    started = time.process_time()
    for features, costs in stream:
        choice = selector.ask(features)
        selector.tell(choice, costs[choice.algorithm])
    return time.process_time() - started


def ucb_loop(stream: Episodes) -> float:
    policy = bandit.UCB(delta=1, seed=0)
    started = time.process_time()
    for _, costs in stream:
        arm = policy.pull(NAMES)
        policy.update(arm, -costs[arm])
    return time.process_time() - started


def linucb_loop(stream: Episodes) -> float:
    policy = bandit.LinUCBDisjoint(alpha=3, beta=10, seed=0)
    prepared = [(dict(enumerate(features or ())), costs) for features, costs in stream]
    started = time.process_time()
    for context, costs in prepared:
        arm = policy.pull(NAMES, context=context)
        policy.update(arm, context, -costs[arm])
    return time.process_time() - started


def microseconds(loop: Callable[[Episodes], float], stream: Episodes) -> float:
    return 1e6 * loop(stream) / len(stream)


def main() -> None:
    print("| 4 algorithms | Episodes | Yielory, µs | river, µs | Speed-up |")
    print("|---|---:|---:|---:|---:|")
    for title, kind, peer, counts in (
        ("No features, against `UCB`", "none", ucb_loop, (3000, 200_000)),
        ("8 features, one winner, against `LinUCBDisjoint`", "idle", linucb_loop, (3000, 50_000)),
        ("8 features, smooth costs", "linear", linucb_loop, (3000, 50_000)),
        ("8 features, rugged costs", "rugged", linucb_loop, (3000, 50_000)),
    ):
        for count in counts:
            stream = episodes(count, kind)
            # river's time per episode does not change, so the start of the stream will do.
            short = stream if peer is ucb_loop else stream[:2000]
            sides = partial(microseconds, yielory_loop, stream), partial(microseconds, peer, short)
            ours, theirs = np.min([[side() for side in sides] for _ in range(REPEATS)], axis=0)
            print(f"| {title} | {count:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x |")


if __name__ == "__main__":
    main()
