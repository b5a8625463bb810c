"""The interface between an island and its CIA, and the link to a CIA in memory."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

from yielory.islands.link.recorder import PendingBatch
from yielory.islands.link.uninterrupted import uninterrupted
from yielory.protocol.errors import YieloryError
from yielory.protocol.messages import Batch, Goodbye, Hello, Poll, Reply, View

Drain = Callable[[], list[PendingBatch]]

# Views wait here while the island is busy with one instance. Beyond this, the oldest go.
INBOX_LENGTH = 256


class InMemoryCIA(Protocol):
    """`LocalCIA`, which this package may not import."""

    def request(self, message: Hello | Batch | Poll | Goodbye) -> Reply: ...

    def new_name(self) -> str: ...


class Link(ABC):
    """Carries batches from `drain` to the CIA, and puts its views in `inbox`."""

    error: YieloryError | None = None  # a refusal that retrying cannot cure
    logs_error = True  # False if its owner looks at `error` and raises it

    def __init__(self, hello: Hello, drain: Drain, inbox: deque[View], pools: bool) -> None:
        self.hello = hello
        self._drain, self._inbox, self._pools = drain, inbox, pools
        self._cursor, self._store = 0, ""

    @property
    def is_reachable(self) -> bool:
        return True

    @abstractmethod
    def flush_soon(self) -> None:
        """Take what has been recorded soon. Called with the selector's lock held."""

    def catch_up(self) -> None:  # noqa: B027
        """Call it between episodes, in case the algorithms starve other threads."""

    @abstractmethod
    def flush(self) -> None:
        """Make what has been recorded as safe as this link can, without waiting on the network."""

    @abstractmethod
    def sync(self, timeout: float) -> bool:
        """Deliver what has been recorded and fetch a view. False if the CIA did not answer."""

    @abstractmethod
    def close(self, patience: float) -> bool:
        """False if batches are left because the CIA made no progress for `patience` seconds."""


class LocalLink(Link):
    def __init__(
        self, cia: InMemoryCIA, hello: Hello, drain: Drain, inbox: deque[View], pools: bool
    ) -> None:
        super().__init__(hello, drain, inbox, pools)
        self._cia = cia
        self._sent = 0
        self._unsent: list[PendingBatch] = []
        uninterrupted(partial(cia.request, hello))

    def flush_soon(self) -> None:
        self.flush()

    def flush(self) -> None:
        self._unsent += self._drain()
        while self._unsent:  # if this is interrupted, the CIA knows a repeat by its number
            batch = self._unsent[0].batch(self.hello.stream, self._sent + 1, time.time())
            uninterrupted(partial(self._cia.request, batch))
            self._sent, self._unsent = self._sent + 1, self._unsent[1:]

    def sync(self, timeout: float) -> bool:
        self.flush()
        cursor = self._cursor if self._pools else None
        view = self._cia.request(Poll(self.hello.stream, 0, cursor, self._store))
        assert isinstance(view, View)
        self._cursor, self._store = view.cursor, view.store
        self._inbox.append(view)
        return True

    def close(self, patience: float) -> bool:
        self.flush()
        self._cia.request(Goodbye(self.hello.stream))
        return True
