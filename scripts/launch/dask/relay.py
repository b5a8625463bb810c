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
        self._by_twin: dict[str, Delivery] = {}

    def store(self, origin: Hello, draft: PendingBatch, account: str) -> None:
        """Its results, its batch and `account`'s count of episodes are stored all or not at all."""
        delivery = self._by_twin.get(origin.stream)
        if delivery is None:
            hello = replace(origin, stream=secrets.token_hex(12), leftover=True, twin=origin.stream)
            self._spool.open_stream(hello)
            delivery = self._by_twin[origin.stream] = Delivery(hello)
            self.deliveries.append(delivery)
        hello, number = delivery.hello, delivery.spooled + 1
        frame = REQUESTS.encode(draft.batch(hello.stream, number, time.time()))
        self._spool.put(
            replace(hello, island=account), number, frame, draft.episodes, draft.results
        )
        delivery.add(frame)

    def _active(self) -> Iterable[Delivery]:
        return self.deliveries

    def _expects_answers(self) -> bool:
        return not all(d.is_delivered and not d.is_complete for d in self.deliveries)
