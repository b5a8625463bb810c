"""The sending side of one stream: what to send next, given the replies so far. It does no I/O."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from yielory.protocol.limits import MAX_FRAME_BYTES, MAX_UNACKNOWLEDGED
from yielory.protocol.messages import REQUESTS, Ack, Goodbye, Hello

RETRY_SECONDS = 0.5
# With batches out and no acknowledgement for this long, they are taken for lost.
STALL_SECONDS = 2.0


class Delivery:
    """Invariant: acknowledged <= sent <= spooled.

    The CIA takes only the next number, so resending is always safe. Greeting it again tells us
    where it stands, after its restart or ours.
    """

    def __init__(self, hello: Hello, acknowledged: int = 0, spooled: int = 0) -> None:
        self.hello = hello
        self.acknowledged = self._sent = acknowledged
        self.spooled = spooled
        self.greeted = False
        self.closed = False
        self._in_flight: dict[int, int] = {}  # number -> bytes
        self._retry_at = 0.0
        self._progressed_at = 0.0

    @property
    def is_delivered(self) -> bool:
        return self.acknowledged == self.spooled

    @property
    def all_sent(self) -> bool:
        return self.greeted and self._sent == self.spooled

    def frames(self, fetch: Callable[[str, int], bytes], now: float) -> Iterator[bytes]:
        if self.greeted and self._in_flight and now - self._progressed_at > STALL_SECONDS:
            self.start_over()
        if not self.greeted:
            if now >= self._retry_at:
                self._retry_at = now + RETRY_SECONDS
                yield REQUESTS.encode(replace(self.hello, delivered=self.acknowledged))
            return
        while (
            self._sent < min(self.spooled, self.acknowledged + MAX_UNACKNOWLEDGED)
            and sum(self._in_flight.values()) < MAX_FRAME_BYTES
        ):
            if not self._in_flight:
                self._progressed_at = now
            frame = fetch(self.hello.stream, self._sent + 1)
            self._sent += 1
            self._in_flight[self._sent] = len(frame)
            yield frame

    def farewell(self, now: float) -> bytes | None:
        """The goodbye, when it is time to say or repeat it."""
        if now < self._retry_at:
            return None
        self._retry_at = now + RETRY_SECONDS
        return REQUESTS.encode(Goodbye(self.hello.stream))

    def take(self, ack: Ack, now: float) -> bool:
        """True if it brought progress."""
        if ack.stream != self.hello.stream:
            return False
        number = min(ack.number, self.spooled)
        progressed = number > self.acknowledged
        self.closed |= ack.closed
        self.acknowledged = max(self.acknowledged, number)
        self._sent = max(self._sent, self.acknowledged)
        self._in_flight = {n: size for n, size in self._in_flight.items() if n > self.acknowledged}
        if progressed:
            self._progressed_at = now
        if not self.greeted:
            self.greeted, self._retry_at = True, 0.0
        return progressed

    def start_over(self) -> None:
        self.greeted = False
        self._sent = self.acknowledged
        self._in_flight.clear()
