"""Numbers an island's batches and spools them, each in one transaction with its results."""

import logging
import math
import threading
import time
from collections import deque

from yielory.islands.link.base import Drain
from yielory.islands.link.delivery import Delivery
from yielory.islands.link.recorder import PendingBatch
from yielory.islands.link.spool import Spool
from yielory.protocol.errors import StoreError
from yielory.protocol.messages import REQUESTS

log = logging.getLogger(__name__)

_MAX_BYTES_IN_MEMORY = 32 << 20
_WARNING_SECONDS = 60.0


class Outbox:
    """Any thread may use it."""

    def __init__(self, spool: Spool, delivery: Delivery, drain: Drain) -> None:
        self.error: StoreError | None = None  # results cannot be stored
        self.dropped = 0  # episodes whose statistics found no room
        self._spool, self._delivery, self._drain = spool, delivery, drain
        self._lock = threading.Lock()
        self._held: deque[tuple[float, PendingBatch]] = deque()  # each with the end of its hold
        self._held_until, self._stopped_at = 0.0, math.inf
        self._warned_at = -_WARNING_SECONDS

    def hold(self, seconds: float) -> None:
        """Store no result before this time is up, so that `stop` can still drop it."""
        self._held_until = max(self._held_until, time.monotonic() + seconds)

    def stop(self) -> None:
        """Drop the results that are still held. Safe in a signal handler."""
        self._stopped_at = min(self._stopped_at, time.monotonic())

    def await_hold(self) -> bool:
        """False if the results are to be dropped."""
        if (left := self._held_until - time.monotonic()) > 0 and self._stopped_at == math.inf:
            time.sleep(left)
        return self._held_until < self._stopped_at

    def divert(self) -> Drain:
        """From now on the caller takes the batches, and none is spooled here."""
        with self._lock:
            drain, self._drain = self._drain, list
        return drain

    def store_due(self) -> None:
        with self._lock:
            self._held += [(self._held_until, pending) for pending in self._drain()]
            due, now = [], time.monotonic()
            while self._held and self._held[0][0] <= min(now, self._stopped_at):
                due.append(self._held.popleft()[1])
            try:
                self._spool.prepare_results([result for each in due for result in each.results])
                while due and not self.error:
                    self._store(due[0])
                    del due[0]
            except StoreError as error:
                # For good: after a failed sync, a second one succeeds though the data are gone.
                self.error = error
            if self._stopped_at < math.inf:
                due += [pending for _, pending in self._held]
                self._held.clear()
            self._spool.discard_results([result for each in due for result in each.results])

    def _store(self, pending: PendingBatch) -> None:
        delivery, number = self._delivery, self._delivery.spooled + 1
        frame = REQUESTS.encode(pending.batch(delivery.hello.stream, number, time.time()))
        try:
            self._spool.put(delivery.hello, number, frame, pending.episodes, pending.results)
        except StoreError as error:
            if pending.results:  # the CIA must not count an instance that will be solved again
                raise
            if time.monotonic() - self._warned_at > _WARNING_SECONDS:
                self._warned_at = time.monotonic()
                log.warning("%s; until there is room, batches wait for the CIA in memory", error)
            if delivery.bytes_in_memory < _MAX_BYTES_IN_MEMORY:
                delivery.add(frame, on_disk=False)
            else:
                self.dropped += pending.episodes
        else:
            delivery.add(frame)
