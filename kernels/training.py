"""Offline training on random arrays that cover every state."""

import itertools
import time
from collections.abc import Callable, Iterator

import numpy as np

from yielory.kernels.learner import Learner
from yielory.kernels.plan import BUCKETS, bucket_start
from yielory.kernels.selection import select

_DTYPES = (np.float32, np.float64)  # one of each width that the table tells apart
_CACHED = 1 << 17  # small problems are sliced from this many elements, so they are in cache


def train(
    learner: Learner,
    seconds: float,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
) -> int:
    """Run selections for `seconds`, with a falling epsilon, and return how many were run."""
    rng = np.random.default_rng(seed)
    # Not uniform, which would flatter the levels that interpolate.
    pools = [rng.standard_normal(2 * bucket_start(BUCKETS), dtype) for dtype in _DTYPES]
    for pool in pools:
        select(pool[:100], 0, algorithm=learner.plan)  # compiles, which must not count
    explorer = learner.explorer()
    began = time.perf_counter()
    for episode, (pool, (size, rank)) in enumerate(
        (pool, problem) for problem in _problems(rng) for pool in pools
    ):
        share = (time.perf_counter() - began) / seconds
        progress(min(share, 1.0))
        if share >= 1:
            return episode
        start = int(rng.random() * min(max(_CACHED, 3 * size), pool.size - size))
        learner.explore(explorer, epsilon=0.7 - 0.5 * share)
        select(pool[start : start + size], rank, algorithm=explorer)
        learner.learn(explorer)
    raise AssertionError("The problems never end.")


def _problems(rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Sizes and ranks, in sweeps from small to large: each estimate builds on smaller ones."""
    for row in itertools.cycle(range(4, BUCKETS)):
        least, most = bucket_start(row), bucket_start(row + 1)
        for _, column in itertools.product(range(min(max(_CACHED // least, 1), 4)), range(row - 1)):
            size = int(rng.integers(least, most))
            near, far = bucket_start(column), min(bucket_start(column + 1), (size + 3) // 2)
            if near < far:
                distance = int(rng.integers(near, far)) - 1
                yield size, distance if rng.random() < 0.5 else size - 1 - distance
