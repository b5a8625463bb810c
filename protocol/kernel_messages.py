"""What a kernel service and its clients say to each other.

Every request gets one final reply, which repeats its number. Heartbeats may come first.
"""

import math
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from yielory.protocol.codec import Codec, Message, Record
from yielory.protocol.limits import Count, Name, Text

# Arrays up to this size travel inside a query or an answer, and larger ones in pieces.
INLINE_BYTES = 256 << 10
PIECE_BYTES = 1 << 20
MAX_FRAME_BYTES = 2 << 20
HEARTBEAT_SECONDS = 0.25

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Function = Literal[
    "select",
    "argselect",
    "topk",
    "median",
    "quantile",
    "percentile",
    "nanmedian",
    "nanquantile",
    "nanpercentile",
]


class Layout(Record, frozen=True):
    """How to read a run of bytes as an array in C order."""

    # Only numbers and times: bytes read as objects would be pointers.
    dtype: Annotated[str, Meta(pattern=r"\A[<>|][biufcmM]\d{1,2}(\[\w{1,12}\])?\Z")]
    shape: Annotated[tuple[Count, ...], Meta(max_length=64)]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def view(self, buffer: Any) -> NDArray[Any]:
        return np.frombuffer(buffer, self.dtype).reshape(self.shape)


class InlineArray(Message, frozen=True, tag="Inline"):
    layout: Layout
    data: bytes
    scalar: bool = False  # a NumPy scalar, as opposed to an array of no dimensions


class StoredArray(Message, frozen=True, tag="Held"):
    """An array that the service holds."""

    key: Token


class StoredResult(Message, frozen=True, tag="Parked"):
    """A large result, to be fetched in pieces and then released."""

    key: Token
    layout: Layout


Argument: TypeAlias = bool | int | float | Text | InlineArray | StoredArray | None


class BaseRequest(Message, frozen=True):
    client: Token  # owns the arrays that it uploads, for as long as it has a connection
    number: Count


class Query(BaseRequest, frozen=True):
    function: Function
    array: InlineArray | StoredArray
    arguments: Annotated[dict[Name, Argument], Meta(max_length=8)]


class Put(BaseRequest, frozen=True):
    key: Token
    layout: Layout
    # The process and descriptor of a sealed memory file, for a service that can reach it.
    shared: tuple[Count, Count] | None = None


class Piece(BaseRequest, frozen=True):
    key: Token
    offset: Count
    data: bytes


class Fetch(BaseRequest, frozen=True):
    key: Token
    offset: Count


class Release(BaseRequest, frozen=True):
    key: Token | None  # None: all that the client owns


class UsageQuery(BaseRequest, frozen=True):
    pass


class BaseReply(Message, frozen=True):
    number: Count  # 0: about no request, or about one that could not be read


class Heartbeat(BaseReply, frozen=True, tag="Pulse"):
    """The service is alive and still working on this request."""


class Answer(BaseReply, frozen=True):
    values: tuple[InlineArray | StoredResult, ...]
    seconds: float


class Done(BaseReply, frozen=True):
    data: bytes = b""


class Accepted(BaseReply, frozen=True):
    mapped: bool  # False: send the pieces


class Usage(BaseReply, frozen=True):
    arrays: Count
    bytes: Count
    memory: Count  # the cap on `bytes`
    queries: Count
    learned_from: Count
    discounted: Count  # timings given less or no weight, because other work overlapped them


class Failure(BaseReply, frozen=True):
    kind: Name  # the class of the error
    text: Text


Request: TypeAlias = Query | Put | Piece | Fetch | Release | UsageQuery
Reply: TypeAlias = Heartbeat | Answer | Done | Accepted | Usage | Failure

REQUESTS: Codec[Request] = Codec(Request, MAX_FRAME_BYTES)
REPLIES: Codec[Reply] = Codec(Reply, MAX_FRAME_BYTES)
