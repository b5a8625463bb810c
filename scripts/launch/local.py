"""A run's islands as processes on this machine."""

import logging
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from yielory.islands.tasks.loader import TaskSource
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.messages import Event
from yielory.scripts import blas
from yielory.scripts.launch.config import RunConfig
from yielory.scripts.launch.island import IslandProcess
from yielory.scripts.launch.process import stop_all
from yielory.scripts.launch.services import Services
from yielory.scripts.launch.supervisor import Death, Supervisor

log = logging.getLogger(__name__)

# Islands start work together, or the first one up would do all of a short job. Each waits for its
# pipe to close, which it does once all have joined, or after this long.
_BARRIER_SECONDS = 15.0


class LocalBackend:
    def __init__(
        self, run: RunConfig, folder: RunFolder, services: Services, ledger: Ledger | None
    ) -> None:
        self.lost: list[Supervisor] = []
        self.deaths: deque[Death] = deque()  # for the launcher to report
        self._ledger = ledger
        self._running: list[Supervisor] = []
        environment = services.environment | {"PYTHONHASHSEED": run.hash_seed}
        for_start = blas.one_thread() if run.runs_programs else {}
        given = run.options.source  # without a staged task's content, which is on this disk
        source = TaskSource(given.spec, given.feature_columns, given.timeout, given.table)
        names = [f"island-{number}" for number in range(1, run.islands + 1)]
        self._supervisors = [
            Supervisor(
                IslandProcess(
                    replace(run.island(index, name, folder.path), source=source), list(for_start)
                ),
                services.logs / f"{name}.log",
                environment | for_start,
            )
            for index, name in enumerate(names)
        ]
        self._awaited = set(names)
        self._barrier_ends = time.monotonic() + _BARRIER_SECONDS

    def start(self) -> None:
        for supervisor in self._supervisors:
            self._start(supervisor)

    def poll(self, events: Iterable[Event]) -> bool:
        """False once all islands have ended. Raises if one reports an error."""
        self._awaited -= {event.island for event in events if event.kind == "joined"}
        for supervisor in [s for s in self._running if s.process.status is not None]:
            self._running.remove(supervisor)
            self._awaited.discard(supervisor.name)
            if supervisor.process.status != 0:
                log.warning("%s", supervisor.diagnose(self.deaths.append))
                self.lost.append(supervisor) if supervisor.was_killed else self._start(supervisor)
        if not self._running and self._ledger and self._ledger.has_work_left():
            while self.lost:
                log.warning("starting %s again, since instances are left", self.lost[0].name)
                self._start(self.lost.pop(0))
        if not self._awaited or time.monotonic() > self._barrier_ends:
            self._release()
        return bool(self._running)

    def stop(self) -> None:
        for supervisor in self._running:
            supervisor.process.terminate()
        self._release()
        stop_all(supervisor.process for supervisor in self._running)

    def _start(self, supervisor: Supervisor) -> None:
        supervisor.start()
        self._running.append(supervisor)

    def _release(self) -> None:
        for supervisor in self._running:
            supervisor.pipe.close()
