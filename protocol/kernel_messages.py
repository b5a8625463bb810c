"""What the kernel service and its clients say to each other.

A reply repeats its request's number. `Alive` may come at any time, and answers nothing.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from yielory.protocol.codec import Codec, Message, Record
from yielory.protocol.limits import Count, Name, Text

CHUNK_BYTES = 4 << 20
KERNELS_VARIABLE = "YIELORY_KERNELS"

Function = Literal["select", "argselect", "topk", "median", "nanmedian", "quantile", "nanquantile"]
Fault = Literal["input", "dtype", "rank", "refused"]
_Dtype = Annotated[str, Meta(pattern=r"^[<>|][fiubmM]\d{1,2}(\[\w{1,16}\])?$")]


class Layout(Record, frozen=True):
    """The type and shape of an array in C order."""

    dtype: _Dtype
    shape: Annotated[tuple[Count, ...], Meta(max_length=64)]

    def __post_init__(self) -> None:
        try:
            np.dtype(self.dtype)
        except TypeError as error:
            raise ValueError(error) from None

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Layout":
        return cls(array.dtype.str, array.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def view(self, buffer: Any) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, buffer)


class Inline(Record, frozen=True, tag=True):
    """An array that travels inside its message."""

    layout: Layout
    data: bytes

    def __post_init__(self) -> None:
        if len(self.data) != self.layout.nbytes:
            raise ValueError("an array's bytes do not match its shape")

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Inline":
        return cls(Layout.of(array), array.tobytes())

    def array(self) -> NDArray[Any]:
        return self.layout.view(self.data)


class Handle(Record, frozen=True, tag=True):
    """An array that the service holds, until released or until the client that put it is gone."""

    key: Count
    layout: Layout


class SharedFile(Record, frozen=True):
    """A sealed memory file that the client has open, for a service on the same host to map."""

    pid: Count
    descriptor: Count
    name: Name


class Numbered(Message, frozen=True):
    number: Count


class Put(Numbered, frozen=True):
    layout: Layout
    shared: SharedFile | None = None


class Write(Numbered, frozen=True):
    """The next bytes of an array that could not be mapped."""

    key: Count
    data: bytes


class Read(Numbered, frozen=True):
    """One chunk of a result that was too large for its answer."""

    key: Count
    offset: Count


class Release(Numbered, frozen=True):
    keys: tuple[Count, ...]


class Query(Numbered, frozen=True):
    function: Function
    array: Inline | Count  # or a handle's key
    argument: int | float | Inline | None = None  # k or q
    axis: int | tuple[int, ...] | None = None
    options: Annotated[dict[Name, Name | bool], Meta(max_length=8)] = {}


class Inspect(Numbered, frozen=True):
    pass


class Stored(Numbered, frozen=True):
    handle: Handle
    mapped: bool


class Done(Numbered, frozen=True):
    data: bytes = b""


class Answer(Numbered, frozen=True):
    arrays: tuple[Inline | Handle, ...]


class Usage(Numbered, frozen=True):
    arrays: Count
    mapped: Count  # of those
    held_bytes: Count
    cap_bytes: Count
    queries: Count
    levels_learned: float  # discounted for contention


class Failure(Numbered, frozen=True):
    """Number 0 answers a request that could not be read."""

    fault: Fault
    text: Text


class Alive(Message, frozen=True):
    working: bool  # on this client's query; otherwise it only probes the connection


KernelRequest = Put | Write | Read | Release | Query | Inspect
KernelReply = Stored | Done | Answer | Usage | Failure | Alive
KERNEL_REQUESTS: Codec[KernelRequest] = Codec(KernelRequest)
KERNEL_REPLIES: Codec[KernelReply] = Codec(KernelReply)
