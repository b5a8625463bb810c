from itertools import combinations, groupby, islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.islands.execution.run import Run
from yielory.islands.tasks import sorting
from yielory.islands.tasks.sorting import SORTS, SortInput


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-500, 500), max_size=40))
def test_every_sort_sorts_a_copy(values):
    for sort in SORTS.values():
        array = SortInput("any", values.copy())
        assert sort(array).values == sorted(values)
        assert array.values == values


def test_counters_do_not_overflow():
    assert sorting.counting_sort(SortInput("any", [7] * 300)).values == [7] * 300


def test_counting_sort_is_charged_for_the_loops_that_it_stands_for():
    values = [912, 5, 77, 5, 400]
    instructions = accesses = 0

    def charge(more_instructions, more_accesses):
        nonlocal instructions, accesses
        instructions += 2 + more_instructions  # the loop's test and step
        accesses += more_accesses

    least = greatest = values[0]
    for value in values:
        least, greatest = min(least, value), max(greatest, value)
        charge(2, 1)
    counters = []
    for _ in range(least, greatest + 1):
        counters.append(0)
        charge(0, 1)
    for value in values:
        counters[value - least] += 1
        charge(2, 3)
    result = []
    for offset, count in enumerate(counters):
        charge(1, 1)
        for _ in range(count):
            result.append(least + offset)
            charge(2, 1)
    assert sorting.counting_sort(SortInput("any", values)) == (result, instructions, accesses)


def test_insertion_sort_pays_for_each_inversion():
    values = [0, *np.random.default_rng(0).permutation(np.arange(1, 20)).tolist()]
    inversions = sum(left > right for left, right in combinations(values, 2))
    result = sorting.insertion_sort(SortInput("any", values))
    assert result[1:] == (19 * 5 + 4 * inversions, 19 * 3 + 2 * inversions)


def test_quick_sort_on_an_array_small_enough_to_count():
    # Three parts come off the stack. One is partitioned: two steps, of which one swaps.
    assert sorting.quick_sort(SortInput("any", [3, 1, 2])) == ([1, 2, 3], 3 + 7 + 2, 12 + 5 + 4)


@pytest.mark.parametrize(
    ("kind", "best"),
    [("large range", "quick"), ("small range", "counting"), ("almost sorted", "insertion")],
)
def test_each_kind_of_input_suits_one_sort(kind, best):
    rng = np.random.default_rng(0)
    arrays = [sorting.make_array(kind, rng) for _ in range(50)]
    assert min(SORTS, key=lambda name: sum(SORTS[name](a).operations for a in arrays)) == best


def test_inputs_come_in_phases():
    arrays = list(islice(sorting.arrays(np.random.default_rng(0)), 1000))
    lengths = [len(list(phase)) for _, phase in groupby(array.kind for array in arrays)]
    assert all(20 <= length <= 100 for length in lengths[:-1])
    assert {array.kind for array in arrays} == set(sorting.KINDS)
    assert {len(array.values) for array in arrays} == {20}


def test_the_task_judges_a_run():
    task, array = sorting.build(), SortInput("small range", [3, 1, 2])
    run = Run("quick", (array,), sorting.quick_sort(array), 0.0)
    assert (task.cost(run), task.credit(run), task.verify(run)) == (33, 1 / 34, True)
    assert (task.features(array), task.group(array)) == ({"range": 3, "descents": 1}, "small range")
    run.value = run.value._replace(values=[1, 2, 2])
    assert not task.verify(run)
