"""Entry points for many rows. A block has the shape (outer, length, inner), and is contiguous.

Its rows run along the middle axis. `ranks` has a line for each row, or one for all; `out` has a
line for each rank. With WATCH, a row that holds NaN gives NaN at every rank.
"""

from typing import Any

import numpy as np

from yielory.kernels.native.compiler import Pointer, inner
from yielory.kernels.native.machine import (
    bottom,
    data_of,
    has_nans,
    lesser,
    on_stack,
    shift,
    solve,
    top,
)
from yielory.kernels.native.passes import DONE, SAW_NAN
from yielory.kernels.native.vectors import LARGEST_BATCH, batch_size, below, load, pick, store


@inner
def _row_starts(starts: Pointer, row: int, rows: int, length: int, inner_size: int) -> None:
    outer, place = row // inner_size, row % inner_size
    for lane in range(rows):
        starts[lane] = outer * length * inner_size + place
        place += 1
        if place == inner_size:
            outer, place = outer + 1, 0


def long_rows(
    block: Any, ranks: Any, out: Any, tile: Any, flags: int, engine: int, plan: int
) -> int:
    """Run the engine on each row. Strided rows are first copied to `tile`, a few at a time."""
    outer, length, inner_size = block.shape
    source, wanted = data_of(block), ranks.shape[1]
    found, starts = on_stack(source, 2), on_stack(data_of(ranks), LARGEST_BATCH)
    each, lane, copied = int(ranks.shape[0] > 1), 0, 0
    for row in range(outer * inner_size):
        values = shift(source, row * length)
        if inner_size > 1:
            if lane == copied:
                lane, copied = 0, lesser(tile.shape[0], outer * inner_size - row)
                _row_starts(starts, row, copied, length, inner_size)
                for at in range(length):
                    for other in range(copied):
                        tile[other, at] = source[starts[other] + at * inner_size]
            values = shift(data_of(tile), lane * tile.shape[1])
            lane += 1
        first = last = -1
        status = DONE
        for column in range(wanted):
            rank = ranks[row * each, column]
            if status == DONE and not first <= rank <= last:
                first = rank
                last = rank + (column + 1 < wanted and ranks[row * each, column + 1] == rank + 1)
                status = solve(engine, plan, values, length, first, last, found, flags)
            if status == DONE:
                out[column, row] = found[rank - first]
            elif has_nans(source) and status == SAW_NAN:
                out[column, row] = np.nan
            else:
                return status
    return DONE


def short_rows(block: Any, ranks: Any, out: Any, tile: Any, network: Any, watch: int) -> None:
    """Sort a batch of rows at once, one in each lane, by the comparators of `network`."""
    outer, length, inner_size = block.shape
    source, lanes = data_of(block), data_of(tile)
    batch, each = batch_size(source), int(ranks.shape[0] > 1)
    starts = on_stack(data_of(ranks), LARGEST_BATCH)
    present = on_stack(starts, LARGEST_BATCH)
    for row in range(0, outer * inner_size, batch):
        rows = lesser(batch, outer * inner_size - row)
        _row_starts(starts, row, rows, length, inner_size)
        for lane in range(rows):
            values, numbers = shift(source, starts[lane]), 0
            at = 0
            while at < length:
                value = values[at * inner_size]
                numbers += value == value
                lanes[at * batch + lane] = lesser(value, top(source))
                at += 1
            present[lane] = 0 if watch and numbers < length else numbers
        for step in range(network.shape[0]):
            left_at, right_at = network[step, 0] * batch, network[step, 1] * batch
            left, right = load(lanes, left_at), load(lanes, right_at)
            swap = below(right, left)
            store(lanes, left_at, pick(swap, right, left))
            store(lanes, right_at, pick(swap, left, right))
        for column in range(ranks.shape[1]):
            results = shift(data_of(out), column * out.shape[1] + row)
            for lane in range(rows):
                rank = ranks[(row + lane) * each, column]
                results[lane] = lanes[rank * batch + lane]
                if has_nans(source) and rank >= present[lane]:
                    results[lane] = np.nan


def count_rows(block: Any, counts: Any) -> None:
    """Add up what is not missing in each row: NaN among floats, and NaT's bits among integers."""
    outer, length, inner_size = block.shape
    source = data_of(block)
    floats, missing = has_nans(source), bottom(source)
    for index in range(outer):
        values = shift(source, index * length * inner_size)
        totals = shift(data_of(counts), index * inner_size)
        if inner_size == 1:
            total = 0
            for at in range(length):
                total += values[at] == values[at] if floats else values[at] != missing
            totals[0] = total
            continue
        for _ in range(length):
            for at in range(inner_size):
                totals[at] += values[at] == values[at] if floats else values[at] != missing
            values = shift(values, inner_size)
