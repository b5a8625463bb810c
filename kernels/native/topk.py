"""The best few elements of each row. Among equal values, the lower index comes first."""

from typing import Any

from yielory.kernels.native import simd
from yielory.kernels.native.compiler import Element, Pointer, jitable
from yielory.kernels.native.entry_points import checked
from yielory.kernels.native.passes import SAW_NAN, STOP_AT_NAN, count_present
from yielory.kernels.native.scalars import (
    data_of,
    lesser,
    lowest_bit,
    on_stack,
    run_engine,
    shift,
    type_max,
)

ORDERED_UP_TO = 256  # beyond this, sorting the best beats counting their places


@jitable
def _gather(
    source: Pointer, size: int, bound: Element, largest: bool, wanted: int, chosen: Pointer
) -> None:
    """The indices of all that beat `bound`, in order, then of enough that equal it."""
    batch, limit = simd.batch_size(source), simd.splat(simd.reversed_if(bound, largest))
    # Ties are stacked from the far end, where better elements overwrite the surplus.
    better = ties = at = 0
    while at < size:
        values = (
            simd.load(source, at) if at + batch <= size else simd.load_part(source, at, size - at)
        )
        values = simd.reversed_if(values, largest)
        hits = simd.at_most(values, limit) if better + ties < wanted else simd.below(values, limit)
        if simd.any_of(hits):
            bits, beating = simd.as_bits(hits), simd.below(values, limit)
            roomy = better + ties + batch <= wanted and at + batch <= size
            if roomy and bits == simd.as_bits(beating):
                better, bits = simd.append_indices(chosen, better, at, beating), 0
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


@jitable
def _order(source: Pointer, largest: bool, wanted: int, chosen: Pointer) -> None:
    """Put a few indices best first, by counting what comes before each."""
    keys, indices = on_stack(source, ORDERED_UP_TO), on_stack(chosen, ORDERED_UP_TO)
    at = 0
    while at < wanted:
        keys[at], indices[at] = simd.reversed_if(source[chosen[at]], largest), chosen[at]
        at += 1
    taken = on_stack(chosen, ORDERED_UP_TO)
    batch = simd.batch_size(keys)
    padded = (wanted + batch - 1) & -batch
    for at in range(padded):
        keys[at], taken[at] = keys[at] if at < wanted else type_max(keys), 0
    for at in range(wanted):
        key, place = simd.splat(keys[at]), 0
        for start in range(0, padded, batch):
            place += simd.count(simd.below(simd.load(keys, start), key))
        chosen[lesser(place + taken[place], wanted - 1)] = indices[at]
        taken[place] += 1


def row_topk(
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
        kept = wanted
        rank = size - wanted if largest else wanted - 1
        status = run_engine(engine, plan, source, size, rank, rank, bound, STOP_AT_NAN)
        if checked(status) == SAW_NAN:
            present = count_present(source, size)
            kept = lesser(wanted, present)
            rank = present - kept if largest else kept - 1
            if kept > 0:
                checked(run_engine(engine, plan, source, size, rank, rank, bound, 0))
        if kept > 0:
            _gather(source, size, bound[0], largest, kept, chosen)
            if wanted <= ORDERED_UP_TO:
                _order(source, largest, kept, chosen)
        at = 0
        while kept < wanted and at < size:
            if source[at] != source[at]:
                chosen[kept] = at
                kept += 1
            at += 1
        out = shift(data_of(best), row * wanted)
        for at in range(wanted):
            out[at] = source[chosen[at]]
