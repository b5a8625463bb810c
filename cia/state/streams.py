"""The last batch number taken from each island process, so that repeated batches are ignored."""

from collections.abc import Collection

import msgspec

from yielory.protocol.limits import MAX_ISLANDS
from yielory.protocol.messages import Hello

MAX_OPEN_STREAMS = 4 * MAX_ISLANDS
MAX_CLOSED_STREAMS = 2 * MAX_ISLANDS


class StreamState(msgspec.Struct):
    task: str
    island: str
    serial: int  # marks its runs in the pool
    cursor: int
    leftover: bool


class StreamTable(msgspec.Struct):
    open: dict[str, StreamState] = {}
    # Their cursors, since a dead connection's frames can still arrive after the goodbye.
    closed: dict[str, int] = {}
    opened: int = 0

    def begin(self, hello: Hello) -> StreamState:
        self.opened += 1
        twin = self.open.get(hello.twin)
        stream = self.open[hello.stream] = StreamState(
            hello.task.name,
            hello.island,
            twin.serial if twin else self.opened,
            max(hello.delivered, self.closed.pop(hello.stream, 0)),
            hello.leftover,
        )
        return stream

    def end(self, name: str) -> None:
        """An island that is still alive says hello again, and resumes from this cursor."""
        self.closed[name] = self.open.pop(name).cursor
        if len(self.closed) > MAX_CLOSED_STREAMS:
            del self.closed[next(iter(self.closed))]

    def end_for_islands(self, task: str, islands: Collection[str]) -> None:
        for name, stream in list(self.open.items()):
            if stream.island in islands and stream.task == task:
                self.end(name)

    def make_room(self) -> None:
        while len(self.open) >= MAX_OPEN_STREAMS:
            self.end(next(iter(self.open)))
