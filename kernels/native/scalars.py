"""Entry points for one value from one flat array, and for the arithmetic of quantiles.

The first two return None for whatever they do not handle, and the general path takes over.
"""

from typing import Any

import numpy as np

from yielory.kernels.interpolation import blend, locate
from yielory.kernels.native.compiler import Element, inner
from yielory.kernels.native.machine import address_of, data_of, on_stack, solve, ticks, width
from yielory.kernels.native.passes import DONE, SAW_NAN, WATCH

inner(locate)
inner(blend)


@inner
def _is_plain(array: Any) -> bool:
    step = width(data_of(array))
    return bool(array.strides[0] == step and address_of(data_of(array)) & step - 1 == 0)


def select_one(array: Any, rank: int, engine: int, plan: int) -> Element:
    size, source = array.size, data_of(array)
    if rank < 0:
        rank += size
    out = on_stack(source, 2)
    valid = 0 <= rank < size and _is_plain(array)
    if valid and solve(engine, plan, source, size, rank, rank, out, 0) == DONE:
        return out[0]
    return None


def quantile_one(
    array: Any, q: float, method: int, skip_nan: int, engine: int, plan: int
) -> float | None:
    size, source = array.size, data_of(array)
    if not (size > 0 and 0 <= q <= 1 and _is_plain(array)):
        return None
    out = on_stack(source, 2)
    rank, weight = locate(size, q, method)
    pair = int(weight > 0)
    status = solve(engine, plan, source, size, rank, rank + pair, out, WATCH)
    if status == DONE:
        return blend(np.float64(out[0]), np.float64(out[pair]), weight, method)
    return np.nan if status == SAW_NAN and not skip_nan else None


def locate_all(sizes: Any, qs: Any, method: int, ranks: Any, weights: Any) -> None:
    """For each size and quantile: two ranks side by side in `ranks`, and the second's weight."""
    for row in range(sizes.size):
        for column in range(qs.size):
            rank, weight = locate(sizes[row], qs[column], method)
            ranks[row, 2 * column], ranks[row, 2 * column + 1] = rank, rank + (weight > 0)
            weights[row, column] = weight


def blend_all(values: Any, weights: Any, method: int, out: Any) -> None:
    """`values` and `out` have a column per row of the input; `weights` a row each, or one."""
    each = int(weights.shape[0] > 1)
    for q in range(out.shape[0]):
        for row in range(out.shape[1]):
            low, high = np.float64(values[2 * q, row]), np.float64(values[2 * q + 1, row])
            out[q, row] = blend(low, high, weights[row * each, q], method)


def clock() -> int:
    return ticks()  # type: ignore[no-any-return]
