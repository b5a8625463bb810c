"""A client's connections: one for each concurrent request, and none shared across a fork."""

import contextlib
import itertools
import secrets
import time
import weakref
from typing import Any, TypeVar

from yielory.kernels.service.serialization import error_of
from yielory.protocol.errors import InputError, ProtocolError, SecretError, UnreachableError
from yielory.protocol.kernel_messages import (
    MAX_FRAME_BYTES,
    REPLIES,
    REQUESTS,
    Done,
    Failure,
    Heartbeat,
    Release,
    Reply,
    Request,
    UsageQuery,
)
from yielory.protocol.security import Secret
from yielory.protocol.system import forking
from yielory.protocol.transport import Connection

R = TypeVar("R", bound=Reply)

_CLOSE_SECONDS = 0.5


class ConnectionPool:
    def __init__(self, address: str, secret: Secret | None, timeout: float) -> None:
        self._address, self._secret, self._timeout = address, secret, timeout
        self._numbers = itertools.count(1)
        self._closed = False
        self._reset()
        _pools.add(self)

    def request(self, expected: type[R], kind: type[Request], *fields: Any) -> R:
        """Send a request of this kind, and wait for as long as heartbeats arrive."""
        if self._closed:
            raise InputError("this KernelClient has been closed")
        number = next(self._numbers)
        frame = REQUESTS.encode(kind(self._client, number, *fields))
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self._address, self._secret, MAX_FRAME_BYTES)
        try:
            connection.send(frame)
            reply = self._wait_for_reply(connection, number)
        except SecretError:
            connection.reset()  # ZeroMQ would not try again
            raise
        finally:
            self._idle.append(connection)
            if self._closed:
                self.disconnect()
        if isinstance(reply, Failure):
            raise error_of(reply)
        if not isinstance(reply, expected):
            raise ProtocolError(f"expected {expected.__name__}, got {type(reply).__name__}")
        return reply

    def release_nowait(self, key: str) -> None:
        """Release an array without waiting, so that it is safe while an error propagates."""
        with contextlib.suppress(IndexError):
            connection = self._idle.pop()
            connection.send(REQUESTS.encode(Release(self._client, next(self._numbers), key)))
            self._idle.append(connection)

    def close(self) -> None:
        if self.may_own_arrays and not self._closed:
            # Best effort: the service frees a disconnected client's arrays within seconds.
            self._timeout = min(self._timeout, _CLOSE_SECONDS)
            with contextlib.suppress(UnreachableError, SecretError, ProtocolError):
                self.request(Done, Release, None)
        self._closed = True
        self.disconnect()

    def _wait_for_reply(self, connection: Connection, number: int) -> Reply:
        deadline = time.monotonic() + self._timeout
        while (frame := connection.receive(deadline - time.monotonic())) is not None:
            reply = REPLIES.decode(frame)
            if isinstance(reply, Heartbeat):
                if reply.number == number:
                    deadline = time.monotonic() + self._timeout
            elif reply.number in (number, 0):  # others are late replies to interrupted calls
                return reply
        connection.reset()
        # If the service was only stalled, this shows it that our arrays still have an owner.
        connection.send(REQUESTS.encode(UsageQuery(self._client, next(self._numbers))))
        raise UnreachableError(
            f"{connection.no_reply_text('kernel service')} after {self._timeout:g} s; "
            "start one with `yielory kernels`, or check the address"
        )

    def disconnect(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _reset(self) -> None:
        self._client = secrets.token_hex(16)
        self._idle: list[Connection] = []
        self.may_own_arrays = False


def _after_fork() -> None:
    for pool in _pools:
        _inherited.append(pool._idle)
        pool._reset()


_pools: weakref.WeakSet[ConnectionPool] = weakref.WeakSet()
_inherited: list[list[Connection]] = []  # the parent's: neither to be used nor to be closed
forking.in_child(_after_fork)
