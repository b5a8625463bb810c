"""Sends spooled streams to a CIA, through any outage."""

import contextlib
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from yielory.islands.link.delivery import Delivery
from yielory.islands.link.spool import Spool, UndeliveredStream
from yielory.protocol.errors import OtherHostError, RefusedError, StoreError
from yielory.protocol.messages import REPLIES, Ack, Refusal, View
from yielory.protocol.security import Secret
from yielory.protocol.transport import Connection

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 3.0
_LONGEST_SILENCE_SECONDS = 120.0
# A step that overruns by more than this was held up on our side, and says nothing of the CIA.
_OVERRUN_SECONDS = 0.25
_DISCARD_SECONDS = 0.5
_PATIENCE = 5.0  # seconds


class BatchSender:
    """Belongs to one thread, which calls `step` over and over. The streams go one after another."""

    def __init__(
        self,
        address: str,
        secret: Secret | None,
        spool: Spool,
        undelivered: Iterable[UndeliveredStream],
    ) -> None:
        self.connection = Connection(address, secret)
        self.deliveries = deque(
            Delivery(replace(left.hello, leftover=True), left.first - 1, left.last)
            for left in undelivered
        )
        for delivery in self.deliveries:
            delivery.is_complete = True
        self.outage: str | None = None  # why the CIA is not taking batches
        self.has_had_reply = False
        self.resets = 0  # after each, what was sent before may never be answered
        self.progressed_at = self._discarded_at = time.monotonic()
        self._spool = spool
        self._silence, self._silence_allowed = 0.0, _SILENCE_SECONDS
        self._reconnections = 0
        self._cannot_store = False

    def step(self, wait: float) -> View | None:
        """Send what is due, and take in at most one reply. Raises if refused for good."""
        started = time.monotonic()
        for delivery in self._active():
            for frame in delivery.frames(self._spool.get, started):
                self.connection.send(frame)
        self._discard_acknowledged(started)

        answer = self.connection.receive(wait)
        now = time.monotonic()
        if self._reconnections != self.connection.reconnections:
            self._reconnections = self.connection.reconnections
            self._resend()
        if answer is None:
            self._handle_silence(min(now - started, wait + _OVERRUN_SECONDS))
            return None
        self._silence, self.has_had_reply = 0.0, True
        reply = REPLIES.decode(answer)
        if isinstance(reply, Ack):
            self._take_ack(reply, now)
        elif isinstance(reply, Refusal):
            self._take_refusal(reply)
        return reply if isinstance(reply, View) else None

    def finish(self, patience: float) -> bool:
        """Deliver everything and hang up. False if the CIA made no progress for that long."""
        self.progressed_at = time.monotonic()
        for delivery in self.deliveries:
            delivery.is_complete = True
        with self.connection:
            while self.deliveries:
                self.step(min(0.1, patience))
                if time.monotonic() - self.progressed_at > patience * self._deadline_factor():
                    break
        return all(delivery.is_delivered for delivery in self.deliveries)

    def _active(self) -> Iterable[Delivery]:
        return itertools.islice(self.deliveries, 1)

    def _deadline_factor(self) -> float:
        return max((delivery.deadline_factor for delivery in self._active()), default=1.0)

    def _expects_answers(self) -> bool:
        return True  # an island polls even when it has nothing to deliver

    def _take_ack(self, ack: Ack, now: float) -> None:
        delivery = next((d for d in self._active() if d.hello.stream == ack.stream), None)
        if delivery is None:
            return
        if delivery.take(ack, now):
            self.progressed_at, self._cannot_store = now, False
        if delivery.is_delivered:
            self._silence_allowed = _SILENCE_SECONDS
        # A CIA with a full disk still answers a hello.
        if self.outage and (delivery.is_delivered or not self._cannot_store):
            log.warning("the CIA at %s is back", self.connection.address)
            self.outage = None
        if delivery.closed:
            self.deliveries.remove(delivery)
            self.discard(delivery, close=True)

    def _take_refusal(self, refusal: Refusal) -> None:
        if refusal.code in ("unknown_stream", "name_contested", "unavailable"):
            self._resend()
            if refusal.code == "unavailable":
                self._cannot_store = True
                self._report_outage(refusal.text)
            return
        delivery = self.deliveries[0]
        if not (delivery.hello.leftover and delivery.is_complete) or refusal.code == "version":
            raise RefusedError(refusal.text)
        self.deliveries.popleft()
        self.connection.reset()  # more refusals of that stream may be on their way
        if delivery.is_delivered:
            self.discard(delivery, close=True)
        else:
            log.warning("earlier batches stay in %s: %s", self._spool.path, refusal.text)

    def _handle_silence(self, seconds: float) -> None:
        self._silence = self._silence + seconds if self._expects_answers() else 0.0
        busy = any(d.is_open and not d.is_delivered for d in self._active())
        if self._silence < (
            self._silence_allowed * self._deadline_factor() if busy else _SILENCE_SECONDS
        ):
            return
        if busy:  # perhaps only a slow line, on which starting afresh each time would never end
            self._silence_allowed = min(2 * self._silence_allowed, _LONGEST_SILENCE_SECONDS)
        self._report_outage(self.connection.no_reply_text("CIA"))
        self._silence = 0.0
        self.connection.reset()
        self._resend()

    def _resend(self) -> None:
        self.resets += 1
        for delivery in self._active():
            delivery.rewind()

    def _report_outage(self, text: str) -> None:
        if self.outage is None:
            log.warning("%s; working on, and spooling what happens until it is back", text)
        self.outage = text

    def _discard_acknowledged(self, now: float) -> None:
        if now - self._discarded_at > _DISCARD_SECONDS:
            self._discarded_at = now
            for delivery in self._active():
                if delivery.acknowledged > delivery.discarded:
                    self.discard(delivery)

    def discard(self, delivery: Delivery, close: bool = False) -> None:
        """Take what the CIA has out of the spool, and with `close` the stream itself."""
        delivery.discarded = delivery.acknowledged
        with contextlib.suppress(StoreError):  # harmless: the CIA ignores a repeat
            self._spool.discard(delivery.hello.stream, delivery.acknowledged, close)


def deliver_leftovers(
    spools: Iterable[Path], is_running: Callable[[str], bool], address: str, secret: Secret | None
) -> bool:
    """Deliver what islands that have ended had spooled. False if the CIA is away."""
    for path in spools:
        with contextlib.suppress(OtherHostError), contextlib.closing(Spool(path)) as spool:
            streams = [s for s in spool.undelivered(None) if not is_running(s.hello.island)]
            if streams and not BatchSender(address, secret, spool, streams).finish(_PATIENCE):
                return False
    return True
