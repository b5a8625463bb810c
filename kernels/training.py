"""Episodes for the learner: timed selections on fresh random arrays."""

import math
import time
from collections.abc import Callable

import numpy as np

from yielory.kernels.arrays import Array
from yielory.kernels.learner import Learner, nanoseconds_per_tick
from yielory.kernels.plan import SIZE_BITS, Plan
from yielory.kernels.selection import select

_SMALLEST = 4
_DTYPES = (np.float64, np.float32)  # one of each width that the table tells apart


class Trainer:
    """Runs episodes on windows of one random pool, so that no two see the same array."""

    def __init__(self, learner: Learner, pool: Array, rng: np.random.Generator) -> None:
        self._learner, self._pool, self._rng = learner, pool, rng
        self._plan = Plan(learner.greedy, journal=True)
        self._tick = nanoseconds_per_tick()
        select(pool[:100], 50, algorithm=self._plan)  # compiles
        self._plan.take_journal()

    def run(self, problems: list[tuple[int, int]], epsilon: float) -> None:
        """Solve each (size, rank) under one epsilon-greedy draw, then learn from them."""
        plan = self._plan
        plan.greedy.flat = self._learner.greedy
        plan.behaviour.flat = self._learner.behaviour(self._rng, epsilon)
        for size, rank in problems:
            start = int(self._rng.integers(self._pool.size - size + 1))
            window = self._pool[start : start + size]
            window.max()  # into the cache, as far as it fits, like an array just computed
            select(window, rank, algorithm=plan)
        self._learner.learn(plan.take_journal(), self._tick)


def train(
    seconds: float, seed: int | None = None, report: Callable[[float], None] = lambda done: None
) -> Learner:
    """Learn a table from nothing. `report` hears what share of the time has passed."""
    learner, rng = Learner(), np.random.default_rng(seed)
    pool = rng.random(3 << SIZE_BITS >> 1)
    trainers = [Trainer(learner, pool.astype(dtype, copy=False), rng) for dtype in _DTYPES]
    began = time.monotonic()
    while (done := (time.monotonic() - began) / seconds) < 1:
        report(done)
        # Small sizes come first, since larger ones are valued by them.
        most = min(SIZE_BITS, 6 + 80 * done)
        for trainer in trainers:
            bits = rng.uniform(math.log2(_SMALLEST), most)
            count = 6 if bits < 16 else 1
            problems = [_problem(int(2**bits), rng) for _ in range(count)]
            trainer.run(problems, epsilon=0.9 - 0.5 * done)
    return learner


def _problem(size: int, rng: np.random.Generator) -> tuple[int, int]:
    """Distances are log-uniform, as the states are."""
    distance = int(((size + 1) / 2 + 1) ** rng.random()) - 1
    return size, distance if rng.random() < 0.5 else size - 1 - distance
