"""A link over ZeroMQ. One background thread owns the socket, so choosing never waits on it."""

import logging
import threading
import time
from collections import deque

from yielory.islands.courier import Courier
from yielory.islands.delivery import STALL_SECONDS, Delivery
from yielory.islands.link import Drain, Link
from yielory.islands.recorder import Draft
from yielory.islands.spool import Leftover, Spool
from yielory.protocol.errors import StoreError, YieloryError
from yielory.protocol.limits import HEARTBEAT_SECONDS
from yielory.protocol.messages import REQUESTS, Hello, Poll, View
from yielory.protocol.security import Secret

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.04
# While the CIA lags or is away, fewer and larger batches cost both sides less.
_BACKLOG_BATCH_SECONDS = 0.5
_POLL_SECONDS = 0.25
# Together, a task's islands send and ask at most this often, however many they are.
_BATCHES_PER_SECOND = 1000
_EXPERIENCE_VIEWS_PER_SECOND = 50
_UNSPOOLED_DRAFTS = 32
_INBOX_BYTES = 16 << 20


class RemoteLink(Link):
    def __init__(
        self,
        address: str,
        secret: Secret | None,
        spool: Spool,
        leftovers: list[Leftover],
        hello: Hello,
        drain: Drain,
        inbox: deque[View],
        pools: bool,
    ) -> None:
        super().__init__(hello, drain, inbox, pools)
        self._spool = spool
        self._courier = Courier(address, secret, spool, leftovers)
        self._delivery = Delivery(hello)
        self._courier.deliveries.append(self._delivery)
        spool.open_stream(hello)

        self._sealing = threading.Lock()
        self._unspooled: deque[Draft] = deque()
        self._spool_is_failing = False
        self._sealed_at = 0.0
        self._islands = 1

        self._changed = threading.Condition()
        # A sync is over once a view answers a poll that was made after the sync began.
        self._syncs_begun = self._syncs_done = 0
        self._poll: Poll | None = None  # the one that is out
        self._poll_covers = 0
        self._polls = 0
        self._polled_at = self._pooled_at = -HEARTBEAT_SECONDS
        self._patience: float | None = None  # set by close
        self._thread = threading.Thread(target=self._work, name="yielory-link", daemon=True)
        self._thread.start()

    @property
    def is_reachable(self) -> bool:
        return self._courier.trouble is None and self.error is None

    def hurry(self) -> None:
        self._sealed_at = 0.0
        self._courier.connection.wake()

    def flush(self) -> None:
        with self._sealing:
            self._sealed_at = time.monotonic()
            self._unspooled += self._drain()
            while self._unspooled:
                draft, number = self._unspooled[0], self._delivery.spooled + 1
                frame = REQUESTS.encode(draft.batch(self.hello.stream, number, time.time()))
                self._spool.put(self.hello, number, frame, draft.episodes, draft.results)
                self._unspooled.popleft()
                self._delivery.spooled = number

    def sync(self, timeout: float) -> bool:
        self._flush_or_hold()
        spooled = self._delivery.spooled
        with self._changed:
            self._syncs_begun += 1
            mine = self._syncs_begun

            def done() -> bool:
                return self._syncs_done >= mine and self._delivery.acknowledged >= spooled

            self._courier.connection.wake()
            self._changed.wait_for(lambda: done() or self.error is not None, timeout)
        if self.error:
            raise self.error
        return done()

    def close(self, patience: float) -> bool:
        self._flush_or_hold()
        self._courier.progressed_at = time.monotonic()
        self._patience = patience
        self._courier.connection.wake()
        self._thread.join()
        return not self._unspooled and all(d.is_delivered for d in self._courier.deliveries)

    def _work(self) -> None:
        with self._courier.connection:
            try:
                while self._courier.deliveries and not self._out_of_patience():
                    self._turn()
            except YieloryError as error:
                with self._changed:
                    self.error = error
                    self._changed.notify_all()
        if self.error and self._patience is None:
            log.error("this island works on alone: %s", self.error)
            # Keep spooling, or what is recorded would pile up in memory.
            while self._patience is None:
                self._flush_or_hold()
                time.sleep(BATCH_SECONDS)

    def _out_of_patience(self) -> bool:
        return self._patience is not None and (
            time.monotonic() - self._courier.progressed_at > self._patience
        )

    def _turn(self) -> None:
        now, delivery = time.monotonic(), self._delivery
        lagging = delivery.spooled - delivery.acknowledged > 2
        period = min(_BACKLOG_BATCH_SECONDS, 1 if lagging else self._islands / _BATCHES_PER_SECOND)
        period = max(period, BATCH_SECONDS)
        finishing = self._patience is not None
        if now - self._sealed_at >= period and not finishing:
            self._flush_or_hold()
        wait = max(0.001, self._sealed_at + period - now) if not finishing else BATCH_SECONDS
        if not finishing and delivery.greeted:
            if self._syncs_begun > self._syncs_done and not delivery.all_sent:
                wait = 0.0 if not lagging else wait  # the poll follows the batches at once
            else:
                self._ask_for_view(now)
        view = self._courier.step(wait, finishing)
        if view and self._poll and view.ticket == self._poll.ticket:
            self._take_view(view, self._poll)
        if self._syncs_begun:
            with self._changed:
                self._changed.notify_all()

    def _ask_for_view(self, now: float) -> None:
        syncing = self._syncs_begun > self._syncs_done
        period = max(_POLL_SECONDS, self._islands / _EXPERIENCE_VIEWS_PER_SECOND)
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
        self._courier.connection.send(REQUESTS.encode(self._poll))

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

    def _flush_or_hold(self) -> None:
        try:
            self.flush()
            self._spool_is_failing = False
        except StoreError as error:
            if not self._spool_is_failing:
                log.error("%s; only the latest statistics are kept until it can be written", error)
            self._spool_is_failing = True
            with self._sealing:
                while len(self._unspooled) > _UNSPOOLED_DRAFTS:
                    self._unspooled.popleft()
