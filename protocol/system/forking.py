"""What happens around a fork. No other module registers a hook with the interpreter.

A lock that another thread holds would stay locked in the child, and what it guards half changed.
So the forking thread takes them all first. Separate hooks would take them in an order that depends
on the order of imports, and could deadlock with a thread that holds one and waits for another.
"""

import logging  # noqa: F401 (registers its hook first, so that its lock is taken after ours)
import os
import threading
from collections.abc import Callable, Iterable
from enum import IntEnum


class Rank(IntEnum):
    """A thread that holds a lock may take only those of a later rank."""

    COPIES = 1
    SELECTORS = 2
    BLAS = 3
    SPOOLS = 4


_locks: dict[Rank, Callable[[], Iterable[threading.RLock]]] = {}
_child_hooks: list[Callable[[], object]] = []
_one_fork = threading.RLock()
_held: list[threading.RLock] = []


def hold(rank: Rank, locks: Callable[[], Iterable[threading.RLock]]) -> None:
    """Hold these locks during every fork. Both processes release them afterwards."""
    _locks[rank] = locks


def in_child(hook: Callable[[], object]) -> None:
    """Call `hook` in the child of every fork."""
    _child_hooks.append(hook)


def _acquire() -> None:
    _one_fork.acquire()
    _held.append(_one_fork)
    for rank in sorted(_locks):
        for lock in _locks[rank]():
            lock.acquire()
            _held.append(lock)


def _release() -> None:
    # Counted first: once the last is released, another thread's fork may refill the list.
    for _ in range(len(_held)):
        _held.pop().release()


def _start_child() -> None:
    _release()
    for hook in _child_hooks:
        hook()


os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_start_child)
