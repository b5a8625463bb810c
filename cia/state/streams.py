"""How far each island process's numbered batches have got. This is what makes a repeat harmless."""

from collections.abc import Collection

import msgspec

from yielory.protocol.limits import MAX_ISLANDS
from yielory.protocol.messages import Hello

MAX_OPEN_STREAMS = 4 * MAX_ISLANDS
MAX_CLOSED_STREAMS = 2 * MAX_ISLANDS


class Stream(msgspec.Struct):
    task: str
    island: str
    serial: int  # marks its runs in the pool
    cursor: int
    leftover: bool


class Streams(msgspec.Struct):
    open: dict[str, Stream] = {}
    # Their cursors, since a dead connection's frames can still arrive after the goodbye.
    closed: dict[str, int] = {}
    opened: int = 0

    def begin(self, hello: Hello) -> Stream:
        self.opened += 1
        twin = self.open.get(hello.twin)
        stream = self.open[hello.stream] = Stream(
            hello.task.name,
            hello.island,
            twin.serial if twin else self.opened,
            max(hello.delivered, self.closed.pop(hello.stream, 0)),
            hello.leftover,
        )
        return stream

    def end(self, name: str) -> None:
        """If its island lives, that says hello again and goes on where it was."""
        self.closed[name] = self.open.pop(name).cursor
        if len(self.closed) > MAX_CLOSED_STREAMS:
            del self.closed[next(iter(self.closed))]

    def end_those_of(self, task: str, islands: Collection[str]) -> None:
        for name, stream in list(self.open.items()):
            if stream.island in islands and stream.task == task:
                self.end(name)

    def make_room(self) -> None:
        while len(self.open) >= MAX_OPEN_STREAMS:
            self.end(next(iter(self.open)))
