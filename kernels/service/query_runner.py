"""Answers one query with the library's own functions."""

import math
import secrets
import time
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from yielory import kernels
from yielory.kernels.service.array_store import ArrayStore
from yielory.kernels.service.serialization import layout_of, pack, unpack
from yielory.kernels.service.trainer import OnlineTrainer
from yielory.protocol.kernel_messages import (
    INLINE_BYTES,
    Answer,
    Argument,
    InlineArray,
    Query,
    StoredArray,
    StoredResult,
)

_QUICK_BYTES = 1 << 20  # one rank among so few is found sooner than another thread wakes


class QueryRunner:
    """Thread-safe."""

    def __init__(self, store: ArrayStore, trainer: OnlineTrainer) -> None:
        self._store, self._trainer = store, trainer
        self._compiled: set[np.dtype[Any]] = set()
        self._quick_kinds: set[Hashable] = set()

    def is_quick(self, query: Query) -> bool:
        """Whether a query is small, and takes a route that an earlier one has compiled."""
        return self._quick_kind(query, self._value(query.array)) in self._quick_kinds

    def answer(self, query: Query) -> Answer:
        function = getattr(kernels, query.function)
        array = self._value(query.array)
        arguments = {name: self._value(value) for name, value in query.arguments.items()}
        if isinstance(axis := arguments.get("axis"), np.ndarray):
            arguments["axis"] = tuple(axis.tolist()) if axis.ndim else axis.item()
        self._check_room(array, arguments)
        if array.dtype not in self._compiled:
            # Compile before timing, so that `select`'s seconds exclude compilation.
            kernels.select(np.zeros(2, array.dtype), 0)
            self._compiled.add(array.dtype)
        with self._trainer.measure(arguments.get("algorithm", "learned")) as arguments["algorithm"]:
            began = time.thread_time()
            result = function(array, **arguments)
            seconds = time.thread_time() - began
        if kind := self._quick_kind(query, array):
            self._quick_kinds.add(kind)
        return Answer(query.number, self._serialize(query.client, result), seconds)

    def _quick_kind(self, query: Query, array: NDArray[Any]) -> Hashable:
        """All that decides the route of a query for one rank of a small array; else None."""
        arguments = query.arguments
        if (
            query.function == "topk"
            or arguments.get("axis") is not None
            or arguments.get("keepdims")
        ):
            return None
        if any(isinstance(value, InlineArray | StoredArray) for value in arguments.values()):
            return None
        if not 0 < array.nbytes <= _QUICK_BYTES:
            return None
        kinds = ((name, x if name == "method" else type(x)) for name, x in arguments.items())
        return query.function, array.dtype, frozenset(kinds)

    def _value(self, argument: Argument) -> Any:
        if isinstance(argument, StoredArray):
            return self._store.get(argument.key)
        return unpack(argument) if isinstance(argument, InlineArray) else argument

    def _check_room(self, array: NDArray[Any], arguments: dict[str, Any]) -> None:
        """Many ranks of many rows can be far larger than the query, so refuse before computing."""
        ranks, axis = arguments.get("k", arguments.get("q")), arguments.get("axis")
        if isinstance(ranks, np.ndarray) and isinstance(axis, int | tuple):
            try:
                axes = normalize_axis_tuple(axis, array.ndim)
            except (TypeError, ValueError):
                return  # the library raises the error for this
            rows = math.prod(size for i, size in enumerate(array.shape) if i not in axes)
            if (size := rows * ranks.size * array.itemsize) > INLINE_BYTES:
                self._store.check_room(size, "a result")

    def _serialize(self, client: str, result: Any) -> tuple[InlineArray | StoredResult, ...]:
        values = result if isinstance(result, tuple) else (result,)
        if (size := sum(value.nbytes for value in values)) <= INLINE_BYTES:
            return tuple(map(pack, values))
        self._store.check_room(size, "a result")
        stored = tuple(StoredResult(secrets.token_hex(16), layout_of(value)) for value in values)
        for reference, value in zip(stored, values, strict=True):
            self._store.add(client, reference.key, np.ascontiguousarray(value))
        return stored
