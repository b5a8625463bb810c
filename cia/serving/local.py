"""The CIA's logic in memory, with no sockets or threads."""

import secrets
import threading
import time
from collections import deque
from typing import NoReturn

from msgspec.structs import replace

from yielory.cia.state.state import CIAState, StateRequest
from yielory.protocol.errors import InputError, RefusedError
from yielory.protocol.messages import Event, Refusal, Reply, Status, StatusQuery
from yielory.protocol.summary import Summary

KEPT_EVENTS = 100_000


class LocalCIA:
    """Selectors that share one exchange experience on `sync()` only, so simulations repeat."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self._state = CIAState(secrets.token_hex(8))
        self._lock = threading.Lock()
        self._names_issued = 0

    def request(self, message: StateRequest) -> Reply:
        with self._lock:
            result = self._state.handle(message, time.time())
            for event in result.events:
                number = self.events[-1].number + 1 if self.events else 1
                self.events.append(replace(event, number=number))
        if isinstance(result.reply, Refusal):
            raise RefusedError(result.reply.text)
        return result.reply

    def new_name(self) -> str:
        """A name for an island that has none. It is the same in every run of a program."""
        with self._lock:
            self._names_issued += 1
            return f"selector-{self._names_issued}"

    def status(self, task: str | None = None) -> Summary:
        """The state of a task, as of each selector's last `sync()`."""
        status = self.request(StatusQuery(task))
        assert isinstance(status, Status)
        if len(status.tasks) != 1:
            raise InputError(f"this CIA knows {len(status.tasks)} tasks; name the one you mean")
        return status.tasks[0]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a LocalCIA lives in one process; give other processes a CIA's address")
