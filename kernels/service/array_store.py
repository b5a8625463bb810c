"""The arrays that a service holds for its clients, under a cap."""

import threading
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from yielory.kernels.service.serialization import bytes_of
from yielory.protocol.errors import ProtocolError, RefusedError

# A mapped array keeps a descriptor open.
MAX_ARRAYS = 20_000


@dataclass
class _Entry:
    owner: str
    array: NDArray[Any]
    missing: int  # bytes still to be uploaded


class ArrayStore:
    """Thread-safe. A released array lives on until the queries that use it have ended."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self.bytes = 0
        self._items: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def owners(self) -> set[str]:
        with self._lock:
            return {item.owner for item in self._items.values()}

    def check_room(self, size: int, what: str = "an array") -> None:
        if self.bytes + size > self.memory:
            raise RefusedError(
                f"{what} of {size:,} bytes does not fit under the kernel service's memory cap of "
                f"{self.memory:,}, of which {self.bytes:,} are in use; release some handles, or "
                "start the service with a larger --memory"
            )
        if len(self._items) >= MAX_ARRAYS:
            raise RefusedError(
                f"the kernel service holds its limit of {MAX_ARRAYS:,} arrays; release some handles"
            )

    def add(self, owner: str, key: str, array: NDArray[Any], missing: int = 0) -> None:
        with self._lock:
            if key in self._items:
                raise ProtocolError("an array with this key is already held")
            self.check_room(array.nbytes)
            self._items[key] = _Entry(owner, array, missing)
            self.bytes += array.nbytes

    def fill(self, key: str, offset: int, data: bytes) -> None:
        item = self._find(key)
        if offset != item.array.nbytes - item.missing or not 0 < len(data) <= item.missing:
            raise ProtocolError("a piece of an upload is out of place")
        bytes_of(item.array)[offset : offset + len(data)] = data
        item.missing -= len(data)

    def get(self, key: str) -> NDArray[Any]:
        item = self._find(key)
        if item.missing:
            raise RefusedError("this array's upload has not finished")
        return item.array

    def release(self, key: str) -> None:
        with self._lock:
            if item := self._items.pop(key, None):
                self.bytes -= item.array.nbytes

    def release_all(self, owner: str) -> None:
        with self._lock:
            keys = [key for key, item in self._items.items() if item.owner == owner]
        for key in keys:
            self.release(key)

    def _find(self, key: str) -> _Entry:
        if (item := self._items.get(key)) is None:
            raise RefusedError(
                "the kernel service does not hold this array: its handle was released, the client "
                "that uploaded it has gone, or the service was restarted; put it again"
            )
        return item
