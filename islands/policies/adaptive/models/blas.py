"""Keeps the model's small matrices on one thread. Waking more takes longer than the work."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from yielory.protocol.system import forking

T = TypeVar("T")

# The setting is the whole process's, so two selectors must not restore each other's.
_lock = threading.RLock()
forking.hold(forking.Rank.BLAS, lambda: [_lock])
# Kept until they are restored, so that the next call mends what an interrupted one left.
_usual: dict[Any, int] = {}


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def on_one_thread(work: Callable[..., T], *args: Any) -> T:
    # Not a context manager: an interrupt inside its `__enter__` would leave the lock held.
    with _lock:
        try:
            for library in _libraries():
                _usual.setdefault(library, library.get_num_threads())
                library.set_num_threads(1)
            return work(*args)
        finally:
            for library, threads in _usual.items():
                library.set_num_threads(threads)
            _usual.clear()
