"""A link over ZeroMQ. One background thread owns the socket, so choosing never waits on it."""

import logging
import math
import threading
import time
from collections import deque

from yielory.islands.link.base import Drain, Link
from yielory.islands.link.delivery import STALL_SECONDS, Delivery
from yielory.islands.link.recorder import PendingBatch
from yielory.islands.link.sender import BatchSender
from yielory.islands.link.spool import Spool, UndeliveredStream
from yielory.protocol.addresses import Address
from yielory.protocol.errors import StoreError, YieloryError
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
_UNSPOOLED_BYTES = 32 << 20
_COMPLAINT_SECONDS = 60.0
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
        leftovers: list[UndeliveredStream],
        hello: Hello,
        drain: Drain,
        inbox: deque[View],
        pools: bool,
    ) -> None:
        super().__init__(hello, drain, inbox, pools)
        self._spool = spool
        Address.parse(address)  # before the spool holds a stream that goes nowhere
        spool.open_stream(hello)
        self._sender = BatchSender(address, secret, spool, leftovers)
        self._delivery = Delivery(hello)
        self._sender.deliveries.append(self._delivery)

        self._sealing = threading.Lock()
        self._unsealed: deque[tuple[float, PendingBatch]] = deque()  # each with the end of its hold
        self._held_until, self._stopped_at = 0.0, math.inf
        self.store_error: StoreError | None = None  # results cannot be kept
        self._dropped = 0  # episodes
        self._complained_at = -_COMPLAINT_SECONDS
        self._sealed_at = self._turned_at = 0.0
        self._islands = 1

        self._changed = threading.Condition()
        # A sync is over once a view answers a poll that was made after the sync began.
        self._syncs_begun = self._syncs_done = 0
        self._poll: Poll | None = None  # the one that is out
        self._poll_covers = 0
        self._polls = 0
        self._polled_at = self._pooled_at = -HEARTBEAT_SECONDS
        self._closing, self._patience = threading.Event(), 0.0
        self._thread = threading.Thread(target=self._work, name="yielory-link", daemon=True)
        self._thread.start()

    @property
    def is_reachable(self) -> bool:
        return self._sender.trouble is None and self.error is None

    @property
    def has_met_cia(self) -> bool:
        return self._sender.has_heard

    def hurry(self) -> None:
        self._sealed_at = 0.0
        self._sender.connection.wake()

    def catch_up(self) -> None:
        # C code that holds the interpreter's lock lets our thread take one step per episode.
        if time.monotonic() - self._turned_at > _STARVED_SECONDS:
            self._seal_due()
            self._turned_at = time.monotonic()
            time.sleep(_CATCH_UP_SECONDS)

    def hold(self, seconds: float) -> None:
        """Store no result before this time is up, so that `stop_storing` can still drop it."""
        self._held_until = max(self._held_until, time.monotonic() + seconds)

    def stop_storing(self) -> None:
        """Drop the results that are still held. Safe in a signal handler."""
        self._stopped_at = min(self._stopped_at, time.monotonic())

    def await_hold(self) -> bool:
        """False if the results are to be dropped."""
        if (left := self._held_until - time.monotonic()) > 0 and self._stopped_at == math.inf:
            time.sleep(left)
        return self._held_until < self._stopped_at

    def flush(self) -> None:
        self.await_hold()
        self._seal_due()
        if self.store_error:
            raise self.store_error

    def divert(self) -> Drain:
        """From now on this link only fetches views, and the caller takes the drafts."""
        with self._sealing:
            drain, self._drain = self._drain, list
        return drain

    def sync(self, timeout: float) -> bool:
        self._seal_due()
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
        self.await_hold()
        self._seal_due()
        self._patience = patience
        self._closing.set()
        self._sender.connection.wake()
        self._thread.join()
        if self._dropped:
            log.warning("the statistics of %s episodes found no room", f"{self._dropped:,}")
        return not self._unsealed and all(d.is_delivered for d in self._sender.deliveries)

    def _work(self) -> None:
        try:
            with self._sender.connection:
                while not self._closing.is_set():
                    self._turn()
                self._sender.finish(self._patience)
        except YieloryError as error:
            with self._changed:
                self.error = error
                self._changed.notify_all()
            self._work_alone()

    def _work_alone(self) -> None:
        self._closing.wait(_POLL_SECONDS)  # time for an owner to say that it raises the error
        if self.logs_error:
            log.error("this island works without its CIA: %s", self.error)
        # What is recorded must not pile up in memory. Only a later start could deliver it.
        while not self._closing.wait(BATCH_SECONDS):
            self._seal_due() if self._spool.path else self._drain()
        if self._delivery.is_delivered:
            self._sender.discard(self._delivery, close=True)

    def _turn(self) -> None:
        now = self._turned_at = time.monotonic()
        delivery = self._delivery
        lagging = delivery.spooled - delivery.acknowledged > 2
        period = _BACKLOG_BATCH_SECONDS if lagging else batch_period(self._islands)
        if now - self._sealed_at >= period:
            self._seal_due()
        wait = max(0.001, min(_POLL_SECONDS, self._sealed_at + period - now))
        if delivery.greeted:
            if self._syncs_begun > self._syncs_done and not delivery.all_sent:
                wait = 0.0 if not lagging else wait  # the poll follows the batches at once
            else:
                self._ask_for_view(now)
        setbacks = self._sender.setbacks
        view = self._sender.step(wait)
        if view and self._poll and view.ticket == self._poll.ticket:
            self._take_view(view, self._poll)
        elif self._sender.setbacks != setbacks:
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

    def _seal_due(self) -> None:
        with self._sealing:
            self._sealed_at = time.monotonic()
            drafts = self._drain()
            self._unsealed += [(self._held_until, draft) for draft in drafts]
            due, now = [], time.monotonic()
            while self._unsealed and self._unsealed[0][0] <= min(now, self._stopped_at):
                due.append(self._unsealed.popleft()[1])
            try:
                self._spool.prepare_results([result for draft in due for result in draft.results])
                while due and not self.store_error:
                    self._seal(due[0])
                    del due[0]
            except StoreError as error:
                # For good: after a failed sync, a second one succeeds though the data are gone.
                self.store_error = error
            if self._stopped_at < math.inf:
                due += [draft for _, draft in self._unsealed]
                self._unsealed.clear()
            self._spool.discard_results([result for draft in due for result in draft.results])

    def _seal(self, draft: PendingBatch) -> None:
        delivery, number = self._delivery, self._delivery.spooled + 1
        frame = REQUESTS.encode(draft.batch(self.hello.stream, number, time.time()))
        try:
            self._spool.put(self.hello, number, frame, draft.episodes, draft.results)
        except StoreError as error:
            if draft.results:  # the CIA must not count an instance that will be solved again
                raise
            if time.monotonic() - self._complained_at > _COMPLAINT_SECONDS:
                self._complained_at = time.monotonic()
                log.warning("%s; until there is room, batches wait for the CIA in memory", error)
            if delivery.bytes_in_memory < _UNSPOOLED_BYTES:
                delivery.add(frame, on_disk=False)
            else:
                self._dropped += draft.episodes
        else:
            delivery.add(frame)
