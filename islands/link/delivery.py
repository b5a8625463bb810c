"""The sending side of one stream: what to send next, given the replies so far. It does no I/O."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from yielory.protocol.limits import MAX_FRAME_BYTES, MAX_UNACKNOWLEDGED
from yielory.protocol.messages import REQUESTS, Ack, Batch, Goodbye, Hello
from yielory.protocol.runs import Runs

RETRY_SECONDS = 0.5
# With batches out and no acknowledgement for this long, they are taken for lost.
STALL_SECONDS = 2.0
_LONGEST_STALL_SECONDS = 60.0
# While no more than this many are waiting, a batch is sent without reading it back from disk.
_SHORT_BACKLOG = 4
_BYTES_PER_DEADLINE = 500_000


class Delivery:
    """Invariant: acknowledged <= sent <= spooled.

    The CIA takes only the next number, so resending is always safe. Greeting it again tells us
    where it stands, after its restart or ours. Only `add` may be called from another thread.
    """

    def __init__(self, hello: Hello, acknowledged: int = 0, spooled: int = 0) -> None:
        self.hello = hello
        self.acknowledged = self._sent = self.discarded = acknowledged
        self.spooled = spooled
        self.is_complete = False  # no batch will be added, so a goodbye follows the last
        self.is_open = False
        self.closed = False
        self._in_memory: dict[int, bytes] = {}
        self._in_flight: dict[int, int] = {}  # number -> bytes
        self._retry_at = 0.0
        self._progressed_at = 0.0
        self._stall_allowed = STALL_SECONDS

    @property
    def is_delivered(self) -> bool:
        return self.acknowledged == self.spooled

    @property
    def all_sent(self) -> bool:
        return self.is_open and self._sent == self.spooled

    @property
    def bytes_in_memory(self) -> int:
        return sum(map(len, list(self._in_memory.values())))

    @property
    def deadline_factor(self) -> float:
        """By what factor to stretch a deadline, since the next batch may be on a slow line."""
        return 1 + self._in_flight.get(self.acknowledged + 1, 0) / _BYTES_PER_DEADLINE

    def add(self, frame: bytes, on_disk: bool = True) -> None:
        """Take on batch number `spooled + 1`."""
        if not on_disk or self.spooled - self.acknowledged < _SHORT_BACKLOG:
            self._in_memory[self.spooled + 1] = frame
        self.spooled += 1

    def frames(self, fetch: Callable[[str, int], bytes | None], now: float) -> Iterator[bytes]:
        """What is due: a hello, batches or a goodbye."""
        if (
            self._in_flight
            and now - self._progressed_at > self._stall_allowed * self.deadline_factor
        ):
            # Perhaps only a slow line, which resending at a steady pace would choke.
            self._stall_allowed = min(2 * self._stall_allowed, _LONGEST_STALL_SECONDS)
            self.rewind()
        if not self.is_open or (self.is_complete and self.is_delivered):
            if now >= self._retry_at:
                self._retry_at = now + RETRY_SECONDS
                hello = replace(self.hello, delivered=self.acknowledged)
                yield REQUESTS.encode(Goodbye(hello.stream) if self.is_open else hello)
            return
        while (
            self._sent < min(self.spooled, self.acknowledged + MAX_UNACKNOWLEDGED)
            and sum(self._in_flight.values()) < MAX_FRAME_BYTES
        ):
            if not self._in_flight:
                self._progressed_at = now
            stream, number = self.hello.stream, self._sent + 1
            frame = self._in_memory.get(number) or fetch(stream, number)
            # A batch that found no room on disk has died with its process.
            frame = frame or REQUESTS.encode(Batch(stream, number, 0.0, Runs()))
            self._sent, self._in_flight[number] = number, len(frame)
            yield frame

    def take(self, ack: Ack, now: float) -> bool:
        """True if it brought progress."""
        if ack.stream != self.hello.stream:
            return False
        newly = range(self.acknowledged + 1, min(ack.number, self.spooled) + 1)
        for number in newly:
            self._in_memory.pop(number, None)
            self._in_flight.pop(number, None)
            self.acknowledged, self._progressed_at = number, now
        self._sent = max(self._sent, self.acknowledged)
        if self.is_delivered:
            self._stall_allowed = STALL_SECONDS
        self.closed |= ack.closed
        if not self.is_open:
            self.is_open, self._retry_at = True, 0.0
        return bool(newly) or ack.closed

    def rewind(self) -> None:
        self.is_open = False
        self._sent = self.acknowledged
        self._in_flight.clear()
