"""What there is left to order: the instances of a fixed set, or stretches of streams."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from yielory.islands.link.spool import Spool
from yielory.islands.work.ledger import Ledger
from yielory.scripts.launch.dask.messages import InstanceRef, Order, Report, StreamRange

# The name under which the launcher claims instances, in the run's folder.
HOLDER = "dask"
_LARGEST_HAND = 1024
# A replayed instance takes no time, and islands hear of each other's only after a report.
_LARGEST_REPLAY_HAND = 16
# One in hand and one on its way, so that no worker waits for the launcher.
_ORDERS_PER_WORKER = 2


class Dealer(Protocol):
    def next_order(self, workers: Collection[str], out: int) -> tuple[Order, str | None] | None:
        """An order and the worker that suits it best, if one is due with `out` under way."""

    def settle(self, order: Order, report: Report) -> None:
        """Take back what was not done."""


def account_of(order: Order) -> str:
    """Whose count of episodes it adds to."""
    return order.stream if isinstance(order, StreamRange) else HOLDER


class SetDealer:
    def __init__(self, ledger: Ledger, episodes: int | None, is_replay: bool) -> None:
        self._ledger = ledger
        self._undealt = len(ledger.positions)
        if episodes is not None:
            self._undealt = max(0, episodes - ledger.progress(HOLDER).episodes)
        self._largest = _LARGEST_REPLAY_HAND if is_replay else _LARGEST_HAND
        self._size = 1
        self._returned: deque[InstanceRef] = deque()

    def next_order(self, workers: Collection[str], out: int) -> tuple[Order, None] | None:
        if out >= _ORDERS_PER_WORKER * max(1, len(workers)):
            return None
        cards = [self._returned.popleft() for _ in range(min(self._size, len(self._returned)))]
        if not cards and self._undealt:
            hand = self._ledger.claim(HOLDER, min(self._size, self._undealt))
            self._undealt = self._undealt - len(hand) if hand else 0
            cards = [
                InstanceRef(instance.name, instance.version, instance.position) for instance in hand
            ]
        return (tuple(cards), None) if cards else None

    def settle(self, order: Order, report: Report) -> None:
        assert not isinstance(order, StreamRange)
        done = report.episodes
        self._returned += order[done:]
        # Hands grow while they are finished with time to spare.
        if done < len(order) or report.overran:
            self._size = max(1, done // 2)
        elif done >= self._size:
            self._size = min(2 * done, self._largest)


@dataclass
class _Stream:
    done: int
    worker: str | None = None
    is_out: bool = False


class StreamDealer:
    """The streams of a local run's islands. Each stays with its worker while that lives."""

    def __init__(self, spool: Spool, count: int | None, episodes: int | None) -> None:
        """Without a count, there are as many streams as there have been workers at once."""
        self._spool, self._count, self._episodes = spool, count, episodes
        self._streams: dict[str, _Stream] = {}
        self._opened = 0

    def next_order(self, workers: Collection[str], out: int) -> tuple[Order, str | None] | None:
        while self._opened < (self._count or max(1, len(workers))):
            self._opened += 1
            progress = self._spool.progress(name := f"island-{self._opened}")
            if not progress.exhausted:
                self._streams[name] = _Stream(progress.episodes)
        for name, stream in self._streams.items():
            limit = None if self._episodes is None else max(0, self._episodes - stream.done)
            if stream.is_out or limit == 0:
                continue
            taken = {other.worker for other in self._streams.values() if other is not stream}
            if stream.worker in taken or stream.worker not in workers:
                stream.worker = next((w for w in workers if w not in taken), None)
            stream.is_out = True
            return StreamRange(name, stream.done, limit), stream.worker
        return None

    def settle(self, order: Order, report: Report) -> None:
        assert isinstance(order, StreamRange)
        stream = self._streams[order.stream]
        stream.done += report.episodes
        stream.is_out = False
        if report.exhausted:
            self._spool.mark_exhausted(order.stream)
            del self._streams[order.stream]
