"""Pickles over a private socket pair. Large buffers, such as arrays, go without being copied."""

import io
import pickle
import socket
import struct
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

Frames = list[Any]  # a pickle, then the buffers that it refers to

COUNTS = struct.Struct("QQ")  # the pickle's length, and how many buffers follow it
SMALL_BYTES = 1 << 16
ATOMIC = frozenset({int, float, str, bytes, bool, complex, type(None)})
CODE = (type, FunctionType, ModuleType)

# Shared by a worker and its caller: when the function began (0 before) and ended (0 before).
# The caller reads it only when a limit seems to be over, so a call needs no message but the reply.
PROGRESS = struct.Struct("dd")


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one value. Code that the other side has, by `id` in `keys`, goes as its key.

    `reduce` may give an object's reduction, or its key.
    """

    def __init__(
        self,
        keys: Mapping[int, int],
        reduce: Callable[[Any], Any] | None = None,
        inline_below: float = SMALL_BYTES,
    ) -> None:
        buffers: Frames = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            if (view := buffer.raw()).nbytes < inline_below:
                return True
            buffers.append(view)
            return False

        self._keys, self._reduce = keys, reduce
        self._file, self._buffers = io.BytesIO(), buffers
        super().__init__(self._file, 5, keep_inline)

    def dumps(self, value: object) -> Frames:
        self.dump(value)
        return [self._file.getvalue(), *self._buffers]

    def reducer_override(self, it: Any) -> Any:
        if it is _by_key:
            return NotImplemented
        reduction = self._keys.get(id(it)) if isinstance(it, CODE) else None
        if reduction is None and self._reduce:
            reduction = self._reduce(it)
        if isinstance(reduction, int):
            return _by_key, (reduction,)
        return reduction or super().reducer_override(it)


class SharingPickler(Pickler):
    """Sends data in `keys` as its key too, at the price of a call for each object."""

    def persistent_id(self, it: object) -> int | None:
        return self._keys.get(id(it))


class _Unpickler(pickle.Unpickler):
    objects: Mapping[int, Any]

    def persistent_load(self, key: int) -> Any:
        return self.objects[key]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _by_key.__name__):
            return self.objects.__getitem__
        return super().find_class(module, name)


def _by_key(key: int) -> Any:
    """Stands in a pickle for a look-up among the receiver's objects."""


def dumps(value: object) -> Frames:
    return Pickler({}).dumps(value)


def loads(frames: Frames, objects: Mapping[int, Any] = {}) -> Any:
    unpickler = _Unpickler(io.BytesIO(frames[0]), buffers=frames[1:])
    unpickler.objects = objects
    return unpickler.load()


def send(link: socket.socket, frames: Frames) -> None:
    body = frames[0]
    head = COUNTS.pack(len(body), len(frames) - 1)
    if len(body) < SMALL_BYTES:
        link.sendall(head + body)
    else:
        link.sendall(head)
        link.sendall(body)
    for buffer in frames[1:]:
        link.sendall(buffer.nbytes.to_bytes(8))
        link.sendall(buffer)


def receive(link: socket.socket) -> Frames:
    """Raises EOFError if the other side is gone."""
    length, count = COUNTS.unpack(_fill(link, bytearray(COUNTS.size)))
    frames = [_fill(link, bytearray(length))]
    for _ in range(count):
        import numpy as np  # its memory is aligned, in huge pages, and not cleared first

        size = int.from_bytes(_fill(link, bytearray(8)))
        frames.append(_fill(link, np.empty(size, np.uint8)))
    return frames


def _fill(link: socket.socket, buffer: Any) -> Any:
    filled = link.recv_into(buffer)
    while filled < len(buffer):
        if not (count := link.recv_into(memoryview(buffer)[filled:])):
            raise EOFError
        filled += count
    return buffer
