"""Carries spooled streams to a CIA, one after another, through any outage."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from yielory.islands.delivery import Delivery
from yielory.islands.spool import Leftover, Spool
from yielory.protocol.errors import RefusedError, StoreError
from yielory.protocol.messages import REPLIES, Ack, Refusal, View
from yielory.protocol.security import Secret
from yielory.protocol.transport import Connection

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 3.0
_LONGEST_SILENCE_SECONDS = 120.0
_DISCARD_SECONDS = 0.5


class Courier:
    """Belongs to one thread, which calls `step` over and over."""

    def __init__(
        self, address: str, secret: Secret | None, spool: Spool, leftovers: Iterable[Leftover]
    ) -> None:
        self.connection = Connection(address, secret)
        self.deliveries = deque(
            Delivery(replace(left.hello, leftover=True), left.first - 1, left.last)
            for left in leftovers
        )
        self.trouble: str | None = None  # why the CIA is not taking batches
        self.progressed_at = self._heard_at = time.monotonic()
        self._spool = spool
        self._silence_allowed = _SILENCE_SECONDS
        self._discarded = (0, 0.0)  # through which number, and when

    def step(self, wait: float, finishing: bool) -> View | None:
        """Send what is due, and take in at most one reply. Raises if refused for good."""
        delivery, now = self.deliveries[0], time.monotonic()
        if delivery.is_delivered and (delivery.hello.leftover or finishing) and delivery.greeted:
            if goodbye := delivery.farewell(now):
                # First, since the CIA forgets a closed stream and would take its batches again.
                self._spool.discard(delivery.hello.stream, delivery.spooled, close=True)
                self.connection.send(goodbye)
        else:
            for frame in delivery.frames(self._spool.get, now):
                self.connection.send(frame)
            self._discard_acknowledged(delivery, now)

        answer = self.connection.receive(wait)
        now = time.monotonic()
        if answer is None:
            self._check_silence(delivery, now)
            return None
        self._heard_at = now
        reply = REPLIES.decode(answer)
        if isinstance(reply, Ack):
            self._take_ack(delivery, reply, now)
        elif isinstance(reply, Refusal):
            self._take_refusal(delivery, reply)
        return reply if isinstance(reply, View) else None

    def deliver_leftovers(self, patience: float) -> bool:
        """For a courier with no stream of its own. False if the CIA stayed away."""
        with self.connection:
            while self.deliveries and time.monotonic() - self.progressed_at < patience:
                self.step(0.1, finishing=True)
        return not self.deliveries

    def _take_ack(self, delivery: Delivery, ack: Ack, now: float) -> None:
        if delivery.take(ack, now):
            self.progressed_at, self._silence_allowed = now, _SILENCE_SECONDS
        if self.trouble:
            log.warning("the CIA at %s is back", self.connection.address)
            self.trouble = None
        if delivery.closed:
            self.deliveries.popleft()
            self._discarded = (0, now)

    def _take_refusal(self, delivery: Delivery, refusal: Refusal) -> None:
        if refusal.code in ("unknown_stream", "name_contested", "unavailable"):
            delivery.start_over()
            if refusal.code == "unavailable":
                self._note_trouble(refusal.text)
        elif delivery.hello.leftover:
            log.warning("earlier batches stay in %s: %s", self._spool.path, refusal.text)
            self.deliveries.popleft()
            self.connection.reset()  # more refusals of that stream may be on their way
        else:
            raise RefusedError(refusal.text)

    def _check_silence(self, delivery: Delivery, now: float) -> None:
        busy = delivery.greeted and not delivery.is_delivered
        if now - self._heard_at < (self._silence_allowed if busy else _SILENCE_SECONDS):
            return
        if busy:  # perhaps only a slow line, on which starting afresh each time would never end
            self._silence_allowed = min(2 * self._silence_allowed, _LONGEST_SILENCE_SECONDS)
        self._note_trouble(f"no CIA answers at {self.connection.address}")
        self._heard_at = now
        self.connection.reset()
        delivery.start_over()

    def _note_trouble(self, text: str) -> None:
        if self.trouble is None:
            log.warning("%s; working on, and spooling what happens until it is back", text)
        self.trouble = text

    def _discard_acknowledged(self, delivery: Delivery, now: float) -> None:
        through, when = self._discarded
        if delivery.acknowledged > through and now - when > _DISCARD_SECONDS:
            self._discarded = (delivery.acknowledged, now)
            with contextlib.suppress(StoreError):  # harmless: the CIA ignores a repeat
                self._spool.discard(delivery.hello.stream, delivery.acknowledged)
