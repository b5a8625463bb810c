"""How a long-running process learns that it should stop: a signal, or its launcher's death."""

import atexit
import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable

# The number of an inherited pipe. Only the launcher holds its other end, and never writes.
LIFELINE_VARIABLE = "YIELORY_LIFELINE"
GRACE_SECONDS = 4.0


def on_stop(stop: Callable[[], None]) -> None:
    """Call `stop` in the main thread on Ctrl-C, SIGTERM, SIGHUP or the launcher's end."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN:
            continue  # started under nohup
        signal.signal(number, lambda *_: stop())
    if (pipe := os.environ.pop(LIFELINE_VARIABLE, None)) is not None:
        os.set_inheritable(int(pipe), False)
        threading.Thread(target=_await_launcher, args=(int(pipe),), daemon=True).start()


def _await_launcher(pipe: int) -> None:
    with contextlib.suppress(OSError):
        os.read(pipe, 1)
    # Nobody is left to end what this process started, so it takes its group along.
    atexit.register(os.killpg, 0, signal.SIGKILL)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
