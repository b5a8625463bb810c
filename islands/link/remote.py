"""A link over ZeroMQ. One background thread owns the socket, so choosing never waits on it."""

import logging
import threading
import time
from collections import deque

from yielory.islands.link.base import Drain, Link
from yielory.islands.link.delivery import STALL_SECONDS, Delivery
from yielory.islands.link.outbox import Outbox
from yielory.islands.link.sender import BatchSender
from yielory.islands.link.spool import Spool, UndeliveredStream
from yielory.protocol.addresses import Address
from yielory.protocol.errors import YieloryError
from yielory.protocol.limits import HEARTBEAT_SECONDS
from yielory.protocol.messages import REQUESTS, Hello, Poll, View
from yielory.protocol.security import Secret

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.03
# While the CIA lags or is away, fewer and larger batches cost both sides less.
_BACKLOG_BATCH_SECONDS = 0.75
_POLL_SECONDS = 0.25
_STARVED_SECONDS = 0.6
_CATCH_UP_SECONDS = 0.005
# Together, a task's islands send and ask at most this often, however many they are.
_BATCHES_PER_SECOND = 1000
_EXPERIENCE_VIEWS_PER_SECOND = 50
_INBOX_BYTES = 16 << 20


def batch_period(islands: int) -> float:
    return max(BATCH_SECONDS, min(_BACKLOG_BATCH_SECONDS, islands / _BATCHES_PER_SECOND))


def experience_period(islands: int) -> float:
    return max(_POLL_SECONDS, islands / _EXPERIENCE_VIEWS_PER_SECOND)


class RemoteLink(Link):
    def __init__(
        self,
        address: str,
        secret: Secret | None,
        spool: Spool,
        undelivered: list[UndeliveredStream],
        hello: Hello,
        drain: Drain,
        inbox: deque[View],
        pools: bool,
    ) -> None:
        super().__init__(hello, drain, inbox, pools)
        self._spool = spool
        Address.parse(address)  # before the spool holds a stream that goes nowhere
        spool.open_stream(hello)
        self._sender = BatchSender(address, secret, spool, undelivered)
        self._delivery = Delivery(hello)
        self._sender.deliveries.append(self._delivery)

        self.outbox = Outbox(spool, self._delivery, drain)
        self._stored_at = self._stepped_at = 0.0
        self._islands = 1

        self._changed = threading.Condition()
        # A sync is over once a view answers a poll that was made after the sync began.
        self._syncs_begun = self._syncs_done = 0
        self._poll: Poll | None = None  # the one that is out
        self._poll_covers = 0
        self._polls = 0
        self._polled_at = self._pooled_at = -HEARTBEAT_SECONDS
        self._closing, self._patience = threading.Event(), 0.0
        self._thread = threading.Thread(target=self._run, name="yielory-link", daemon=True)
        self._thread.start()

    @property
    def is_reachable(self) -> bool:
        return self._sender.outage is None and self.error is None

    @property
    def has_reached_cia(self) -> bool:
        return self._sender.has_had_reply

    @property
    def gains_from_others(self) -> bool:
        return self._pools and self._islands > 1

    def flush_soon(self) -> None:
        self._stored_at = 0.0
        self._sender.connection.wake()

    def catch_up(self) -> None:
        # C code that holds the interpreter's lock lets our thread take one step per episode.
        if time.monotonic() - self._stepped_at > _STARVED_SECONDS:
            self._store_due()
            self._stepped_at = time.monotonic()
            time.sleep(_CATCH_UP_SECONDS)

    def flush(self) -> None:
        self.outbox.await_hold()
        self._store_due()
        if self.outbox.error:
            raise self.outbox.error

    def sync(self, timeout: float) -> bool:
        self._store_due()
        spooled = self._delivery.spooled
        with self._changed:
            self._syncs_begun += 1
            mine = self._syncs_begun

            def done() -> bool:
                return self._syncs_done >= mine and self._delivery.acknowledged >= spooled

            self._sender.connection.wake()
            self._changed.wait_for(lambda: done() or self.error is not None, timeout)
        if self.error:
            raise self.error
        return done()

    def close(self, patience: float) -> bool:
        self.outbox.await_hold()
        self._store_due()
        self._patience = patience
        self._closing.set()
        self._sender.connection.wake()
        self._thread.join()
        if dropped := self.outbox.dropped:
            log.warning("the statistics of %s episodes found no room", f"{dropped:,}")
        delivered = all(delivery.is_delivered for delivery in self._sender.deliveries)
        if not delivered and not self.error:
            path = self._spool.path
            fate = f"stay in {path}, and the next start delivers them" if path else "are dropped"
            log.warning("the CIA stayed away: the episodes that it has not got %s", fate)
        return delivered

    def _run(self) -> None:
        try:
            with self._sender.connection:
                while not self._closing.is_set():
                    self._step()
                self._sender.finish(self._patience)
        except YieloryError as error:
            with self._changed:
                self.error = error
                self._changed.notify_all()
            self._run_without_cia()

    def _run_without_cia(self) -> None:
        self._closing.wait(_POLL_SECONDS)  # time for an owner to say that it raises the error
        if self.logs_error:
            log.error("this island works without its CIA: %s", self.error)
        # What is recorded must not pile up in memory. Only a later start could deliver it.
        while not self._closing.wait(BATCH_SECONDS):
            self._store_due() if self._spool.path else self._drain()
        if self._delivery.is_delivered:
            self._sender.discard(self._delivery, close=True)

    def _step(self) -> None:
        now = self._stepped_at = time.monotonic()
        delivery = self._delivery
        lagging = delivery.spooled - delivery.acknowledged > 2
        period = _BACKLOG_BATCH_SECONDS if lagging else batch_period(self._islands)
        if now - self._stored_at >= period:
            self._store_due()
        wait = max(0.001, min(_POLL_SECONDS, self._stored_at + period - now))
        if delivery.is_open:
            if self._syncs_begun > self._syncs_done and not delivery.all_sent:
                wait = 0.0 if not lagging else wait  # the poll follows the batches at once
            else:
                self._ask_for_view(now)
        resets = self._sender.resets
        view = self._sender.step(wait)
        if view and self._poll and view.ticket == self._poll.ticket:
            self._take_view(view, self._poll)
        elif self._sender.resets != resets:
            self._poll = None
        if self._syncs_begun:
            with self._changed:
                self._changed.notify_all()

    def _ask_for_view(self, now: float) -> None:
        syncing = self._syncs_begun > self._syncs_done
        period = experience_period(self._islands)
        if self._poll is not None:
            due = now - self._polled_at > STALL_SECONDS
        else:
            due = syncing or now - self._polled_at >= min(period, HEARTBEAT_SECONDS)
        if not due:
            return
        pooling = self._pools and (syncing or now - self._pooled_at >= period)
        self._polls += 1
        self._poll_covers, self._polled_at = self._syncs_begun, now
        if syncing and not self._delivery.all_sent:
            self._poll_covers = self._syncs_done
        self._poll = Poll(
            self.hello.stream, self._polls, self._cursor if pooling else None, self._store
        )
        self._sender.connection.send(REQUESTS.encode(self._poll))

    def _take_view(self, view: View, poll: Poll) -> None:
        if poll.cursor is not None:
            self._cursor, self._store, self._pooled_at = view.cursor, view.store, self._polled_at
        self._poll, self._islands = None, view.islands
        try:
            if self._inbox and not self._inbox[-1].shared.runs.size:
                self._inbox.pop()
            while sum(len(v.shared.runs.packed_features) for v in list(self._inbox)) > _INBOX_BYTES:
                self._inbox.popleft()
        except IndexError:
            pass  # the selector has just emptied it
        self._inbox.append(view)
        self._syncs_done = self._poll_covers

    def _store_due(self) -> None:
        self._stored_at = time.monotonic()
        self.outbox.store_due()
