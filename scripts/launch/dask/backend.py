"""A run's islands as Dask workers. It has the same methods as `LocalBackend`."""

import contextlib
import functools
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

from distributed import Client, Future, KilledWorker, as_completed
from distributed.comm.core import CommClosedError

from yielory.islands.execution.executor import describe
from yielory.islands.link.spool import Spool
from yielory.islands.tasks.task import Task
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RunFolder, file_name
from yielory.protocol.errors import YieloryError
from yielory.protocol.messages import Event
from yielory.scripts.launch.config import RunConfig
from yielory.scripts.launch.dask.fetch import fetch_files, for_our_copy
from yielory.scripts.launch.dask.messages import (
    Assignment,
    ClusterConfig,
    Report,
    StreamRange,
)
from yielory.scripts.launch.dask.plugin import IslandPlugin, run_assignment
from yielory.scripts.launch.dask.queues import (
    LAUNCHER,
    InstanceQueue,
    StreamQueue,
    WorkQueue,
    progress_name,
)
from yielory.scripts.launch.dask.relay import Relay
from yielory.scripts.launch.dask.scheduler import as_workers_see_it
from yielory.scripts.launch.services import Services
from yielory.scripts.launch.supervisor import Death, Supervisor

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.004
_COUNT_WORKERS_SECONDS = 0.5
_RELAY_PATIENCE_SECONDS = 2.0
# Dask gives a task up after it has seen a few workers die with it. Workers also die by chance.
_MAX_GIVEN_UP_IN_A_ROW = 5


class DaskBackend:
    def __init__(
        self,
        client: Client,
        task: Task,
        run: RunConfig,
        folder: RunFolder,
        services: Services,
        ledger: Ledger | None,
    ) -> None:
        self.lost: list[Supervisor] = []  # Dask gives a lost worker's assignments to another
        self.deaths: deque[Death] = deque()
        options = run.options
        self._client, self._folder, self._services = client, folder, services
        self._run = f"yielory-{secrets.token_hex(8)}"
        self._stack = contextlib.ExitStack()
        # Without this lock, another island here would take over our claims.
        if lock := folder.lock_island(LAUNCHER):
            self._stack.enter_context(lock)
        self._queue: WorkQueue
        self._spool: Spool
        if ledger:
            ledger.join(LAUNCHER)
            self._spool, self._instances = ledger, ledger.instances
            episodes = None if options.episodes is None else run.islands * options.episodes
            self._queue = InstanceQueue(ledger, episodes, task.hindsight is not None)
        else:
            self._spool = Spool(folder.island_file(LAUNCHER, ".sqlite"))
            self._stack.callback(self._spool.close)
            self._queue = StreamQueue(self._spool, options.islands, options.episodes)
        self._workers: dict[str, int] = client.nthreads()
        self._cluster = ClusterConfig(
            run=replace(
                run, cia=as_workers_see_it(services.bound, client), islands=len(self._workers)
            ),
            task=task.info,
            directory=Path.cwd(),
            kernels=services.environment.get("YIELORY_KERNELS"),
            secret_file=services.secret_file and services.secret_file.resolve(),
            workers=tuple(self._workers),
        )
        self._submitted: dict[Future[Report], Assignment] = {}
        self._warned: set[str] = set()
        self._given_up = 0
        self._stopping = False
        self._error: YieloryError | None = None
        self._thread = threading.Thread(target=self._work, name="yielory-dask", daemon=True)

    def start(self) -> None:
        if any(threads > 1 for threads in self._workers.values()):
            log.warning(
                "each Dask worker is one island, whatever its threads; to use every core, "
                "start the workers with --nworkers N --nthreads 1"
            )
        self._thread.start()

    def poll(self, events: Iterable[Event]) -> bool:
        """False once all is done; raises if an island reported an error."""
        is_working = self._thread.is_alive()
        if self._error:
            raise self._error
        return is_working

    def stop(self) -> None:
        self._stopping = True
        with self._stack:
            self._thread.join()

    def _work(self) -> None:
        relay = Relay(self._services.address, self._services.secret, self._spool)
        try:
            with relay.connection:
                try:
                    self._client.register_plugin(IslandPlugin(self._cluster), name=self._run)
                    self._dispatch(relay)
                finally:
                    for future in self._submitted:
                        future.release()
                    relay.finish(_RELAY_PATIENCE_SECONDS)
        except Exception as error:
            self._error = self._explain(error)
        if self._client.status == "running":
            # An island that is not told to stop ends by itself.
            with contextlib.suppress(Exception):
                self._client.unregister_worker_plugin(self._run)

    def _dispatch(self, relay: Relay) -> None:
        finished = as_completed(loop=self._client.loop, with_results=True, raise_errors=False)
        counted_at = time.monotonic()
        while not self._stopping:
            if self._client.status != "running":
                raise ConnectionError
            if time.monotonic() - counted_at > _COUNT_WORKERS_SECONDS:
                had_workers = bool(self._workers)
                self._workers, counted_at = self._client.nthreads(), time.monotonic()
                if had_workers and not self._workers:
                    log.warning("no Dask worker is left; waiting for one to join, or for Ctrl-C")
            while due := self._queue.next_assignment(self._workers, len(self._submitted)):
                finished.add(self._submit(*due))
            if not self._submitted:
                return
            relay.step(_STEP_SECONDS)
            for future, outcome in finished.next_batch(block=False):
                self._complete(self._submitted.pop(future), self._as_report(outcome), relay)

    def _submit(self, assignment: Assignment, worker: str | None) -> "Future[Report]":
        future: Future[Report] = self._client.submit(
            # In a partial, so that Dask looks for no keys in it.
            functools.partial(run_assignment, self._run, assignment),
            key=f"yielory-{secrets.token_hex(16)}",
            workers=worker and [worker],
            allow_other_workers=worker is not None,
        )
        self._submitted[future] = assignment
        return future

    def _as_report(self, outcome: object) -> Report:
        if isinstance(outcome, Report):
            self._given_up = 0
            return outcome
        error = outcome[1] if isinstance(outcome, tuple) else outcome
        self._given_up += 1
        if isinstance(error, KilledWorker) and self._given_up < _MAX_GIVEN_UP_IN_A_ROW:
            return Report()
        raise error if isinstance(error, Exception) else ConnectionError

    def _complete(self, assignment: Assignment, report: Report, relay: Relay) -> None:
        if not fetch_files(self._client, report, self._folder.path, lambda: not self._stopping):
            report.batches = []  # another worker will do these again
        for pending in report.batches:
            assert report.hello is not None
            if not isinstance(assignment, StreamRange):
                refs = {ref.name: ref for ref in assignment}
                pending.results = [
                    for_our_copy(result, refs[result.instance], self._instances)
                    for result in pending.results
                ]
            self._spool.prepare_results(pending.results)
            relay.store(report.hello, pending, progress_name(assignment))
        self._queue.complete(assignment, report)
        self.deaths += report.deaths
        if report.log:
            with (self._services.logs / f"{file_name(report.island)}.log").open("ab") as file:
                file.write(report.log)
        if report.warning and report.warning not in self._warned:
            self._warned.add(report.warning)
            log.warning("%s", report.warning)
        if report.error:
            raise YieloryError(report.error)

    def _explain(self, error: Exception) -> YieloryError:
        if isinstance(error, YieloryError):
            return error
        log.info("Dask raised", exc_info=error)
        resume = f"resume with --out {self._folder.path}"
        if isinstance(error, ConnectionError | CommClosedError | CancelledError):
            return YieloryError(f"the Dask scheduler is gone, or cancelled the work; {resume}")
        if isinstance(error, OSError):
            return YieloryError(f"{error}; {resume}")
        if isinstance(error, KilledWorker):
            return YieloryError(f"Dask's workers keep dying, perhaps for lack of memory; {resume}")
        return YieloryError(
            f"Dask failed with {describe(error)}. The scheduler and all workers need the same "
            "releases of Yielory and Dask as this machine"
        )
