"""Typed messages to versioned msgpack frames and back."""

from typing import Any, Generic, TypeVar, cast

import msgpack
import msgspec

from yielory.protocol.errors import ProtocolError, VersionError
from yielory.protocol.limits import MAX_CONTAINERS, MAX_FRAME_BYTES

VERSION = 1

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True):
    """A part of a message. A `ValueError` from `__post_init__` makes its frame malformed."""


class Message(Record, frozen=True, tag=True):
    """A whole frame's content; its tag, by default its class name, is sent as the field `type`."""


class Codec(Generic[T]):
    """Reads and writes one family of messages, given as a union of `Message` classes.

    A frame is `[version, message]`. That outer shape never changes, so that any two versions can
    tell each other that they differ.
    """

    def __init__(self, family: object, max_bytes: int = MAX_FRAME_BYTES) -> None:
        self._max_bytes = max_bytes
        # `convert` analyses a bare union on every call, but a struct only once.
        self._content: Any = msgspec.defstruct("Content", [("message", cast(type, family))])

    def encode(self, message: T) -> bytes:
        fields = msgspec.to_builtins(message, builtin_types=(bytes, memoryview))
        frame: bytes = msgpack.packb((VERSION, fields))
        self._check_size(frame)
        return frame

    def decode(self, frame: bytes) -> T:
        self._check_size(frame)
        match _unpack(frame):
            case [int(version), fields] if version == VERSION:
                try:
                    content = msgspec.convert(
                        {"message": fields}, self._content, builtin_types=(bytes, memoryview)
                    )
                except msgspec.ValidationError as error:
                    raise ProtocolError(f"malformed message: {error}") from None
                return cast(T, content.message)
            case [int(version), _]:
                raise VersionError(
                    f"version mismatch: the other side speaks protocol {version} and this side "
                    f"speaks {VERSION}; install the same Yielory release on both"
                )
        raise ProtocolError("malformed message: it has no version")

    def _check_size(self, frame: bytes) -> None:
        # An oversize send appears to succeed and then drops the connection, so senders check too.
        if len(frame) > self._max_bytes:
            raise ProtocolError(
                f"a message of {len(frame):,} bytes is over the limit of {self._max_bytes:,}"
            )


def _unpack(frame: bytes) -> Any:
    containers = 0

    # One byte on the wire can be an empty map of 64 in memory.
    def count(container: Any) -> Any:
        nonlocal containers
        containers += 1
        if containers > MAX_CONTAINERS:
            raise ValueError(f"more than {MAX_CONTAINERS:,} lists and maps")
        return container

    hook = count if len(frame) > MAX_CONTAINERS else None
    try:
        return msgpack.unpackb(
            frame,
            list_hook=hook,
            object_hook=hook,
            max_array_len=min(len(frame), MAX_CONTAINERS),
            max_map_len=min(len(frame), MAX_CONTAINERS),
            max_ext_len=0,
        )
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise ProtocolError(f"malformed message: {error or type(error).__name__}") from None
