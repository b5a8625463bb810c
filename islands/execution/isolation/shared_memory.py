"""Passes a call's large buffers through shared memory, where they also serve as snapshots."""

import mmap
import os
import tempfile
from itertools import accumulate
from typing import IO, Any

# The memory is kept for the next call, since new pages take longer than the copy. More than this
# goes through the socket.
MAX_BYTES = 1 << 28


def anonymous_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("yielory"), "r+b")
    return tempfile.TemporaryFile()


class SharedBuffers:
    """Buffers that lie end to end in a file, which the caller writes and the worker reads."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._memory = descriptor, memoryview(b"")

    def _views(self, sizes: list[int]) -> list[memoryview]:
        if (total := sum(sizes)) > len(self._memory):
            self._memory = memoryview(mmap.mmap(self._descriptor, total))
        ends = accumulate(sizes)
        return [self._memory[end - size : end] for size, end in zip(sizes, ends, strict=True)]

    def write(self, buffers: list[Any]) -> list[int]:
        import numpy as np  # its copy lets other threads run

        sizes = [buffer.nbytes for buffer in buffers]
        if sum(sizes) > len(self._memory):
            os.ftruncate(self._descriptor, sum(sizes))
        for view, buffer in zip(self._views(sizes), buffers, strict=True):
            np.asarray(view)[:] = buffer
        return sizes

    def read(self, sizes: list[int]) -> tuple[list[Any], dict[int, memoryview]]:
        """Private copies of the buffers, and the originals by the address of each copy."""
        import numpy as np

        copies = [np.array(view) for view in self._views(sizes)]
        addresses = (copy.ctypes.data for copy in copies)
        return copies, dict(zip(addresses, self._views(sizes), strict=True))
