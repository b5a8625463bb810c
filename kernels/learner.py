"""Learns which action to take at each level, from the time that levels took.

The rule is that of Lagoudakis and Littman, "Algorithm Selection using Reinforcement Learning"
(2000). A level's measured time includes its small subproblem, solved greedily (Monte Carlo). Its
large subproblem is estimated from the table (temporal difference):

    Q(s, a) <- (1 - rate) Q(s, a) + rate (time + min Q(s', a'))

Costs are kept per element, so that the sizes within one bucket can share an entry.
"""

import math
import threading
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from yielory.kernels.plan import (
    ACTIONS,
    BRACKET,
    BUCKETS,
    COUNTING,
    DETERMINISTIC,
    HEAP,
    QUICKSELECT,
    STATE_COUNT,
    Plan,
    bucket_start,
)
from yielory.protocol.errors import InputError

Entry = tuple[int, int, float, float]  # state, action, clock ticks per element, visits

_MIN_RATE = 0.02
# An interruption can only lengthen a timing. So the least of the first few is taken, and later
# ones count as no more than a multiple of the estimate.
_FIRST_VISITS, _OUTLIER = 2, 2.5
_LARGE = 1 << 19  # from this size, actions that copy much of the input are ruled out


class Learner:
    """A Q-table, and the plan that is greedy in it. Threads may share one.

    >>> learner = Learner()
    >>> explorer = learner.explorer()          # one for each thread
    >>> learner.explore(explorer, epsilon=0.1)
    >>> select(a, k, algorithm=explorer)
    >>> learner.learn(explorer)
    """

    def __init__(
        self, actions: Sequence[str] = ACTIONS, entries: Iterable[Entry] = (), seed: int = 0
    ) -> None:
        if not actions or not set(actions) <= set(ACTIONS):
            raise InputError(f"actions must be some of {', '.join(ACTIONS)}, not {actions!r}")
        allowed = sorted({ACTIONS.index(action) for action in actions})
        starts = [bucket_start(bucket) for bucket in range(BUCKETS)]
        self._options = [_options(allowed, *state) for state in product(starts, starts)] * 2
        self._costs = [[math.inf] * len(ACTIONS) for _ in range(STATE_COUNT)]
        self._visits = [[0.0] * len(ACTIONS) for _ in range(STATE_COUNT)]
        self._lock = threading.Lock()
        self._rng = np.random.default_rng(seed)
        self._uniforms = self._rng.random(16 * STATE_COUNT, np.float32)

        self._fallback = BRACKET if BRACKET in allowed else DETERMINISTIC
        self.plan = Plan(np.array([first for first, *_ in self._options]), fallback=self._fallback)
        self._greedy = self.plan.greedy.reshape(-1)
        self._alternatives = self._greedy.copy()
        self.fill_unexplored(entries)

    def fill_unexplored(self, entries: Iterable[Entry]) -> None:
        """Copy another table's entries for the states that this one has not explored."""
        with self._lock:
            unexplored = [sum(map(bool, visits)) < 2 for visits in self._visits]
            missing = [entry for entry in entries if unexplored[entry[0]]]
            for state, action, cost, visits in missing:
                self._costs[state][action], self._visits[state][action] = cost, visits
            for state in {entry[0] for entry in missing}:
                self._choose(state)

    def explorer(self) -> Plan:
        """A plan that times its levels, for one thread to pass as `algorithm`."""
        return Plan(self.plan.greedy, fallback=self._fallback, journal=True)

    def explore(self, explorer: Plan, epsilon: float) -> None:
        """Bring a plan up to date, and make it try another action in a share of the states."""
        start = int(self._rng.random() * (self._uniforms.size - STATE_COUNT))
        exploring = self._uniforms[start : start + STATE_COUNT] < epsilon
        explorer.greedy[...] = explorer.behaviour[...] = self.plan.greedy
        np.putmask(explorer.behaviour, exploring, self._alternatives)

    def learn(self, explorer: Plan, weight: float = 1.0) -> int:
        """Learn from the levels that a plan has run since the last call, and return how many.

        A `weight` below 1 discounts unreliable timings, and 0 discards them.
        """
        levels = explorer.take_journal()
        if weight <= 0:
            return 0
        with self._lock:
            for state, size, action, ticks, next_state, left in reversed(levels):
                rest = left * self._value(next_state) if left else 0.0
                # A coarse clock may read 0, from which no estimate could grow.
                if ticks >= 0 and rest < math.inf:
                    self._update(state, action, (max(ticks, 1) + rest) / size, min(weight, 1.0))
        return len(levels)

    def entries(self) -> list[Entry]:
        """Everything learned, in the form that the constructor takes."""
        with self._lock:
            return [
                (state, action, self._costs[state][action], visits)
                for state, row in enumerate(self._visits)
                for action, visits in enumerate(row)
                if visits
            ]

    def _value(self, state: int) -> float:
        costs = self._costs[state]
        greedy = costs[self._greedy[state]]
        # On the smallest problems the engine counts ranks, whatever the plan says.
        return float(greedy if greedy < math.inf else min(costs))

    def _update(self, state: int, action: int, target: float, weight: float) -> None:
        costs, visits = self._costs[state], self._visits[state]
        if visits[action] < _FIRST_VISITS:
            costs[action] = min(costs[action], target)
        else:
            rate = weight * max(1 / (visits[action] + weight), _MIN_RATE)
            costs[action] += rate * (min(target, _OUTLIER * costs[action]) - costs[action])
        visits[action] += weight
        self._choose(state)

    def _choose(self, state: int) -> None:
        costs, visits = self._costs[state], self._visits[state]
        options = self._options[state]
        best = self._greedy[state] = min(options, key=costs.__getitem__)
        candidates = [
            action
            for action in options
            if action != best
            and action != COUNTING  # where it applies, it replaces the sampling actions
            and (
                not visits[action]
                or costs[action] < _exploration_margin(visits[action]) * costs[best]
            )
        ]
        self._alternatives[state] = min(candidates, key=visits.__getitem__, default=best)


def _exploration_margin(visits: float) -> float:
    """How many times slower than the best an action may seem, and still be explored."""
    return 1.5 + 10 / visits**2


def _options(allowed: list[int], size: int, distance: int) -> list[int]:
    """The actions worth considering in a state, starting with the untrained default."""
    useful = [BRACKET, QUICKSELECT, DETERMINISTIC, HEAP]
    if size >= _LARGE and BRACKET in allowed:
        useful = [BRACKET, HEAP]
    elif size <= 64:
        useful = [QUICKSELECT, COUNTING, DETERMINISTIC, HEAP]
    elif size < 4096:
        useful = [QUICKSELECT, BRACKET, DETERMINISTIC, HEAP]
    if BRACKET in allowed and distance > max(size // 64, 64):
        useful.remove(HEAP)  # a hundred times slower there: trying it would dominate training time
    return [action for action in useful if action in allowed] or allowed
