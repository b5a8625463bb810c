"""Keeps the model's small matrices on one thread. Waking more takes longer than the work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from yielory.protocol import forking

# The setting is the whole process's, so two selectors must not restore each other's.
_lock = threading.RLock()
forking.hold(forking.Rank.BLAS, lambda: [_lock])


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    with _lock:
        before = [(library, library.get_num_threads()) for library in _libraries()]
        for library, _ in before:
            library.set_num_threads(1)
        try:
            yield
        finally:
            for library, threads in before:
                library.set_num_threads(threads)
