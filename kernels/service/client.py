"""The library's functions, run by a kernel service. This module does not load numba."""

import functools
import os
import secrets
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yielory.kernels.inputs import Axis, as_array, as_ordered, check_out, copy_into
from yielory.kernels.service import shared_memory
from yielory.kernels.service.connection_pool import ConnectionPool
from yielory.kernels.service.serialization import bytes_of, layout_of, pack, unpack
from yielory.protocol.addresses import DEFAULT_KERNELS, Address
from yielory.protocol.errors import InputError
from yielory.protocol.kernel_messages import (
    INLINE_BYTES,
    PIECE_BYTES,
    Accepted,
    Answer,
    Argument,
    Done,
    Fetch,
    Function,
    InlineArray,
    Piece,
    Put,
    Query,
    Release,
    StoredArray,
    StoredResult,
    Usage,
    UsageQuery,
)
from yielory.protocol.limits import clip
from yielory.protocol.security import find_secret

ADDRESS_VARIABLE = "YIELORY_KERNELS"
_HUGE_BYTES = 16 << 20


@dataclass(frozen=True)
class Handle:
    """A reference to an uploaded array. Any client of the same service may use it."""

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    mapped: bool  # the service shares the copy's memory, and nothing was sent


Source: TypeAlias = ArrayLike | Handle


def _median_method(name: Function) -> Callable[..., Any]:
    def method(
        self: "KernelClient",
        a: Source,
        axis: Axis = None,
        out: NDArray[Any] | None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
        **options: Any,
    ) -> Any:
        return self.timed(name, a, axis=axis, out=out, keepdims=keepdims, **options)[0]

    method.__name__, method.__qualname__ = name, f"KernelClient.{name}"
    return method


def _quantile_method(name: Function) -> Callable[..., Any]:
    def method(
        self: "KernelClient",
        a: Source,
        q: ArrayLike,
        axis: Axis = None,
        out: NDArray[Any] | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        **options: Any,
    ) -> Any:
        options |= {"axis": axis, "out": out, "method": method, "keepdims": keepdims}
        return self.timed(name, a, q=q, **options)[0]

    method.__name__, method.__qualname__ = name, f"KernelClient.{name}"
    return method


class KernelClient:
    """Each function takes an array or a `Handle`, and is otherwise that of `yielory.kernels`.

    A call fails with `UnreachableError` once the service has been silent for `timeout` seconds. It
    is not silent while it compiles or computes. Threads and forked children may share a client.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float = 10.0,
        secret_file: str | os.PathLike[str] | None = None,
        share_memory: bool = True,
    ) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout <= 1e6:
            raise InputError(f"timeout must be above 0 and at most 1e6 seconds, not {timeout!r}")
        address = address or os.environ.get(ADDRESS_VARIABLE) or DEFAULT_KERNELS
        self.address = str(Address.parse(address))
        self._keywords: dict[str, Any] = {
            "timeout": timeout,
            "secret_file": secret_file,
            "share_memory": share_memory,
        }
        self._pool = ConnectionPool(self.address, find_secret(secret_file), timeout)
        self._may_share = share_memory  # until the service turns out to be elsewhere
        weakref.finalize(self, self._pool.disconnect)

    def put(self, a: ArrayLike) -> Handle:
        """Upload a copy, which is held until `release`, `close` or this process's end."""
        return self._put(as_ordered(a))

    def release(self, handle: Handle) -> None:
        self._pool.request(Done, Release, handle.key)

    def usage(self) -> Usage:
        """What the service holds, and how many queries it has had and learned from."""
        return self._pool.request(Usage, UsageQuery)

    def select(self, a: Source, k: ArrayLike, axis: Axis = None, algorithm: str = "learned") -> Any:
        return self.timed("select", a, k=k, axis=axis, algorithm=algorithm)[0]

    def argselect(
        self, a: Source, k: ArrayLike, axis: Axis = None, algorithm: str = "learned"
    ) -> Any:
        return self.timed("argselect", a, k=k, axis=axis, algorithm=algorithm)[0]

    def topk(
        self,
        a: Source,
        k: int,
        largest: bool = True,
        axis: int | None = None,
        algorithm: str = "learned",
    ) -> Any:
        return self.timed("topk", a, k=k, largest=largest, axis=axis, algorithm=algorithm)[0]

    median = _median_method("median")
    nanmedian = _median_method("nanmedian")
    quantile = _quantile_method("quantile")
    nanquantile = _quantile_method("nanquantile")
    percentile = _quantile_method("percentile")
    nanpercentile = _quantile_method("nanpercentile")

    def timed(self, function: Function, a: Source, **arguments: Any) -> tuple[Any, float]:
        """A function's result, and the processor seconds that the service spent on it."""
        check_out(out := arguments.pop("out", None))
        temporary: list[str] = []  # keys of arrays stored for this call only
        try:
            array = (
                StoredArray(a.key)
                if isinstance(a, Handle)
                else self._send(as_ordered(a), temporary)
            )
            fields = {n: self._argument(n, value, temporary) for n, value in arguments.items()}
            answer = self._pool.request(Answer, Query, function, array, fields)
            temporary += [value.key for value in answer.values if isinstance(value, StoredResult)]
            values = [
                unpack(v) if isinstance(v, InlineArray) else self._fetch(v) for v in answer.values
            ]
        finally:
            for key in temporary:
                self._pool.release_nowait(key)
        result: Any = values[0] if len(values) == 1 else tuple(values)
        return (result if out is None else copy_into(out, result)), answer.seconds

    def close(self) -> None:
        """Free this client's arrays, and disconnect."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a new client, which finds the secret for itself."""
        return functools.partial(KernelClient, **self._keywords), (self.address,)

    def _argument(self, name: str, value: Any, temporary: list[str]) -> Argument:
        if value is None or type(value) in (bool, float):
            return value  # type: ignore[no-any-return]
        if type(value) is int:
            if value.bit_length() > 63:
                raise InputError(f"{name}={value} is out of range")
            return value
        if isinstance(value, str):
            return clip(value)
        array = as_array(value, name)
        if array.dtype.kind not in "biufcmM":
            raise InputError(f"{name} must be numbers or a name, not {clip(repr(value), 80)}")
        return self._send(array, temporary)

    def _send(self, array: NDArray[Any], temporary: list[str]) -> InlineArray | StoredArray:
        if array.nbytes <= INLINE_BYTES:
            return pack(array)
        temporary.append(key := self._put(array).key)
        return StoredArray(key)

    def _put(self, array: NDArray[Any]) -> Handle:
        key, layout, data = secrets.token_hex(16), layout_of(array), bytes_of(array)
        pool = self._pool
        pool.may_own_arrays = True
        try:
            mapped = False
            if self._may_share and len(data) > INLINE_BYTES and self._has_room(len(data)):
                with shared_memory.offer(key, data) as shared:
                    mapped = self._may_share = pool.request(
                        Accepted, Put, key, layout, shared
                    ).mapped
            else:
                pool.request(Accepted, Put, key, layout)
            for offset in range(0, 0 if mapped else len(data), PIECE_BYTES):
                pool.request(Done, Piece, key, offset, data[offset : offset + PIECE_BYTES])
        except BaseException:
            pool.release_nowait(key)
            raise
        return Handle(key, array.shape, array.dtype, mapped)

    def _has_room(self, size: int) -> bool:
        """Checked first for a huge array, to avoid copying it only to have it refused."""
        if size <= _HUGE_BYTES:
            return True
        usage = self.usage()
        return usage.bytes + size <= usage.memory

    def _fetch(self, stored: StoredResult) -> NDArray[Any]:
        result = np.empty(stored.layout.shape, stored.layout.dtype)
        data = bytes_of(result)
        for offset in range(0, len(data), PIECE_BYTES):
            piece = self._pool.request(Done, Fetch, stored.key, offset).data
            data[offset : offset + PIECE_BYTES] = piece
        return result
