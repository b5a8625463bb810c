"""The order-statistic functions, run by a kernel service."""

import contextlib
import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from yielory.kernels import shared_memory
from yielory.kernels.arrays import Array, Axis, as_array, as_axes
from yielory.kernels.errors import DTypeError
from yielory.kernels.session import Session
from yielory.protocol import kernel_messages as messages
from yielory.protocol.addresses import DEFAULT_KERNELS, Address
from yielory.protocol.errors import AddressError, InputError, ProtocolError, UnreachableError
from yielory.protocol.kernel_messages import (
    CHUNK_BYTES,
    KERNELS_VARIABLE,
    Done,
    Function,
    Handle,
    Inline,
    Layout,
    Usage,
)
from yielory.protocol.security import find_secret

Source = ArrayLike | Handle

_INLINE_BYTES = 1 << 17
_inherited: list[Session] = []  # a forked child must neither use nor close its parent's sockets


class KernelClient:
    """Each function takes an array, or the handle that `put` returned for one.

    `address` defaults to the variable YIELORY_KERNELS, then to where `yielory kernels` listens.
    A call raises `UnreachableError` once the service has been silent for `timeout` seconds; a
    service that is compiling or computing is not silent.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float = 5.0,
        secret_file: str | os.PathLike[str] | None = None,
    ) -> None:
        if not 0 < timeout < 1e6:
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self.address = address or os.environ.get(KERNELS_VARIABLE) or DEFAULT_KERNELS
        self._settings = self.address, find_secret(secret_file), timeout
        self._session = Session(*self._settings)
        self._held: set[int] = set()
        try:
            self._can_map = Address.parse(self.address).is_local
        except AddressError:
            self._can_map = False

    def put(self, a: ArrayLike) -> Handle:
        """Upload a copy, which the service holds until `release`, `close` or this process's end."""
        array = as_array(a)
        content = array.ravel().view(np.uint8).data
        offer = shared_memory.offer(content) if self._can_map else contextlib.nullcontext()
        with offer as shared:
            stored = self._ask(messages.Put, messages.Stored, Layout.of(array), shared)
        handle: Handle = stored.handle
        self._held.add(handle.key)
        if not stored.mapped:
            self._can_map = self._can_map and not array.size
            for start in range(0, array.nbytes, CHUNK_BYTES):
                self._ask(messages.Write, Done, handle.key, content[start : start + CHUNK_BYTES])
        return handle

    def release(self, handle: Handle) -> None:
        self._held.discard(handle.key)
        self._ask(messages.Release, Done, (handle.key,))

    def usage(self) -> Usage:
        """What the service holds, and how much it has answered and learned."""
        usage: Usage = self._ask(messages.Inspect, Usage)
        return usage

    def select(
        self,
        a: Source,
        k: ArrayLike,
        axis: Axis = None,
        algorithm: str = "learned",
        keepdims: bool = False,
    ) -> Any:
        return self._query("select", a, k, axis, algorithm=algorithm, keepdims=bool(keepdims))

    def argselect(
        self,
        a: Source,
        k: ArrayLike,
        axis: Axis = None,
        algorithm: str = "learned",
        keepdims: bool = False,
    ) -> Any:
        return self._query("argselect", a, k, axis, algorithm=algorithm, keepdims=bool(keepdims))

    def topk(
        self, a: Source, k: int, largest: bool = True, axis: int | None = None
    ) -> tuple[Array, Array]:
        values, places = self._query("topk", a, k, axis, largest=bool(largest))
        return values, places

    def median(self, a: Source, axis: Axis = None, keepdims: bool = False) -> Any:
        return self._query("median", a, None, axis, keepdims=bool(keepdims))

    def nanmedian(self, a: Source, axis: Axis = None, keepdims: bool = False) -> Any:
        return self._query("nanmedian", a, None, axis, keepdims=bool(keepdims))

    def quantile(
        self,
        a: Source,
        q: ArrayLike,
        axis: Axis = None,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        return self._query("quantile", a, q, axis, method=method, keepdims=bool(keepdims))

    def nanquantile(
        self,
        a: Source,
        q: ArrayLike,
        axis: Axis = None,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        return self._query("nanquantile", a, q, axis, method=method, keepdims=bool(keepdims))

    def close(self) -> None:
        """Release this client's arrays, and disconnect."""
        if self._session.pid == os.getpid():
            self._session.close(tuple(self._held))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, kind: Any, expected: Any, *fields: Any) -> Any:
        if self._session.pid != os.getpid():
            _inherited.append(self._session)
            self._session, self._held = Session(*self._settings), set()
        return self._session.ask(kind, expected, *fields)

    def _query(
        self, function: Function, a: Source, argument: Any, axis: Axis, **options: str | bool
    ) -> Any:
        source: Inline | int
        if isinstance(a, Handle):
            source, dimensions = a.key, len(a.layout.shape)
        elif (array := as_array(a)).nbytes <= _INLINE_BYTES:
            source, dimensions = Inline.of(array), array.ndim
        else:
            handle = self.put(array)
            try:
                return self._query(function, handle, argument, axis, **options)
            except UnreachableError:
                self._held.discard(handle.key)  # it went with the connection
                raise
            finally:
                if handle.key in self._held:
                    self.release(handle)
        axes = None if axis is None else as_axes(axis, dimensions)
        packed = None if function.endswith("median") else _pack(argument)
        answer = self._ask(messages.Query, messages.Answer, function, source, packed, axes, options)
        results = [self._collect(part) for part in answer.arrays]
        return results if function == "topk" else results[0]

    def _collect(self, part: Inline | Handle) -> Any:
        if isinstance(part, Inline):
            return part.array().copy() if part.layout.shape else part.array()[()]
        content = bytearray()
        while len(content) < part.layout.nbytes:
            if not (chunk := self._ask(messages.Read, Done, part.key, len(content)).data):
                raise ProtocolError("the kernel service sent only part of a result")
            content += chunk
        self.release(part)
        return part.layout.view(content)


def _pack(argument: Any) -> int | float | Inline:
    if type(argument) is float or (type(argument) is int and abs(argument) < 1 << 63):
        return argument
    array = np.asarray(argument)
    if array.dtype.kind not in "fiub":
        raise DTypeError(f"k and q must be numbers of at most 64 bits, not {argument!r:.60}")
    return Inline.of(array)
