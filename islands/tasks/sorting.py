"""The sorting experiment of Nair, Mathew and Nair: three sorts, on three kinds of input.

Cost is counted, not timed, so it is the same on every machine. An instruction is a comparison or
an arithmetic operation, loop tests and steps included. An access reads or writes an array element.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from yielory.islands.execution.run import Run
from yielory.islands.tasks.task import Task

LENGTH = 20
PHASE_LENGTHS = (20, 100)  # the fewest and the most episodes of one kind in a row
LARGE, SMALL, ALMOST_SORTED = KINDS = ("large range", "small range", "almost sorted")


class SortInput(NamedTuple):
    kind: str
    values: list[int]


class SortResult(NamedTuple):
    values: list[int]
    instructions: int
    accesses: int

    @property
    def operations(self) -> int:
        return self.instructions + self.accesses


def insertion_sort(array: SortInput) -> SortResult:
    values = array.values.copy()
    instructions = accesses = 0
    for end in range(1, len(values)):
        moving, hole = values[end], end
        while True:
            instructions += 1  # hole > 0
            if hole == 0:
                break
            before = values[hole - 1]
            instructions += 2  # hole - 1, the comparison
            accesses += 1
            if before <= moving:
                break
            values[hole] = before
            hole -= 1
            instructions += 1
            accesses += 1
        values[hole] = moving
        instructions += 2  # the outer loop's test and step
        accesses += 2
    return SortResult(values, instructions, accesses)


def quick_sort(array: SortInput) -> SortResult:
    """Lomuto's partition around the last element, as in the textbook."""
    values = array.values.copy()
    instructions = accesses = 0
    parts = [(0, len(values) - 1)]
    while parts:
        low, high = parts.pop()
        instructions += 1  # low < high
        accesses += 4  # both bounds went onto the stack and came off it
        if low >= high:
            continue
        pivot, border = values[high], low
        for place in range(low, high):
            value = values[place]
            instructions += 3  # the loop's test and step, the comparison
            accesses += 1
            if value <= pivot:
                values[place], values[border] = values[border], value
                border += 1
                instructions += 1
                accesses += 3
        values[high], values[border] = values[border], pivot
        parts += [(low, border - 1), (border + 1, high)]
        instructions += 2
        accesses += 4
    return SortResult(values, instructions, accesses)


def counting_sort(array: SortInput) -> SortResult:
    """One counter for each number from the least value to the greatest.

    NumPy makes the two passes over the counters. They are charged as the loops that they stand for.
    """
    values = array.values
    if not values:
        return SortResult([], 0, 0)
    length, least = len(values), min(values)
    span = max(values) - least + 1
    counters = np.zeros(span, np.min_scalar_type(length))
    for value in values:
        counters[value - least] += 1
    present = np.flatnonzero(counters != 0)
    result = np.repeat(present + least, counters[present]).tolist()
    passes = (  # steps, then instructions and accesses per step; a loop's test and step make 2
        (length, 4, 1),  # find the least and the greatest
        (span, 2, 1),  # clear the counters
        (length, 4, 3),  # count
        (span, 3, 1),  # look at each counter
        (length, 4, 1),  # write out
    )
    return SortResult(
        result,
        sum(steps * instructions for steps, instructions, _ in passes),
        sum(steps * accesses for steps, _, accesses in passes),
    )


SORTS = {"quick": quick_sort, "insertion": insertion_sort, "counting": counting_sort}


def make_array(kind: str, rng: np.random.Generator) -> SortInput:
    low, high = (1, 35) if kind == SMALL else (0, 10**6)
    values: list[int] = rng.integers(low, high + 1, LENGTH).tolist()
    if kind == ALMOST_SORTED:
        values.sort()
        for place in rng.choice(LENGTH - 1, 2, replace=False):
            values[place], values[place + 1] = values[place + 1], values[place]
    return SortInput(kind, values)


def arrays(rng: np.random.Generator) -> Iterator[SortInput]:
    """Endless, in phases of random length. Each phase differs in kind from the one before."""
    kind = int(rng.integers(len(KINDS)))
    while True:
        for _ in range(rng.integers(*PHASE_LENGTHS, endpoint=True)):
            yield make_array(KINDS[kind], rng)
        kind = (kind + int(rng.integers(1, len(KINDS)))) % len(KINDS)


def features(array: SortInput) -> dict[str, int]:
    return {
        "range": max(array.values) - min(array.values) + 1,
        "descents": sum(left > right for left, right in pairwise(array.values)),
    }


def credit(run: Run) -> float:
    """Eq. 8, without the rounding that would make it always zero."""
    result: SortResult = run.value
    return 1 / (result.operations + 1)


def build() -> Task:
    return Task(
        SORTS,
        arrays,
        features=features,
        cost=lambda run: run.value.operations,
        verify=lambda run: run.value.values == sorted(run.args[0].values),
        credit=credit,
        name="sorting",
        unit="operations",
        group=lambda array: array.kind,
    )
