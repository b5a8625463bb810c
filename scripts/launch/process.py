"""The processes that a launcher starts. None outlives it, however it ends."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from yielory.protocol.errors import YieloryError
from yielory.scripts.launch.lifeline import GRACE_SECONDS, LIFELINE_VARIABLE, MAX_ERROR_BYTES


class ChildProcess:
    """Another Yielory process, with its output in a log file."""

    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        log: Path,
        environment: Mapping[str, str],
        descriptors: Sequence[int] = (),
        pipes_output: bool = False,
        module: str = "yielory.scripts.cli",
    ) -> None:
        self.name, self.log = name, log
        theirs, self._lifeline = socket.socketpair()
        lifeline = theirs.fileno()
        self._error: str | None = None
        with theirs, log.open("ab") as output:
            self._process = subprocess.Popen(
                # -P: a `kernels.py` or `select.py` in the working directory must not be imported.
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if pipes_output else output,
                stderr=output,
                env={**os.environ, **environment, LIFELINE_VARIABLE: str(lifeline)},
                pass_fds=(lifeline, *descriptors),
                # Its own session: Ctrl-C reaches only the launcher, which stops things in order.
                start_new_session=True,
            )
        self.pid = self._process.pid
        self._was_terminated = self._ended = False

    def read_line(self, prefix: str) -> str:
        """The rest of its next line of output. Raises its error if it ends instead."""
        assert self._process.stdout is not None
        line = self._process.stdout.readline().decode()
        if not line.startswith(prefix):
            stop_all([self])
            raise YieloryError(self.error() or f"{self.name} did not start; see {self.log}")
        return line.removeprefix(prefix).strip()

    @property
    def status(self) -> int | None:
        """None while it runs. Once it has ended, so has all that it started."""
        status = self._process.poll()
        if status is not None:
            self.kill()
        return status

    def error(self) -> str | None:
        """The error with which it ended, if it got to say one."""
        return self._error if self.status is not None else None

    def terminate(self) -> None:
        # Once only: an island takes a second signal to mean that it must abandon its episode.
        if not self._was_terminated:
            self._was_terminated = True
            self._process.terminate()

    def kill(self) -> None:
        if self._ended:
            return
        self._ended = True
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with self._lifeline, contextlib.suppress(OSError):
            message = self._lifeline.recv(MAX_ERROR_BYTES, socket.MSG_DONTWAIT)
            self._error = message.decode(errors="replace") or None
        if self._process.stdout:
            self._process.stdout.close()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, seconds))


def stop_all(children: Iterable[ChildProcess]) -> None:
    """Ask them all to stop, then kill whatever has not."""
    children = list(children)
    for child in children:
        child.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        child.wait(deadline - time.monotonic())
        child.kill()
