"""How many threads a call may use, and sharing its work among them.

Threads last for one call. So a fork finds none, and a child has no pool to repair.
"""

import _thread
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import numpy as np
import threadpoolctl

from yielory.protocol.system import forking
from yielory.protocol.system.cores import usable_cores

T = TypeVar("T")


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl set the limit. It finds only shared libraries, so NumPy's stands in."""

    user_api = internal_api = "yielory"
    filename_prefixes = ("_multiarray_umath",)
    limit: int | None = None

    def get_num_threads(self) -> int:
        return _Controller.limit or _default_limit()

    def set_num_threads(self, num_threads: int) -> None:
        # Restoring the default must not fix it, since a forked child may have other cores.
        _Controller.limit = None if num_threads == _default_limit() else max(num_threads, 1)

    def get_version(self) -> str:
        return np.__version__


@functools.cache
def _default_limit() -> int:
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        with suppress(KeyError, ValueError):
            return max(1, min(int(os.environ[name].partition(",")[0]), usable_cores()))
    return usable_cores()


threadpoolctl.register(_Controller)
forking.in_child(_default_limit.cache_clear)
_sharing = threading.local()  # `active` is set in a thread that must start no others


def work_alone() -> None:
    """Keep every later call from this thread on it, since it is one of a pool."""
    _sharing.active = True


def thread_limit() -> int:
    """The most threads that a call from this thread may use."""
    if getattr(_sharing, "active", False):
        return 1
    limit = _Controller.limit or _default_limit()
    # Asking numba would start its own pool, which may not survive a fork. Setting it already has.
    pool = sys.modules.get("numba.np.ufunc.parallel")
    if pool and getattr(pool, "_is_initialized", False):
        return min(limit, int(pool.get_num_threads()))
    return limit


def threads_for(work: int, least: int) -> int:
    """How many threads to use, if each should have at least `least` of the work."""
    return 1 if work < 2 * least else min(work // least, thread_limit())


def slices(size: int, count: int) -> list[slice]:
    """`count` nearly equal parts of a range."""
    return [slice(size * part // count, size * (part + 1) // count) for part in range(count)]


def share(task: Callable[[T], object], pieces: Iterable[T], threads: int) -> None:
    """Call `task` on every piece, on this thread and `threads - 1` others."""
    if threads == 1:
        for piece in pieces:
            task(piece)
        return
    waiting, lock = iter(pieces), threading.Lock()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            work_alone()
            while not errors:
                with lock:
                    piece = next(waiting, None)
                if piece is None:
                    break
                task(piece)
        except BaseException as error:
            errors.append(error)
        finally:
            _sharing.active = False

    def assist() -> None:
        work()
        finished.release()

    finished, helpers = threading.Semaphore(0), 0
    with suppress(RuntimeError):  # no more threads can start, so fewer do the work
        while helpers < threads - 1:
            # `Thread.start` would sleep until the thread runs, and often wake on the same core.
            _thread.start_new_thread(assist, ())
            helpers += 1
    work()
    for _ in range(helpers):
        finished.acquire()
    if errors:
        raise errors[0]
