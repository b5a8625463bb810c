"""Requests to a CIA, one at a time, each with a deadline."""

import time
from collections.abc import Callable
from typing import Self, TypeVar

from yielory.protocol.errors import ProtocolError, RefusedError, UnreachableError
from yielory.protocol.messages import (
    REPLIES,
    REQUESTS,
    Feed,
    Follow,
    Refusal,
    Reply,
    Request,
    Status,
    StatusQuery,
)
from yielory.protocol.security import Secret
from yielory.protocol.summary import Summary
from yielory.protocol.transport import Connection

R = TypeVar("R", bound=Reply)

_POLL_SECONDS = 0.1


class CIAClient:
    def __init__(
        self,
        address: str,
        secret: Secret | None,
        timeout: float = 3.0,
        revive: Callable[[], bool] = lambda: False,
    ) -> None:
        """`revive` is called during a wait. If it has restarted the CIA, we ask again."""
        self._connection = Connection(address, secret)
        self._timeout, self._revive = timeout, revive

    def request(self, message: Request, expected: type[R]) -> R:
        wait = message.wait if isinstance(message, Follow) else 0.0
        frame = None
        try:
            frame = self._exchange(REQUESTS.encode(message), self._timeout + wait)
        finally:
            if frame is None:
                # A late reply must not be taken for the reply to the next request.
                self._connection.reset()
        if frame is None:
            raise UnreachableError(
                f"{self._connection.no_reply_text('CIA')}; "
                "start one with `yielory cia` or `yielory up`, or check the address"
            )
        reply = REPLIES.decode(frame)
        if isinstance(reply, Refusal):
            raise RefusedError(reply.text)
        if not isinstance(reply, expected):
            raise ProtocolError(f"expected {expected.__name__}, got {type(reply).__name__}")
        return reply

    def _exchange(self, request: bytes, seconds: float) -> bytes | None:
        self._connection.send(request)
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if (answer := self._connection.receive(min(left, _POLL_SECONDS))) is not None:
                return answer
            if self._revive():
                self._connection.reset()
                return self._exchange(request, seconds)
        return None

    def status(self, task: str | None = None) -> tuple[Summary, ...]:
        return self.request(StatusQuery(task), Status).tasks

    def follow(self, last: Feed | None, history: int = 0, wait: float = 0.0) -> Feed:
        """The events after the feed `last`; at first, the latest `history` of them."""
        if last is None:
            return self.request(Follow(history=history, wait=wait), Feed)
        return self.request(Follow(last.cursor, last.store, wait=wait), Feed)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
