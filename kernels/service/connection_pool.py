"""A client's connections: one for each thread that is asking, and none shared across a fork."""

import contextlib
import itertools
import secrets
import time
import weakref
from typing import Any, TypeVar

from yielory.kernels.service.serialization import error_of
from yielory.protocol.errors import InputError, ProtocolError, SecretError, UnreachableError
from yielory.protocol.kernel_messages import (
    EAGER_SECONDS,
    MAX_FRAME_BYTES,
    REPLIES,
    REQUESTS,
    Done,
    Failure,
    Pulse,
    Release,
    Reply,
    Request,
    UsageQuery,
)
from yielory.protocol.security import Secret
from yielory.protocol.system import forking
from yielory.protocol.transport import Connection

R = TypeVar("R", bound=Reply)

_FAREWELL_SECONDS = 0.5


class Lines:
    def __init__(self, address: str, secret: Secret | None, timeout: float) -> None:
        self._address, self._secret, self._timeout = address, secret, timeout
        self._numbers = itertools.count(1)
        self._closed = False
        self._start_afresh()
        _everyone.add(self)

    def ask(self, expected: type[R], kind: type[Request], *fields: Any) -> R:
        """Send a request of this kind, and wait for as long as the service shows life."""
        if self._closed:
            raise InputError("this KernelClient has been closed")
        number = next(self._numbers)
        frame = REQUESTS.encode(kind(self._client, number, *fields))
        try:
            line = self._idle.pop()
        except IndexError:
            line = Connection(self._address, self._secret, MAX_FRAME_BYTES)
            line.eagerness = EAGER_SECONDS
        try:
            line.send(frame)
            reply = self._await(line, number)
        except SecretError:
            line.reset()  # ZeroMQ would not try again
            raise
        finally:
            self._idle.append(line)
            if self._closed:
                self.hang_up()
        if isinstance(reply, Failure):
            raise error_of(reply)
        if not isinstance(reply, expected):
            raise ProtocolError(f"expected {expected.__name__}, got {type(reply).__name__}")
        return reply

    def abandon(self, key: str) -> None:
        """Release an array without waiting, as when an error is on its way up."""
        with contextlib.suppress(IndexError):
            line = self._idle.pop()
            line.send(REQUESTS.encode(Release(self._client, next(self._numbers), key)))
            self._idle.append(line)

    def close(self) -> None:
        if self.may_own_arrays and not self._closed:
            # A courtesy: the service would notice within seconds.
            self._timeout = min(self._timeout, _FAREWELL_SECONDS)
            with contextlib.suppress(UnreachableError, SecretError, ProtocolError):
                self.ask(Done, Release, None)
        self._closed = True
        self.hang_up()

    def _await(self, line: Connection, number: int) -> Reply:
        deadline = time.monotonic() + self._timeout
        while (frame := line.receive(deadline - time.monotonic())) is not None:
            reply = REPLIES.decode(frame)
            if isinstance(reply, Pulse):
                if reply.number == number:
                    deadline = time.monotonic() + self._timeout
            elif reply.number in (number, 0):  # any other answers a call that was interrupted
                return reply
        line.reset()
        # If the service was only stalled, this shows it that our arrays still have an owner.
        line.send(REQUESTS.encode(UsageQuery(self._client, next(self._numbers))))
        raise UnreachableError(
            f"{line.absence('kernel service')} after {self._timeout:g} s; "
            "start one with `yielory kernels`, or check the address"
        )

    def hang_up(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _start_afresh(self) -> None:
        self._client = secrets.token_hex(16)
        self._idle: list[Connection] = []
        self.may_own_arrays = False


def _after_fork() -> None:
    for lines in _everyone:
        _inherited.append(lines._idle)
        lines._start_afresh()


_everyone: weakref.WeakSet[Lines] = weakref.WeakSet()
_inherited: list[list[Connection]] = []  # the parent's: neither to be used nor to be closed
forking.in_child(_after_fork)
