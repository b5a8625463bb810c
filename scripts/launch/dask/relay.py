"""Stores what the workers report, and takes their batches to the CIA."""

import secrets
import time
from collections.abc import Iterable

from msgspec.structs import replace

from yielory.islands.link.delivery import Delivery
from yielory.islands.link.recorder import PendingBatch
from yielory.islands.link.sender import BatchSender
from yielory.islands.link.spool import Spool
from yielory.protocol.messages import REQUESTS, Hello
from yielory.protocol.security import Secret


class Relay(BatchSender):
    """A sender whose streams go side by side: one for each island process."""

    def __init__(self, address: str, secret: Secret | None, spool: Spool) -> None:
        super().__init__(address, secret, spool, [])
        self._by_island_stream: dict[str, Delivery] = {}

    def store(self, origin: Hello, pending: PendingBatch, progress_name: str) -> None:
        """One transaction stores the results, the batch and the count under `progress_name`."""
        delivery = self._by_island_stream.get(origin.stream)
        if delivery is None:
            hello = replace(origin, stream=secrets.token_hex(12), leftover=True, twin=origin.stream)
            self._spool.open_stream(hello)
            delivery = self._by_island_stream[origin.stream] = Delivery(hello)
            self.deliveries.append(delivery)
        hello, number = delivery.hello, delivery.spooled + 1
        frame = REQUESTS.encode(pending.batch(hello.stream, number, time.time()))
        self._spool.put(
            replace(hello, island=progress_name), number, frame, pending.episodes, pending.results
        )
        delivery.add(frame)

    def _active(self) -> Iterable[Delivery]:
        return self.deliveries

    def _expects_answers(self) -> bool:
        return not all(d.is_delivered and not d.is_complete for d in self.deliveries)
