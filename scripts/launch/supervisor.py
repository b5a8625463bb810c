"""Starts an island in a process of its own, and decides what to do when that ends.

Local and Dask islands both start here. Run as a module, this is the other end of the pipe.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from yielory.protocol.errors import YieloryError
from yielory.protocol.system.files import require_space
from yielory.scripts.launch.island import INTERRUPTED, IslandProcess
from yielory.scripts.launch.lifeline import report_error
from yielory.scripts.launch.process import ChildProcess
from yielory.scripts.logs import configure_output

_KILLED = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, INTERRUPTED)
_MAX_DEATHS = 20


class Death(NamedTuple):
    island: str
    pid: int
    cause: str


class Supervisor:
    process: ChildProcess
    pipe: Connection  # to the island

    def __init__(self, island: IslandProcess, log: Path, environment: Mapping[str, str]) -> None:
        self.name = str(island.config.name)
        self.deaths = 0
        self._island, self._log, self._environment = island, log, environment

    def start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        with theirs:
            number = theirs.fileno()
            self.process = ChildProcess(
                self.name, [str(number)], self._log, self._environment, [number], module=__name__
            )
        with contextlib.suppress(OSError):  # if it has ended already, `diagnose` says why
            self.pipe.send(self._island)

    @property
    def was_killed(self) -> bool:
        return self.process.status in _KILLED

    def diagnose(self, record: Callable[[Death], None]) -> str:
        """A warning about a process that ended with work left. Raises if a restart cannot help."""
        status, config = self.process.status or 0, self._island.config
        error = self.process.error()
        record(Death(self.name, self.process.pid, error or _describe(status)))
        if error:
            raise YieloryError(f"{self.name}: {error}")
        self.deaths += 1
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        crashed = status != 0 and not self.was_killed
        if crashed:
            require_space(self._log.parent)  # a full disk ends a process in many ways
        if (crashed and config.isolate) or self.deaths >= _MAX_DEATHS:
            raise YieloryError(f"{self.name} keeps ending abruptly ({cause}); see its log in logs/")
        self._island.config = replace(config, isolate=config.isolate or crashed)
        remedy = "; starting it again with its algorithms isolated" if crashed else ""
        return f"{self.name} ended abruptly ({cause}){remedy}"


def _describe(status: int) -> str:
    if status == INTERRUPTED:
        return "stopped by a signal"
    names = {-number: number.name for number in signal.Signals}
    return f"killed by {names[status]}" if status in names else f"ended with exit status {status}"


def _main(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    configure_output()
    with Connection(descriptor) as pipe:
        try:
            island: IslandProcess = pipe.recv()
            island.pipe = pipe
            island.run()
        except (YieloryError, OSError, EOFError) as error:
            report_error(str(error))
            raise SystemExit(f"Error: {error}") from None
    return INTERRUPTED if island.stopping else 0


if __name__ == "__main__":
    sys.exit(_main(int(sys.argv[1])))
