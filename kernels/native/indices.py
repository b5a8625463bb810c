"""Entry points that find where values lie, in contiguous rows."""

from typing import Any

from yielory.kernels.native.compiler import Element, Pointer, inner
from yielory.kernels.native.machine import (
    data_of,
    lesser,
    lowest_bit,
    on_stack,
    shift,
    solve,
)
from yielory.kernels.native.passes import DONE, SAW_NAN, WATCH, count_present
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


@inner
def _stable_place(source: Pointer, size: int, rank: int, value: Element) -> int:
    """The index that a stable sort would put at `rank`, given the value there."""
    batch, wanted, is_nan = batch_size(source), splat(value), value != value
    smaller = count_present(source, size) if is_nan else 0
    for at in range(0, size, batch):
        values = load(source, at) if at + batch <= size else load_part(source, at, size - at)
        smaller += count(below(values, wanted))
    skipped = rank - smaller
    for at in range(0, size, batch):
        values = load(source, at) if at + batch <= size else load_part(source, at, size - at)
        matches = batch - count(equal(values, values)) if is_nan else count(equal(values, wanted))
        if matches > skipped:
            bits = ~as_bits(equal(values, values)) if is_nan else as_bits(equal(values, wanted))
            for _ in range(skipped):
                bits &= bits - 1
            return at + lowest_bit(bits)  # type: ignore[no-any-return]
        skipped -= matches
    return 0  # only if another thread is changing the array


def place_rows(rows: Any, ranks: Any, values: Any, out: Any) -> None:
    size, each = rows.shape[1], int(ranks.shape[0] > 1)
    for row in range(rows.shape[0]):
        source = shift(data_of(rows), row * size)
        for column in range(ranks.shape[1]):
            rank = ranks[row * each, column]
            out[column, row] = _stable_place(source, size, rank, values[column, row])


@inner
def _gather(
    source: Pointer, size: int, wanted: int, limit: Element, largest: bool, places: Pointer
) -> None:
    """The indices of all that beat `limit`, and of the earliest that tie with it."""
    batch, bound = batch_size(source), reversed_if(limit, largest)
    bounds = splat(bound)
    # Winners fill from the front. Ties fill from the back, where a winner may take the latest.
    winners, ties_start, at = 0, wanted, 0
    while at < size:
        values = load(source, at) if at + batch <= size else load_part(source, at, size - at)
        values = reversed_if(values, largest)
        hits = at_most(values, bounds) if ties_start > winners else below(values, bounds)
        if any_of(hits):
            bits = as_bits(hits)
            while bits != 0 and at + lowest_bit(bits) < size and winners < wanted:
                place = at + lowest_bit(bits)
                bits &= bits - 1
                if source[place] != limit:
                    places[winners] = place
                    winners += 1
                elif ties_start > winners:
                    ties_start -= 1
                    places[ties_start] = place
        at += batch


def best_rows(
    rows: Any, size: int, wanted: int, flag: int, places: Any, keys: Any, engine: int, plan: int
) -> int:
    """The places of each row's best, in no order, and keys that sort them best first.

    All three arrays are flat. `places` must start as zeros.
    """
    largest = flag != 0
    limit = on_stack(data_of(rows), 2)
    for row in range(rows.size // size):
        source, chosen = shift(data_of(rows), row * size), shift(data_of(places), row * wanted)
        present, flags, status = size, WATCH, SAW_NAN
        while status == SAW_NAN and present > 0:
            taken = lesser(wanted, present)
            rank = present - taken if largest else taken - 1
            status = solve(engine, plan, source, size, rank, rank, limit, flags)
            if status == DONE:
                _gather(source, size, taken, limit[0], largest, chosen)
            elif status == SAW_NAN:
                present, flags = count_present(source, size), 0
            else:
                return status  # type: ignore[no-any-return]
        at = 0
        while present < wanted and at < size:
            if source[at] != source[at]:
                chosen[present] = at
                present += 1
            at += 1
        for at in range(wanted):
            keys[row * wanted + at] = reversed_if(source[chosen[at]], largest)
    return DONE
