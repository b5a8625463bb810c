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

# One rank among so many is found sooner than another thread wakes.
_QUICK_BYTES = 1 << 20
# A query of this size takes a few times that long, which matters only if others have to wait.
_QUICK_BYTES_ALONE = 16 << 20


class QueryRunner:
    """Thread-safe."""

    def __init__(self, store: ArrayStore, trainer: OnlineTrainer) -> None:
        self._store, self._trainer = store, trainer
        self._quick_kinds: set[Hashable] = set()

    def answer_if_quick(self, query: Query, alone: bool) -> Answer | None:
        """None unless the query is small, and takes a route that an earlier one has compiled."""
        array = self._value(query.array)
        is_small = 0 < array.nbytes <= (_QUICK_BYTES_ALONE if alone else _QUICK_BYTES)
        if is_small and _kind(query, array) in self._quick_kinds:
            return self._run(query, array, dict(query.arguments))
        return None

    def answer(self, query: Query) -> Answer:
        array = self._value(query.array)
        arguments = {name: self._value(value) for name, value in query.arguments.items()}
        if isinstance(axis := arguments.get("axis"), np.ndarray):
            arguments["axis"] = tuple(axis.tolist()) if axis.ndim else axis.item()
        self._check_room(array, arguments)
        # Compile before timing, so that `select`'s seconds exclude compilation.
        kernels.select(np.zeros(2, array.dtype), 0)
        answer = self._run(query, array, arguments)
        if _is_one_rank(query, array):
            self._quick_kinds.add(_kind(query, array))
        return answer

    def _run(self, query: Query, array: NDArray[Any], arguments: dict[str, Any]) -> Answer:
        function = getattr(kernels, query.function)
        with self._trainer.measure(arguments.get("algorithm", "learned")) as arguments["algorithm"]:
            began = time.thread_time()
            result = function(array, **arguments)
            seconds = time.thread_time() - began
        return Answer(query.number, self._serialize(query.client, result), seconds)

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


def _kind(query: Query, array: NDArray[Any]) -> Hashable:
    """All that decides the route of a query for one rank of a whole array."""
    given = query.arguments
    options = given.get("method"), given.get("keepdims")
    return query.function, array.dtype, *options, *given, *map(type, given.values())


def _is_one_rank(query: Query, array: NDArray[Any]) -> bool:
    given = query.arguments
    return (
        query.function != "topk"
        and array.size > 0
        and given.get("axis") is None
        and not given.get("keepdims")
        and not any(isinstance(value, InlineArray | StoredArray) for value in given.values())
    )
