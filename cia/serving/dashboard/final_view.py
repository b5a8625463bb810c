"""Gives the open pages the run's last state, before the CIA's process ends.

Each page keeps a request waiting for it, since one in a background tab does not poll.
"""

import threading
from collections.abc import Callable

# A browser makes six connections to one server, and needs one for the updates.
MAX_WAITING_PAGES = 5
_CHECK_SECONDS = 0.5
_RECEIPT_SECONDS = 2.0


class FinalView:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._body: bytes | None = None
        self._waiting = 0  # pages, until they confirm that they have it

    def wait(self, has_left: Callable[[], bool]) -> bytes | None:
        """None if the page has been closed, or if too many are waiting."""
        with self._changed:
            if self._waiting >= MAX_WAITING_PAGES:
                return None
            self._waiting += 1
            while not self._changed.wait_for(lambda: self._body, _CHECK_SECONDS):
                if has_left():
                    self.confirm()
                    return None
            return self._body

    def confirm(self) -> None:
        with self._changed:
            self._waiting = max(0, self._waiting - 1)
            self._changed.notify_all()

    def publish(self, build: Callable[[], bytes]) -> None:
        """It returns at once if no page is open."""
        if not self._waiting:
            return
        body = build()
        with self._changed:
            self._body = body
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._waiting, _RECEIPT_SECONDS)
