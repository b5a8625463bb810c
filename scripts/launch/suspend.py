"""Ctrl-Z. A job's processes have sessions of their own, so the terminal reaches only the first."""

import contextlib
import os
import signal
import subprocess

import psutil

# Continues the processes that it is told of once its input closes, even if that is because the
# suspended launcher was killed. They could not otherwise notice its end.
_RESUME = 'trap "" TSTP TERM; kill -s CONT $(cat) 2>/dev/null'


def suspend_descendants_too() -> None:
    signal.signal(signal.SIGTSTP, lambda *_: _suspend())


def _suspend() -> None:
    continued = []
    signal.signal(signal.SIGCONT, lambda *_: continued.append(True))
    with subprocess.Popen(
        _RESUME, shell=True, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
    ) as resumer:
        assert resumer.stdin is not None
        stopped: set[int] = set()
        # Until none is new, since one may start another before it stops.
        while running := _descendants(but=resumer.pid) - stopped:
            resumer.stdin.write(b"".join(b"%d\n" % pid for pid in running))
            stopped |= running
            for pid in sorted(running):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGSTOP)
        if not continued:
            os.kill(os.getpid(), signal.SIGSTOP)


def _descendants(but: int) -> set[int]:
    pids = set()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(ProcessLookupError):
            if but not in (child.pid, os.getsid(child.pid)):
                pids.add(child.pid)
    return pids
