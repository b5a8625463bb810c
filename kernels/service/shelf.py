"""The arrays that the service holds for its clients, under one memory cap."""

import secrets
from dataclasses import dataclass

import numpy as np

from yielory.kernels import shared_memory
from yielory.kernels.arrays import Array
from yielory.protocol.errors import RefusedError
from yielory.protocol.kernel_messages import CHUNK_BYTES, Handle, Layout, SharedFile

MAX_ARRAYS = 10_000  # a mapped one takes a file descriptor


@dataclass
class _Item:
    owner: bytes
    content: Array  # of bytes
    array: Array
    filled: int
    mapped: bool = False


class Shelf:
    """Belongs to the service's main thread. Any client that knows a key may read its array."""

    def __init__(self, cap_bytes: int) -> None:
        self.cap_bytes = cap_bytes
        self.held_bytes = 0
        self.items: dict[int, _Item] = {}

    def put(self, owner: bytes, layout: Layout, shared: SharedFile | None) -> tuple[Handle, bool]:
        """Map the array if that is possible, or else make room for `write` to fill."""
        self._make_sure_of_room(layout.nbytes)
        mapping = shared_memory.accept(shared, layout.nbytes) if shared and layout.nbytes else None
        mapped = mapping is not None
        if mapping is None:
            content = np.empty(layout.nbytes, np.uint8)
        else:
            content = np.frombuffer(mapping, np.uint8)
        item = _Item(owner, content, layout.view(content), layout.nbytes * mapped, mapped)
        return self._add(item), mapped

    def keep(self, owner: bytes, result: Array) -> Handle:
        self._make_sure_of_room(result.nbytes)
        return self._add(_Item(owner, result.ravel().view(np.uint8), result, result.nbytes))

    def write(self, key: int, data: bytes) -> None:
        item = self._item(key)
        end = item.filled + len(data)
        if end > item.content.size or item.mapped:
            raise RefusedError("more bytes were sent than the array holds")
        item.content[item.filled : end] = np.frombuffer(data, np.uint8)
        item.filled = end

    def read(self, key: int, offset: int) -> bytes:
        return self._complete(key).content[offset : offset + CHUNK_BYTES].tobytes()

    def array(self, key: int) -> Array:
        return self._complete(key).array

    def release(self, key: int) -> None:
        if item := self.items.pop(key, None):
            self.held_bytes -= item.content.size

    def owners(self) -> set[bytes]:
        return {item.owner for item in self.items.values()}

    def release_all(self, owner: bytes) -> None:
        for key in [key for key, item in self.items.items() if item.owner == owner]:
            self.release(key)

    def _make_sure_of_room(self, size: int) -> None:
        if self.held_bytes + size > self.cap_bytes:
            raise RefusedError(
                f"the kernel service has no room for {size:,} bytes: it holds {self.held_bytes:,} "
                f"of its cap of {self.cap_bytes:,}; release some arrays, or raise its --memory"
            )
        if len(self.items) >= MAX_ARRAYS:
            raise RefusedError(f"the kernel service holds {MAX_ARRAYS:,} arrays; release some")

    def _add(self, item: _Item) -> Handle:
        key = secrets.randbits(62)
        self.items[key] = item
        self.held_bytes += item.content.size
        return Handle(key, Layout.of(item.array))

    def _item(self, key: int) -> _Item:
        if key not in self.items:
            raise RefusedError(
                "the kernel service does not hold this array: it was released, or the connection "
                "that put it ended, or the service restarted; put it again"
            )
        return self.items[key]

    def _complete(self, key: int) -> _Item:
        item = self._item(key)
        if item.filled < item.content.size:
            raise RefusedError("this array has not been uploaded in full")
        return item
