"""Runs a step to its end, whatever a signal handler raises meanwhile."""

import _thread
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def uninterrupted(step: Callable[[], T]) -> T:
    """Handlers run in the main thread only, so the step runs in another. The wait can be cut."""
    if threading.current_thread() is not threading.main_thread():
        return step()
    result: Future[T] = Future()
    # Bare locks and threads, because those of `threading` can themselves be left half changed.
    running = _thread.allocate_lock()

    def run() -> None:
        try:
            result.set_result(step())
        except BaseException as error:
            result.set_exception(error)
        finally:
            running.release()

    running.acquire()
    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # the interpreter is ending
        return step()
    running.acquire()
    return result.result()
