"""How a long-running process learns that it should stop: a signal, or its launcher's death."""

import atexit
import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable

# The number of an inherited socket. Only the launcher holds its other end, and never writes.
LIFELINE_VARIABLE = "YIELORY_LIFELINE"
GRACE_SECONDS = 4.0
MAX_ERROR_BYTES = 8192


def on_stop(stop: Callable[[], None]) -> None:
    """Call `stop` in the main thread on Ctrl-C, SIGTERM, SIGHUP or the launcher's end."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN:
            continue  # started under nohup
        signal.signal(number, lambda *_: stop())
    if (lifeline := _lifeline()) is not None:
        threading.Thread(target=_await_launcher, args=(lifeline,), daemon=True).start()


def report_error(text: str) -> None:
    """Tell the launcher why this process ends. Its log cannot, if the disk is full."""
    if (lifeline := _lifeline()) is not None:
        with contextlib.suppress(OSError):
            os.write(lifeline, text.encode(errors="backslashreplace")[:MAX_ERROR_BYTES])


@functools.cache
def _lifeline() -> int | None:
    if (number := os.environ.pop(LIFELINE_VARIABLE, None)) is None:
        return None
    os.set_inheritable(int(number), False)
    return int(number)


def _await_launcher(pipe: int) -> None:
    with contextlib.suppress(OSError):
        os.read(pipe, 1)
    # Nobody is left to end what this process started, so it takes its group along.
    atexit.register(os.killpg, 0, signal.SIGKILL)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
