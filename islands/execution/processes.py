"""Child processes, each in a session of its own, watched over by a reaper."""

import contextlib
import functools
import itertools
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Collection, Sequence
from typing import Any

from yielory.islands.execution import reaper
from yielory.islands.execution.stopwatch import Stopwatch
from yielory.protocol.system import forking

# A process's creation time is known only to the second.
CLOCK_SLACK_SECONDS = 5.0


class ProcessGroup:
    """Starts processes. All of them end on `close`, when this is collected, or when we die."""

    def __init__(self, excluded_variables: Collection[str] = ()) -> None:
        """They inherit the environment, apart from `excluded_variables`."""
        self._excluded_variables = excluded_variables
        self._lock = threading.RLock()
        self._reaper: _Reaper | None = None
        _groups.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessGroup, (self._excluded_variables,)

    def start(self, arguments: Sequence[str], **options: Any) -> "Child":
        with self._lock:
            if self._reaper is None:
                self._reaper = _Reaper()
                self._finalizer = weakref.finalize(self, self._reaper.end)
            environment = dict(os.environb)
            for name in self._excluded_variables:
                environment.pop(name.encode(), None)
            return Child(self._reaper, arguments, environment, options)

    def close(self) -> None:
        with self._lock:
            if self._reaper is not None:
                self._reaper = None
                self._finalizer()

    def _disown(self) -> None:
        """In a fork: these are the parent's, and our copy of the pipe would hide its death."""
        self._lock = threading.RLock()
        if self._reaper is not None:
            self._finalizer.detach()
            self._reaper.leaders.clear()
            self._reaper.pipe.close()
            self._reaper = None


def _disown_all() -> None:
    for group in _groups:
        group._disown()


_groups: weakref.WeakSet[ProcessGroup] = weakref.WeakSet()
forking.in_child(_disown_all)


class _Reaper:
    """The reaper process, and the session leaders that are registered with it."""

    def __init__(self) -> None:
        # Every descendant inherits this variable, so one that leaves its session is still found.
        self.marker = f"YIELORY_CHILD_{os.urandom(8).hex()}"
        self.since = time.time() - CLOCK_SLACK_SECONDS
        self.leaders: set[int] = set()
        self.numbers = itertools.count()
        self._process = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, self.marker, str(self.since)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin is not None
        self.pipe = self._process.stdin

    def send(self, signed_pid: int) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError):  # it has been ended
            self.pipe.write(b"%+d\n" % signed_pid)

    def end(self) -> None:
        reaper.kill_all(set(self.leaders), self.marker, None, self.since)
        self._process.kill()
        self._process.wait()
        self.pipe.close()


class Child:
    def __init__(
        self,
        owner: _Reaper,
        arguments: Sequence[str],
        environment: dict[bytes, bytes],
        options: dict[str, Any],
    ) -> None:
        self._reaper, self._number = owner, str(next(owner.numbers))
        environment[owner.marker.encode()] = self._number.encode()
        options.setdefault("stdin", subprocess.DEVNULL)
        self._process = subprocess.Popen(
            arguments, env=environment, start_new_session=True, **options
        )
        self.pid = self._process.pid
        self.usage = resource.struct_rusage([0] * 16)  # known once it has ended
        self._reaping = threading.RLock()
        owner.leaders.add(self.pid)
        owner.send(self.pid)

    def wait(self, seconds: float) -> bool:
        """Whether it ended in time."""
        stopwatch = Stopwatch()
        while not stopwatch.wait([self.exit_event], seconds - stopwatch.seconds):
            if stopwatch.seconds >= seconds:
                return False
        return True

    @functools.cached_property
    def exit_event(self) -> int:
        """A descriptor that can be read from the moment the process ends."""
        try:
            event = os.pidfd_open(self.pid)
        except (AttributeError, OSError):  # not Linux 5.3, or a Python built for an older one
            event, other_end = os.pipe()
            threading.Thread(target=self._signal_exit, args=(other_end,), daemon=True).start()
        weakref.finalize(self, os.close, event)
        return event

    def _signal_exit(self, pipe: int) -> None:
        self._reap()
        os.write(pipe, b".")
        os.close(pipe)

    def terminate(self) -> None:
        """Ask its process group to end."""
        reaper.kill_group(self.pid, signal.SIGTERM)

    def end(self, search: bool = True, older: Collection[int] = ()) -> int:
        """Kill it and its process group, and return its exit status.

        `search` takes milliseconds, and also finds descendants that left the group. Without it
        those live until their owner closes. It skips processes that are known to be `older`.
        """
        owner = self._reaper
        if self.pid in owner.leaders:
            if search:
                reaper.kill_all({self.pid}, owner.marker, self._number, owner.since, older)
            else:
                reaper.kill_group(self.pid)
            # Before it is reaped, while its number cannot be anyone else's.
            owner.leaders.discard(self.pid)
            owner.send(-self.pid)
        return self._reap()

    def _reap(self) -> int:
        with self._reaping:
            if self._process.returncode is None:
                with contextlib.suppress(ChildProcessError):  # the host ignores SIGCHLD
                    _, status, self.usage = os.wait4(self.pid, 0)
                    self._process.returncode = os.waitstatus_to_exitcode(status)
            return self._process.wait()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"was killed by signal {-status}"
