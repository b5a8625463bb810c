"""The states and actions of the selection process, and a plan that maps one to the other."""

import ctypes
import functools

import numpy as np
from numpy.typing import NDArray

ACTIONS = ("bracket", "quickselect", "heap", "deterministic", "counting")
BRACKET, QUICKSELECT, HEAP, DETERMINISTIC, COUNTING = range(len(ACTIONS))

# A state is (element width, size, distance of the rank from the nearer end). Sizes and distances
# have two buckets to the octave. Larger problems are scaled down into the last octave.
SIZE_BITS = 22
BUCKETS = 2 * SIZE_BITS
STATES = (2, BUCKETS, BUCKETS)
STATE_COUNT = 2 * BUCKETS * BUCKETS

# Indices into `Plan.header`, through which compiled code reads a plan.
FALLBACK, GREEDY, BEHAVIOUR, JOURNAL, JOURNALLED = range(5)

# A journal row is one level: state, size, action, clock ticks, next state, next size.
JOURNAL_ROWS, JOURNAL_COLUMNS = 64, 6

Choices = NDArray[np.uint8]


def bucket_start(bucket: int) -> int:
    """The least number in a bucket: 1, 2, 2, 3, 4, 6, 8, 12 and so on (bucket 1 is empty)."""
    return (((2 + bucket % 2) << (bucket // 2)) + 1) // 2


class Plan:
    """Which action to take in each state.

    Any bytes are safe as choices: the engine replaces an action that does not apply. Where Heap
    Select has given up, it takes `fallback`.

    A plan with a journal belongs to one thread. It follows `behaviour` down the chain of large
    subproblems and times each level; the small subproblems always follow `greedy`.
    """

    def __init__(self, greedy: Choices, *, fallback: int = BRACKET, journal: bool = False):
        self.greedy = np.array(greedy, np.uint8, order="C").reshape(STATES)
        self.behaviour = self.greedy.copy() if journal else self.greedy
        self.journal = np.zeros((JOURNAL_ROWS if journal else 0, JOURNAL_COLUMNS), np.int64)
        self.header = np.zeros(5, np.int64)
        self.header[FALLBACK] = fallback
        self.header[GREEDY] = self.greedy.ctypes.data
        self.header[BEHAVIOUR] = self.behaviour.ctypes.data
        self.header[JOURNAL] = self.journal.ctypes.data if journal else 0
        self.address: int = self.header.ctypes.data

    def __reduce__(self) -> str:
        raise TypeError("A plan holds addresses, so it cannot be copied or pickled.")

    def take_journal(self) -> list[list[int]]:
        """The levels run since the last call, oldest first."""
        levels: list[list[int]] = self.journal[: self.header[JOURNALLED]].tolist()
        self.header[JOURNALLED] = 0
        return levels


def has_journal(address: int) -> bool:
    """Whether the plan at an address times its levels, and so belongs to one thread."""
    return ctypes.c_int64.from_address(address + 8 * JOURNAL).value != 0


@functools.cache
def fixed_plan(action: str) -> Plan:
    """The plan that takes one action wherever it applies."""
    return Plan(np.full(STATES, ACTIONS.index(action), np.uint8), fallback=DETERMINISTIC)
