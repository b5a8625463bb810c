"""Cleaning up on SIGTERM. Leaving `with Pool()` sends SIGTERM right after the last result.

A handler written in Python would never run in a worker that hangs in C code, and ending such
workers is what SIGTERM is for. So the signal goes to two handlers in C. `faulthandler` writes to a
pipe, which wakes a thread. Then `alarm` is called with the signal's number, 15, and ends the
process that many seconds later if the thread never gets the interpreter's lock.
"""

import ctypes
import faulthandler
import os
import signal
import threading
from collections.abc import Callable

from yielory.protocol.system import forking

_CLEANUP_SECONDS = 2.0

_libc = ctypes.CDLL(None)
_libc.signal.argtypes = (ctypes.c_int, ctypes.c_void_p)
_pipe: list[int] = []


def before_termination(cleanup: Callable[[], None]) -> None:
    """Run `cleanup` on SIGTERM, then die of it. A program's own handler is left alone."""
    if _pipe or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        return
    _pipe.extend(os.pipe())
    _libc.signal(signal.SIGTERM, ctypes.cast(_libc.alarm, ctypes.c_void_p))
    faulthandler.register(signal.SIGTERM, _pipe[1], all_threads=False, chain=True)
    threading.Thread(target=_await_signal, args=(_pipe[0], cleanup), daemon=True).start()


def _await_signal(pipe: int, cleanup: Callable[[], None]) -> None:
    if os.read(pipe, 1):
        thread = threading.Thread(target=cleanup, daemon=True)
        try:
            thread.start()
            thread.join(_CLEANUP_SECONDS)
        finally:
            _restore_default()
            os.kill(os.getpid(), signal.SIGTERM)


def _restore_default() -> None:
    faulthandler.unregister(signal.SIGTERM)
    _libc.signal(signal.SIGTERM, signal.SIG_DFL)


def _after_fork_in_child() -> None:
    if _pipe and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        _restore_default()
    while _pipe:
        os.close(_pipe.pop())


forking.in_child(_after_fork_in_child)
