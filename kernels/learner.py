"""Lagoudakis and Littman's Q-learning for a recursion.

    Q(s, a) <- (1 - alpha) Q(s, a) + alpha (R(s, a) + R_greedy(small) + min Q(large, .))

The engine times a level together with its small subproblem, which it solves greedily: that is the
Monte Carlo part. The large subproblem's value comes from the table: the temporal difference. A
state covers a range of sizes, so Q is kept in nanoseconds per element.
"""

import functools
import math
import time
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from yielory.kernels.plan import (
    ACTIONS,
    BRACKET,
    BUCKETS,
    COUNTING,
    DETERMINISTIC,
    HEAP,
    QUICKSELECT,
    STATES,
    Choices,
    bucket_start,
)

_STARTS = np.array([bucket_start(bucket) for bucket in range(BUCKETS)])
SIZES = np.broadcast_to(_STARTS[:, None], STATES).ravel()
DISTANCES = np.broadcast_to(_STARTS - 1, STATES).ravel()

_LEAST_RATE = 0.01  # so that a table can follow a machine that changes
# One interrupt can take a hundred times as long as a level does.
_OUTLIER = 3.0
_LARGE = 1 << 19


def practical_actions() -> NDArray[np.bool_]:
    """For each state, the actions that the product's tables choose among.

    On a large array, only those that need little memory.
    """
    allowed = np.ones((SIZES.size, len(ACTIONS)), bool)
    allowed[:, COUNTING] = SIZES <= 64
    allowed[:, BRACKET] = SIZES > 64
    allowed[:, QUICKSELECT] = allowed[:, DETERMINISTIC] = SIZES < _LARGE
    allowed[:, HEAP] = np.maximum(64, SIZES // 256) >= DISTANCES
    return allowed


@functools.cache
def nanoseconds_per_tick() -> float:
    from yielory.kernels.runtime import library

    clock = library(np.dtype(np.float64)).clock
    clock()
    began, first = time.perf_counter_ns(), clock()
    time.sleep(0.02)
    return float((time.perf_counter_ns() - began) / max(1, clock() - first))


class Learner:
    """A Q-table, with the greedy choice for each state kept up to date in `greedy`."""

    def __init__(self, allowed: NDArray[np.bool_] | None = None) -> None:
        self.allowed = practical_actions() if allowed is None else allowed
        self.costs = np.full(self.allowed.shape, math.inf)  # infinite until tried
        self.visits = np.zeros(self.allowed.shape)
        self.greedy: Choices = np.zeros(SIZES.size, np.uint8)
        self.refresh()

    def refresh(self) -> None:
        """Work out every greedy choice anew. An untried state takes its first allowed action."""
        costs = np.where(self.allowed, self.costs, math.inf)
        tried = np.isfinite(costs).any(axis=1)
        self.greedy[:] = np.where(tried, costs.argmin(axis=1), self.allowed.argmax(axis=1))

    def behaviour(self, rng: np.random.Generator, epsilon: float, within: float = 0.0) -> Choices:
        """An epsilon-greedy choice for every state, drawn ahead of an episode.

        With `within`, it explores only actions known to cost at most that many times the best.
        """
        states = np.flatnonzero(rng.random(SIZES.size) < epsilon)
        options = self.allowed[states]
        if within:
            costs = self.costs[states]
            options &= np.isfinite(costs) & (costs <= within * costs.min(axis=1, keepdims=True))
        choices = self.greedy.copy()
        drawn = (rng.random(options.shape) * options).argmax(axis=1)
        choices[states] = np.where(options.any(axis=1), drawn, choices[states])
        return choices

    def learn(self, levels: Iterable[Sequence[int]], tick: float, weight: float = 1.0) -> None:
        """Update from a journal whose clock ticks every `tick` ns. `weight` scales the step."""
        # Last level first, so that one episode carries its costs all the way up.
        for state, size, action, ticks, following, left in reversed(list(levels)):
            future = left * self.costs[following, self.greedy[following]] if left else 0.0
            if future == math.inf or ticks < 0 or weight <= 0:
                continue
            target = (ticks * tick + future) / size
            known, visits = self.costs[state, action], self.visits[state, action] + weight
            if known == math.inf or (visits <= 4 and target * _OUTLIER < known):
                known = target  # nothing yet, or an outlier came first
            rate = max(weight / visits, weight * _LEAST_RATE)
            self.costs[state, action] = known + rate * (min(target, _OUTLIER * known) - known)
            self.visits[state, action] = visits
            costs = np.where(self.allowed[state], self.costs[state], math.inf)
            if costs[best := costs.argmin()] < math.inf:
                self.greedy[state] = best
