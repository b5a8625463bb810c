"""A client's line to the kernel service: numbered requests, one at a time, with a deadline."""

import contextlib
import itertools
import os
import threading
import time
import weakref
from typing import Any, TypeVar

from yielory.kernels.errors import DTypeError, RankError
from yielory.protocol.errors import (
    InputError,
    ProtocolError,
    RefusedError,
    UnreachableError,
    YieloryError,
)
from yielory.protocol.kernel_messages import (
    KERNEL_REPLIES,
    KERNEL_REQUESTS,
    Alive,
    Done,
    Failure,
    Release,
)
from yielory.protocol.security import Secret
from yielory.protocol.transport import Connection

Reply = TypeVar("Reply")

_FAULTS = {"input": InputError, "dtype": DTypeError, "rank": RankError, "refused": RefusedError}
_DRAIN_SECONDS = 5.0
_FAREWELL_SECONDS = 0.5


class Session:
    """Safe to share between threads, which take turns. It belongs to the process that made it."""

    def __init__(self, address: str, secret: Secret | None, timeout: float) -> None:
        self.pid = os.getpid()
        self._connection = Connection(address, secret)
        self._timeout = timeout
        self._numbers = itertools.count(1)
        self._turn = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=_drain, args=(weakref.ref(self), self._closed), daemon=True).start()

    def ask(self, kind: Any, expected: type[Reply], *fields: Any) -> Reply:
        with self._turn:
            number = next(self._numbers)
            reply = self._exchange(number, KERNEL_REQUESTS.encode(kind(number, *fields)))
        if isinstance(reply, Failure):
            raise _FAULTS[reply.fault](reply.text)
        if not isinstance(reply, expected):
            raise ProtocolError(f"expected {expected.__name__}, got {type(reply).__name__}")
        return reply

    def close(self, held: tuple[int, ...]) -> None:
        """Releasing at once is a courtesy: the service would notice the connection's end."""
        if held:
            self._timeout = min(self._timeout, _FAREWELL_SECONDS)
            with contextlib.suppress(YieloryError):
                self.ask(Release, Done, held)
        with self._turn:
            if not self._closed.is_set():
                self._closed.set()
                self._connection.close()

    def _exchange(self, number: int, frame: bytes) -> object:
        if self._closed.is_set():
            raise InputError("this KernelClient is closed")
        self._connection.send(frame)
        # A service at work says so several times a second, so only silence runs the deadline down.
        deadline = time.monotonic() + self._timeout
        while (answer := self._connection.receive(deadline - time.monotonic())) is not None:
            reply = KERNEL_REPLIES.decode(answer)
            if isinstance(reply, Alive):
                if reply.working:
                    deadline = time.monotonic() + self._timeout
            elif reply.number in (number, 0):
                return reply
        self._connection.reset()
        raise UnreachableError(
            f"{self._connection.absence('kernel service')} (waited {self._timeout:g} s); "
            "start one with `yielory kernels`, or check the address"
        )

    def discard_probes(self) -> None:
        with self._turn, contextlib.suppress(YieloryError):
            while not self._closed.is_set() and self._connection.receive(0) is not None:
                pass


def _drain(session: "weakref.ref[Session]", closed: threading.Event) -> None:
    """The service probes whoever holds arrays, and would take a full queue for a dead client."""
    while not closed.wait(_DRAIN_SECONDS) and (alive := session()):
        alive.discard_probes()
        del alive
