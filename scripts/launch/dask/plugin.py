"""The part that lives in a Dask worker. It supervises the worker's island and passes it work.

The island is a process of its own. So it can be stopped in mid-instance, its crash spares the
worker, and the worker's directory, environment and interpreter lock are left alone.
"""

import asyncio
import contextlib
import shutil
import tempfile
import threading
import zlib
from collections.abc import Callable
from pathlib import Path

from distributed import Worker, WorkerPlugin, get_worker

from yielory.protocol.errors import YieloryError
from yielory.protocol.limits import MAX_NAME_LENGTH, clip
from yielory.scripts.launch.dask.island import DaskIsland
from yielory.scripts.launch.dask.messages import (
    PIECE_BYTES,
    UNFETCHED,
    Assignment,
    ClusterConfig,
    Report,
)
from yielory.scripts.launch.process import stop_all
from yielory.scripts.launch.supervisor import Supervisor

# Dask does not tell a worker that a client has died. An island left this long with no work ends.
_IDLE_SECONDS = 10.0
_FETCH_SECONDS = 3600.0  # the same, while large answers wait for the launcher
_POLL_SECONDS = 0.05
_LOG_BYTES_PER_REPORT = 1 << 20


def run_assignment(run: str, assignment: Assignment) -> Report:
    """The function that Dask runs."""
    worker = get_worker()
    plugin, key = worker.plugins.get(run), worker.get_current_task()
    if not isinstance(plugin, IslandPlugin):
        return Report()  # the worker has only just joined, or the run is over

    def is_wanted() -> bool:
        task = worker.state.tasks.get(key)
        return task is not None and task.state != "cancelled"

    return plugin.run(assignment, is_wanted)


def read_piece(path: Path, offset: int) -> bytes:
    """The next part of a large answer. After the last, the file is deleted."""
    with path.open("rb") as file:
        file.seek(offset)
        piece = file.read(PIECE_BYTES)
    if not piece:
        path.unlink()
    return piece


class IslandPlugin(WorkerPlugin):
    """Dask gives a copy to each worker, those that join later included."""

    def __init__(self, cluster: ClusterConfig) -> None:
        self._cluster = cluster
        self._supervisor: Supervisor | None = None
        self._idle_timer: threading.Timer | None = None
        self._closed = False

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._lock = threading.Lock()  # a worker with several threads is still one island

    async def teardown(self, worker: Worker) -> None:
        self._closed = True
        await asyncio.to_thread(self._end_island)

    def run(self, assignment: Assignment, is_wanted: Callable[[], bool]) -> Report:
        with self._lock:
            if self._closed or not is_wanted():
                return Report()
            if self._idle_timer:
                self._idle_timer.cancel()
            supervisor = self._supervisor = self._supervisor or self._start_island()
            if supervisor.pipe.closed:
                supervisor.start()
            report = self._exchange(supervisor, assignment, is_wanted)
            report.island, report.worker = supervisor.name, self._worker.address
            with (self._folder / "log").open("rb") as log:
                log.seek(self._log_read)
                report.log = log.read(_LOG_BYTES_PER_REPORT)
            self._log_read += len(report.log)
            seconds = _FETCH_SECONDS if any(self._folder.glob(f"*{UNFETCHED}")) else _IDLE_SECONDS
            self._idle_timer = threading.Timer(seconds, self._end_island)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return report

    def _start_island(self) -> Supervisor:
        worker, cluster = self._worker, self._cluster
        made = tempfile.mkdtemp(prefix="yielory-", dir=worker.local_directory)
        self._folder, self._log_read = Path(made).resolve(), 0
        # One that joins late is never the G-Island, and has any of the repertoires.
        late = max(2, len(cluster.workers)) + zlib.crc32(worker.address.encode())
        index = cluster.workers.index(worker.address) if worker.address in cluster.workers else late
        name = clip(f"worker-{str(worker.name).rpartition('://')[2]}", MAX_NAME_LENGTH)
        island = DaskIsland(cluster.run.island(index, name, self._folder), cluster)
        supervisor = Supervisor(
            island, self._folder / "log", {"PYTHONHASHSEED": cluster.run.hash_seed}
        )
        supervisor.start()
        return supervisor

    def _exchange(
        self, supervisor: Supervisor, assignment: Assignment, is_wanted: Callable[[], bool]
    ) -> Report:
        with contextlib.suppress(EOFError, OSError):
            supervisor.pipe.send(assignment)
            while not supervisor.pipe.poll(_POLL_SECONDS) and supervisor.process.status is None:
                if self._closed or not is_wanted():
                    _stop(supervisor)
                    return Report()
            received: Report = supervisor.pipe.recv()
            supervisor.deaths = 0
            return received
        supervisor.process.wait(1.0)
        _stop(supervisor)
        report = Report()
        try:
            report.warning = supervisor.diagnose(report.deaths.append)
        except YieloryError as error:
            report.error = str(error)
        return report

    def _end_island(self) -> None:
        with self._lock:
            # An assignment may have come just as the timer ran out.
            is_due = self._closed or threading.current_thread() is self._idle_timer
            if is_due and self._supervisor:
                _stop(self._supervisor)
                shutil.rmtree(self._folder, ignore_errors=True)
                self._supervisor = None


def _stop(supervisor: Supervisor) -> None:
    supervisor.pipe.close()
    stop_all([supervisor.process])
