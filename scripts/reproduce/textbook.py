"""Heap Select and Deterministic Select as the textbook has them: one comparison at a time.

The kernel's own versions use vector instructions, which changes the trade-off that Lagoudakis and
Littman describe. These share the kernel's states and plans, so its learner can train them.
"""

from typing import cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from yielory.kernels.native.actions import GROUP
from yielory.kernels.native.compiler import Function
from yielory.kernels.native.engine import state_of
from yielory.kernels.native.scalars import ticks
from yielory.kernels.plan import COUNTING, HEAP, JOURNALLED, Choices, Plan

Values = NDArray[np.float64]
Integers = NDArray[np.int64]


def select(values: Values, rank: int, algorithm: Plan) -> float:
    """Reorders `values`, which must hold no NaN."""
    behaviour, greedy = algorithm.behaviour.ravel(), algorithm.greedy.ravel()
    return float(_select(values, rank, behaviour, greedy, algorithm.journal, algorithm.header))


def _compiled(function: Function) -> Function:
    return cast(Function, njit(function))


@_compiled
def _insertion_sort(values: Values) -> None:
    for end in range(1, len(values)):
        moving, hole = values[end], end
        while hole > 0 and values[hole - 1] > moving:
            values[hole] = values[hole - 1]
            hole -= 1
        values[hole] = moving


@_compiled
def _sink(heap: Values, parent: int, value: float) -> None:
    while 2 * parent + 1 < len(heap):
        child = 2 * parent + 1
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= value:
            break
        heap[parent] = heap[child]
        parent = child
    heap[parent] = value


@_compiled
def _heap_select(values: Values, rank: int) -> float:
    """Keep the values from the nearer end up to the rank in a heap, with the wanted one on top."""
    distance = min(rank, len(values) - 1 - rank)
    sign = 1.0 if distance == rank else -1.0
    heap = sign * values[: distance + 1]
    for parent in range(distance // 2, -1, -1):
        _sink(heap, parent, heap[parent])
    for value in values[distance + 1 :]:
        if sign * value < heap[0]:
            _sink(heap, 0, sign * value)
    return float(sign * heap[0])


@_compiled
def _partition(values: Values, pivot: float) -> tuple[int, int]:
    """Afterwards the values equal to the pivot lie between the two places returned."""
    low, place, high = 0, 0, len(values)
    while place < high:
        value = values[place]
        if value > pivot:
            high -= 1
            values[place], values[high] = values[high], value
        else:
            if value < pivot:
                values[place], values[low] = values[low], value
                low += 1
            place += 1
    return low, high


@_compiled
def _select(
    values: Values,
    rank: int,
    choices: Choices,
    greedy: Choices,
    journal: Integers,
    header: Integers,
) -> float:
    found = 0.0
    while len(values) > 0:
        size, level = len(values), header[JOURNALLED]
        timed = level < len(journal)
        began = ticks() if timed else 0
        state = state_of(size, rank, rank, 8)
        action = choices[state] if size > GROUP else COUNTING
        if action == COUNTING:
            _insertion_sort(values)
            found, values = values[rank], values[:0]
        elif action == HEAP:
            found, values = _heap_select(values, rank), values[:0]
        else:
            groups = size // GROUP
            for group in range(groups):  # gather the medians at the front
                members = values[GROUP * group : GROUP * (group + 1)]
                _insertion_sort(members)
                values[group], members[GROUP // 2] = members[GROUP // 2], values[group]
            found = _select(values[:groups], groups // 2, greedy, greedy, journal[:0], header)
            low, high = _partition(values, found)
            if rank >= high:
                values, rank = values[high:], rank - high
            else:
                values = values[: low if rank < low else 0]
        if timed:
            left = len(values)
            following = state_of(left, rank, rank, 8) if left else 0
            journal[level] = (state, size, np.int64(action), ticks() - began, following, left)
            header[JOURNALLED] += 1
    return found
