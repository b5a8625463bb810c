"""Entry points that find where values are. Among equal values, the earlier comes first."""

from typing import Any

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import (
    data_of,
    lesser,
    lowest_bit,
    on_stack,
    shift,
    solve,
    top,
)
from yielory.kernels.native.objects import contents, none, rank_of, scalar, solve_unlocked
from yielory.kernels.native.passes import SAW_NAN, WATCH, count_present
from yielory.kernels.native.values import checked
from yielory.kernels.native.vectors import (
    any_of,
    as_bits,
    at_most,
    batch_size,
    below,
    count,
    equal,
    load,
    load_part,
    reversed_if,
    splat,
)

ORDERED_UP_TO = 512  # beyond this, sorting the best beats counting their places


@inner
def _count_below(source: Pointer, size: int, value: Element) -> int:
    batch, bound = batch_size(source), splat(value)
    total = at = 0
    while at + batch <= size:
        total += count(below(load(source, at), bound))
        at += batch
    return total + count(below(load_part(source, at, size - at), bound))  # type: ignore[no-any-return]


@inner
def _find(source: Pointer, size: int, value: Element, rank: int) -> int:
    """The index of the element at `rank`, given its value, which may be NaN."""
    before = _count_below(source, size, value) if value == value else count_present(source, size)
    skip = rank - before
    batch, wanted = batch_size(source), splat(value)
    at = 0
    while value == value and at + batch <= size:
        here = count(equal(load(source, at), wanted))
        if here > skip:
            break
        skip -= here
        at += batch
    while at < size - 1:
        if source[at] == value or (value != value and source[at] != source[at]):
            if skip == 0:
                break
            skip -= 1
        at += 1
    return lesser(at, size - 1)  # type: ignore[no-any-return]


def one_index(engine: int, kind: Any, like: Element, array: Any, k: Any, plan: int) -> Any:
    """As `one_value`, but the element's place in memory."""
    source, size = contents(array, like)
    rank = rank_of(k, size)
    if rank < 0:
        return none()
    out = on_stack(source, 2)
    checked(solve_unlocked(engine, plan, source, size, rank, rank, out, 0))
    return scalar(kind, _find(source, size, out[0], rank))


def row_indices(rows: Any, ranks: Any, values: Any, found: Any) -> None:
    """Where each row has its `values`, which are those at `ranks`."""
    size = rows.shape[1]
    for row in range(rows.shape[0]):
        source = shift(data_of(rows), row * size)
        for at in range(ranks.size):
            found[row, at] = _find(source, size, values[row, at], ranks[at])


@inner
def _gather(
    source: Pointer, size: int, bound: Element, largest: bool, wanted: int, chosen: Pointer
) -> None:
    """The indices of all that beat `bound`, in order, then of enough that equal it."""
    batch, limit = batch_size(source), splat(reversed_if(bound, largest))
    # Ties are stacked from the far end, where better elements overwrite the surplus.
    better = ties = at = 0
    while at < size:
        values = load(source, at) if at + batch <= size else load_part(source, at, size - at)
        values = reversed_if(values, largest)
        hits = at_most(values, limit) if better + ties < wanted else below(values, limit)
        if any_of(hits):
            bits = as_bits(hits)
            while bits != 0 and at + lowest_bit(bits) < size:
                index = at + lowest_bit(bits)
                bits &= bits - 1
                if source[index] != bound and better < wanted:
                    chosen[better] = index
                    better += 1
                elif better + ties < wanted:
                    ties += 1
                    chosen[wanted - ties] = index
        at += batch
    left, right = better, wanted - 1
    while left < right:
        chosen[left], chosen[right] = chosen[right], chosen[left]
        left, right = left + 1, right - 1


@inner
def _order(source: Pointer, largest: bool, wanted: int, chosen: Pointer) -> None:
    """Put a few indices best first, by counting what comes before each."""
    keys, indices = on_stack(source, ORDERED_UP_TO), on_stack(chosen, ORDERED_UP_TO)
    at = 0
    while at < wanted:
        keys[at], indices[at] = reversed_if(source[chosen[at]], largest), chosen[at]
        at += 1
    taken = on_stack(chosen, ORDERED_UP_TO)
    batch = batch_size(keys)
    padded = (wanted + batch - 1) & -batch
    for at in range(padded):
        keys[at], taken[at] = keys[at] if at < wanted else top(keys), 0
    for at in range(wanted):
        key, place = splat(keys[at]), 0
        for start in range(0, padded, batch):
            place += count(below(load(keys, start), key))
        chosen[lesser(place + taken[place], wanted - 1)] = indices[at]
        taken[place] += 1


def row_best(
    rows: Any,
    size: int,
    wanted: int,
    largest: bool,
    best: Any,
    indices: Any,
    engine: int,
    plan: int,
) -> None:
    """Each row's best elements and their indices; in order if no more than ORDERED_UP_TO.

    The arrays are flat: rows of `size`, and results of `wanted`, lie end to end.
    """
    bound = on_stack(data_of(best), 2)
    for row in range(rows.size // size):
        source, chosen = shift(data_of(rows), row * size), shift(data_of(indices), row * wanted)
        for at in range(wanted):
            chosen[at] = 0  # stays a safe index even if another thread changes the input
        real = wanted
        rank = size - wanted if largest else wanted - 1
        if checked(solve(engine, plan, source, size, rank, rank, bound, WATCH)) == SAW_NAN:
            present = count_present(source, size)
            real = lesser(wanted, present)
            rank = present - real if largest else real - 1
            if real > 0:
                checked(solve(engine, plan, source, size, rank, rank, bound, 0))
        if real > 0:
            _gather(source, size, bound[0], largest, real, chosen)
            if wanted <= ORDERED_UP_TO:
                _order(source, largest, real, chosen)
        at = 0
        while real < wanted and at < size:
            if source[at] != source[at]:
                chosen[real] = at
                real += 1
            at += 1
        out = shift(data_of(best), row * wanted)
        for at in range(wanted):
            out[at] = source[chosen[at]]
