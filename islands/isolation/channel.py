"""Pickles over a private socket pair. Large buffers, such as arrays, go without being copied."""

import pickle
import socket
import struct
from typing import Any

import cloudpickle

Parts = list[Any]  # a pickle, then the buffers that it refers to

COUNTS = struct.Struct("QQ")  # the pickle's length, and how many buffers follow it
SMALL_BYTES = 1 << 16

# Shared by a worker and its owner: when the function began (0 before) and ended (0 before).
# The owner reads it only when a limit seems to be over, so a call needs no message but the reply.
PROGRESS = struct.Struct("dd")


def pack(value: object) -> Parts:
    buffers: Parts = []

    def keep_inline(buffer: pickle.PickleBuffer) -> bool:
        if (view := buffer.raw()).nbytes < SMALL_BYTES:
            return True
        buffers.append(view)
        return False

    return [cloudpickle.dumps(value, 5, keep_inline), *buffers]


def unpack(parts: Parts) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def send(link: socket.socket, parts: Parts) -> None:
    body = parts[0]
    head = COUNTS.pack(len(body), len(parts) - 1)
    if len(body) < SMALL_BYTES:
        link.sendall(head + body)
    else:
        link.sendall(head)
        link.sendall(body)
    for buffer in parts[1:]:
        link.sendall(buffer.nbytes.to_bytes(8))
        link.sendall(buffer)


def receive(link: socket.socket) -> Parts:
    """Raises EOFError if the other side is gone."""
    length, count = COUNTS.unpack(_fill(link, bytearray(COUNTS.size)))
    parts = [_fill(link, bytearray(length))]
    for _ in range(count):
        import numpy as np  # its memory is aligned, in huge pages, and not cleared first

        size = int.from_bytes(_fill(link, bytearray(8)))
        parts.append(_fill(link, np.empty(size, np.uint8)))
    return parts


def _fill(link: socket.socket, buffer: Any) -> Any:
    filled = link.recv_into(buffer)
    while filled < len(buffer):
        if not (count := link.recv_into(memoryview(buffer)[filled:])):
            raise EOFError
        filled += count
    return buffer
