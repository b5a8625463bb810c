"""The part that lives in a Dask worker. It starts the worker's island and hands it orders.

The island is a process of its own. So it can be stopped in mid-instance, its crash spares the
worker, and the worker's directory, environment and interpreter lock are left alone.
"""

import asyncio
import contextlib
import multiprocessing
import shutil
import signal
import tempfile
import threading
import zlib
from collections.abc import Callable
from pathlib import Path

from distributed import Worker, WorkerPlugin, get_worker

from yielory.protocol.limits import MAX_NAME_LENGTH, clip
from yielory.scripts.launch import process as children
from yielory.scripts.launch.dask.messages import (
    PIECE_BYTES,
    UNFETCHED,
    Order,
    Posting,
    Report,
    RunConfig,
)
from yielory.scripts.launch.process import Child

# Dask does not tell a worker that a client has died. An island left this long with no order ends.
_IDLE_SECONDS = 10.0
_FETCH_SECONDS = 3600.0  # the same, while large answers wait for the launcher
_WATCH_SECONDS = 0.05
_MAX_DEATHS_IN_A_ROW = 20
_LOG_BYTES_PER_REPORT = 1 << 20


def carry_out(run: str, order: Order) -> Report:
    """The function that Dask runs."""
    worker = get_worker()
    host, key = worker.plugins.get(run), worker.get_current_task()
    if not isinstance(host, Host):
        return Report()  # the worker has only just joined, or the run is over

    def is_wanted() -> bool:
        task = worker.state.tasks.get(key)
        return task is not None and task.state != "cancelled"

    return host.post.carry_out(order, is_wanted)


def read_piece(path: Path, offset: int) -> bytes:
    """The next part of a large answer. After the last, the file is deleted."""
    with path.open("rb") as file:
        file.seek(offset)
        piece = file.read(PIECE_BYTES)
    if not piece:
        path.unlink()
    return piece


class Host(WorkerPlugin):
    """Dask gives one to each worker, those that join later included."""

    def __init__(self, charter: RunConfig) -> None:
        self._charter = charter

    def setup(self, worker: Worker) -> None:
        self.post = Post(self._charter, worker)

    async def teardown(self, worker: Worker) -> None:
        await asyncio.to_thread(self.post.close)


class Post:
    def __init__(self, charter: RunConfig, worker: Worker) -> None:
        self._charter, self._worker = charter, worker
        self._isolate = charter.plan.isolate
        self._turn = threading.Lock()  # a worker with several threads is still one island
        self._child: Child | None = None
        self._folder: Path | None = None
        self._idle: threading.Timer | None = None
        self._closed = False
        self._deaths = self._log_read = 0

    @property
    def _name(self) -> str:
        return clip(f"worker-{str(self._worker.name).rpartition('://')[2]}", MAX_NAME_LENGTH)

    def carry_out(self, order: Order, is_wanted: Callable[[], bool]) -> Report:
        with self._turn:
            if self._closed or not is_wanted():
                return Report()
            if self._idle:
                self._idle.cancel()
            report = self._ask(self._child or self._start(), order, is_wanted)
            report.island, report.log = self._name, self._news_in_log()
            report.worker = self._worker.address
            is_awaited = self._folder and any(self._folder.glob(f"*{UNFETCHED}"))
            self._idle = threading.Timer(
                _FETCH_SECONDS if is_awaited else _IDLE_SECONDS, self._dismiss
            )
            self._idle.daemon = True
            self._idle.start()
            return report

    def close(self) -> None:
        self._closed = True
        self._dismiss()

    def _start(self) -> Child:
        if self._folder is None:
            made = tempfile.mkdtemp(prefix="yielory-", dir=self._worker.local_directory)
            self._folder, self._log_read = Path(made).resolve(), 0
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._child = Child(
                self._name,
                [str(theirs.fileno())],
                self._folder / "log",
                {"PYTHONHASHSEED": self._charter.hash_seed},
                descriptors=[theirs.fileno()],
                module="yielory.scripts.launch.dask.island",
            )
        roster, address = self._charter.roster, self._worker.address
        late = max(2, len(roster)) + zlib.crc32(address.encode())
        place = roster.index(address) if address in roster else late
        with contextlib.suppress(OSError):
            self._pipe.send(Posting(self._charter, self._name, place, self._folder, self._isolate))
        return self._child

    def _ask(self, child: Child, order: Order, is_wanted: Callable[[], bool]) -> Report:
        with contextlib.suppress(OSError):  # if it has ended, it may have said why
            self._pipe.send(order)
        with contextlib.suppress(EOFError, OSError):
            while not self._pipe.poll(_WATCH_SECONDS) and child.status is None:
                if self._closed or not is_wanted():
                    self._stop()
                    return Report()
            report: Report = self._pipe.recv()
            self._deaths = 0
            return report
        child.wait(1.0)
        self._stop()
        return self._obituary(child.status or 0)

    def _obituary(self, status: int) -> Report:
        self._deaths += 1
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        crashed = status not in (0, -signal.SIGKILL, -signal.SIGTERM)
        if (crashed and self._isolate) or self._deaths >= _MAX_DEATHS_IN_A_ROW:
            return Report(error=f"it keeps ending abruptly ({cause}); see its log")
        self._isolate |= crashed
        how = " with its algorithms isolated" if crashed else ""
        return Report(warning=f"ended abruptly ({cause}); starting it again{how}")

    def _news_in_log(self) -> bytes:
        assert self._folder is not None
        with (self._folder / "log").open("rb") as log:
            log.seek(self._log_read)
            news = log.read(_LOG_BYTES_PER_REPORT)
        self._log_read += len(news)
        return news

    def _stop(self) -> None:
        if self._child:
            self._pipe.close()
            children.stop([self._child])
            self._child = None

    def _dismiss(self) -> None:
        with self._turn:
            if not self._closed and threading.current_thread() is not self._idle:
                return  # an order came just as the timer ran out
            self._stop()
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)
                self._folder = None
