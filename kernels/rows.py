"""Any array as rows of keys that the kernels can compare."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from yielory.kernels.inputs import Array, Axis, as_axes, as_ordered
from yielory.kernels.native.library import KERNELS
from yielory.kernels.plan import has_journal
from yielory.kernels.threads import share, slices, threads_for

_NAT = np.iinfo(np.int64).min
_THREAD_BYTES = 8 << 20  # less may be done by the time that a thread has started
_BLOCK_ROWS = 1 << 15  # the temporary arrays for so many stay in cache


class Rows(NamedTuple):
    keys: Array  # two-dimensional
    dtype: np.dtype[Any]  # the input's, in native byte order
    shape: tuple[int, ...]  # the input's, without the reduced axes
    kept_shape: tuple[int, ...]  # the same, with those axes left as 1
    has_nat: bool  # if so, each key is its time minus 1, so that NaT wraps to the maximum

    def restore(self, keys: Array) -> Array:
        """Convert keys back to values of the input's dtype."""
        if self.dtype.kind in "mM":
            return (keys + 1 if self.has_nat else keys).view(self.dtype)
        return keys.astype(self.dtype, copy=False)

    def present(self) -> Array:
        """How many values in each row are neither NaN nor NaT."""
        keys = self.keys
        if keys.dtype.kind == "f" and keys.dtype in KERNELS and keys.flags.c_contiguous:
            counts = np.empty(len(keys), np.int64)
            KERNELS[keys.dtype].row_counts(keys, counts)
            return counts
        real = keys != ~_NAT if self.has_nat else keys == keys
        return np.asarray(real.sum(axis=1))


def as_rows(a: ArrayLike, axis: Axis, *, in_order: bool = False) -> Rows:
    """One row for each result. Unless `in_order`, a row's keys may come in any order."""
    array = as_ordered(a)
    dtype = array.dtype
    if axis is None:
        keys = array.ravel("C" if in_order else "K")[None]
        shape, kept_shape = (), (1,) * array.ndim
    else:
        axes = as_axes(axis, array.ndim)
        others = [i for i in range(array.ndim) if i not in axes]
        shape = tuple(array.shape[i] for i in others)
        kept_shape = tuple(1 if i in axes else size for i, size in enumerate(array.shape))
        length = math.prod(array.shape[i] for i in axes)
        keys = array.transpose(*others, *axes).reshape(math.prod(shape), length)

    has_nat = False
    if dtype not in KERNELS:
        dtype = dtype.newbyteorder("=")
        keys = keys.astype(np.float32 if dtype == np.float16 else dtype, copy=False)
        if dtype.kind == "b":
            keys = keys.view(np.uint8)
        elif dtype.kind in "mM":
            keys = keys.view(np.int64)
            if has_nat := bool(keys.min(initial=0) == _NAT):
                keys = keys - 1
    return Rows(keys, dtype, shape, kept_shape, has_nat)


def plan_threads(plan: int, size: int, least: int) -> int:
    """As `threads_for`, but one if the plan times its levels."""
    threads = threads_for(size, least)
    return 1 if threads > 1 and has_journal(plan) else threads


def in_blocks(keys: Array, plan: int, task: Callable[[slice], object]) -> None:
    """Call `task` on slices that cover the rows, on several threads if that pays."""
    count = len(keys)
    threads = min(plan_threads(plan, keys.nbytes, _THREAD_BYTES), count)
    if threads <= 1 and count <= _BLOCK_ROWS:
        task(slice(0, count))
        return
    # Two blocks for each thread, in case one of them is kept waiting for a core.
    blocks = max(math.ceil(count / _BLOCK_ROWS), 1 if threads == 1 else min(count, 2 * threads))
    share(task, slices(count, blocks), threads)
