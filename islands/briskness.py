"""Lets a link's thread get through its few steps beside a busy main thread.

Each system call gives the interpreter's lock away, and a thread that computes hands it back only
after the switch interval, 5 ms by default. Spooling and sending a batch would take a second. So
the interval is shortened for just as long as a link is at work, which is a fraction of that.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

_BRISK_SECONDS = 20e-6
# Python rounds the interval down to microseconds, so setting what it gave could lose one.
_ROUNDING = 1e-7

_mutex = threading.Lock()
_links = _at_work = 0
_usual = _brisk = 0.0


@contextlib.contextmanager
def working() -> Iterator[None]:
    _count(+1, links=+1)
    try:
        yield
    finally:
        _count(-1, links=-1)


@contextlib.contextmanager
def resting() -> Iterator[None]:
    """A wait within `working`."""
    _count(-1)
    try:
        yield
    finally:
        _count(+1)


def _count(change: int, links: int = 0) -> None:
    global _links, _at_work, _usual, _brisk
    with _mutex:
        _links += links
        if not _at_work:
            _usual = sys.getswitchinterval()
        if not _at_work or links > 0:
            # Every waiting thread wakes once per interval, so many links need a longer one.
            sys.setswitchinterval(min(_usual, _BRISK_SECONDS * max(1, _links)) + _ROUNDING)
            _brisk = sys.getswitchinterval()
        _at_work += change
        if not _at_work and sys.getswitchinterval() == _brisk:  # else the program has set its own
            sys.setswitchinterval(_usual + _ROUNDING)


def _after_fork_in_child() -> None:
    global _mutex
    _mutex = threading.Lock()
    _count(-_at_work, -_links)


os.register_at_fork(after_in_child=_after_fork_in_child)
