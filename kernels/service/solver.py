"""Answers one query with the library's own functions."""

import math
import secrets
import time
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from yielory import kernels
from yielory.kernels.service.array_store import Shelf
from yielory.kernels.service.serialization import layout_of, pack, unpack
from yielory.kernels.service.trainer import Tutor
from yielory.protocol.kernel_messages import (
    INLINE_BYTES,
    Answer,
    Argument,
    Held,
    Inline,
    Parked,
    Query,
)


class Solver:
    """Safe from any thread."""

    def __init__(self, shelf: Shelf, tutor: Tutor) -> None:
        self._shelf, self._tutor = shelf, tutor
        self._compiled: set[np.dtype[Any]] = set()

    def answer(self, query: Query) -> Answer:
        function = getattr(kernels, query.function)
        array = self._value(query.array)
        arguments = {name: self._value(value) for name, value in query.arguments.items()}
        if isinstance(axis := arguments.get("axis"), np.ndarray):
            arguments["axis"] = tuple(axis.tolist()) if axis.ndim else axis.item()
        self._check_room(array, arguments)
        if array.dtype not in self._compiled:
            # Before the clocks start, which is what keeps `select`'s seconds free of compiling.
            kernels.select(np.zeros(2, array.dtype), 0)
            self._compiled.add(array.dtype)
        with self._tutor.watch(arguments.get("algorithm", "learned")) as arguments["algorithm"]:
            began = time.thread_time()
            result = function(array, **arguments)
            seconds = time.thread_time() - began
        return Answer(query.number, self._parcels(query.client, result), seconds)

    def _value(self, argument: Argument) -> Any:
        if isinstance(argument, Held):
            return self._shelf.get(argument.key)
        return unpack(argument) if isinstance(argument, Inline) else argument

    def _check_room(self, array: NDArray[Any], arguments: dict[str, Any]) -> None:
        """Many ranks of many rows can be far larger than the query, so refuse before computing."""
        ranks, axis = arguments.get("k", arguments.get("q")), arguments.get("axis")
        if isinstance(ranks, np.ndarray) and isinstance(axis, int | tuple):
            try:
                axes = normalize_axis_tuple(axis, array.ndim)
            except (TypeError, ValueError):
                return  # the library words this
            rows = math.prod(size for i, size in enumerate(array.shape) if i not in axes)
            if (size := rows * ranks.size * array.itemsize) > INLINE_BYTES:
                self._shelf.check_room(size, "a result")

    def _parcels(self, client: str, result: Any) -> tuple[Inline | Parked, ...]:
        values = result if isinstance(result, tuple) else (result,)
        if (size := sum(value.nbytes for value in values)) <= INLINE_BYTES:
            return tuple(map(pack, values))
        self._shelf.check_room(size, "a result")
        parked = tuple(Parked(secrets.token_hex(16), layout_of(value)) for value in values)
        for ticket, value in zip(parked, values, strict=True):
            self._shelf.add(client, ticket.key, np.ascontiguousarray(value))
        return parked
