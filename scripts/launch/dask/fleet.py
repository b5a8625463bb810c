"""A run's islands, as Dask workers. It stands in for the local `Fleet`."""

import contextlib
import functools
import logging
import secrets
import threading
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError
from pathlib import Path

from distributed import Client, Future, KilledWorker, as_completed
from distributed.comm.core import CommClosedError

from yielory.islands.execution.executor import describe
from yielory.islands.link.spool import Spool
from yielory.islands.tasks.task import Task
from yielory.islands.work.fingerprints import content_digest, fingerprint
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.result import Result
from yielory.islands.work.run_folder import RunFolder, file_name
from yielory.protocol.errors import YieloryError
from yielory.protocol.messages import Event
from yielory.scripts.launch.config import LaunchOptions
from yielory.scripts.launch.dask.messages import InstanceRef, Order, Report, RunConfig, StreamRange
from yielory.scripts.launch.dask.plugin import Host, carry_out, read_piece
from yielory.scripts.launch.dask.queues import HOLDER, Dealer, SetDealer, StreamDealer, account_of
from yielory.scripts.launch.dask.relay import Relay
from yielory.scripts.launch.dask.scheduler import as_workers_see_it
from yielory.scripts.launch.island import hash_seed
from yielory.scripts.launch.services import Services

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.004
_CENSUS_SECONDS = 0.5
_RELAY_PATIENCE_SECONDS = 2.0
# Dask gives a task up after it has seen a few workers die with it. Workers also die by chance.
_MAX_GIVEN_UP_IN_A_ROW = 5


class DaskFleet:
    def __init__(
        self,
        client: Client,
        plan: LaunchOptions,
        task: Task,
        count: int,
        g_island: bool,
        folder: RunFolder,
        services: Services,
        ledger: Ledger | None,
    ) -> None:
        self.lost: list[str] = []  # Dask gives a lost worker's orders to another
        self._client, self._folder, self._services = client, folder, services
        self._run = f"yielory-{secrets.token_hex(8)}"
        self._stack = contextlib.ExitStack()
        if seat := folder.lock_island(HOLDER):  # or another island here would take over our claims
            self._stack.enter_context(seat)
        self._dealer: Dealer
        self._spool: Spool
        if ledger:
            ledger.join(HOLDER)
            self._spool, self._instances = ledger, ledger.instances
            episodes = None if plan.episodes is None else count * plan.episodes
            self._dealer = SetDealer(ledger, episodes, task.hindsight is not None)
        else:
            self._spool = Spool(folder.island_file(HOLDER, ".sqlite"))
            self._stack.callback(self._spool.close)
            self._dealer = StreamDealer(self._spool, plan.islands, plan.episodes)
        self._workers: dict[str, int] = client.nthreads()
        self._charter = RunConfig(
            plan=plan,
            task=task.info,
            repertoires=tuple(map(tuple, task.repertoires)),
            directory=Path.cwd(),
            cia=as_workers_see_it(services.bound, client),
            kernels=services.environment["YIELORY_KERNELS"],
            secret_file=services.secret_file and services.secret_file.resolve(),
            seed=folder.adopt(task.info, plan.seed),
            roster=tuple(self._workers),
            g_island=g_island,
            hash_seed=hash_seed(),
        )
        self._out: dict[Future[Report], Order] = {}
        self._warned: set[tuple[str, str]] = set()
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

    def attend(self, events: Iterable[Event]) -> bool:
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
                    self._client.register_plugin(Host(self._charter), name=self._run)
                    self._dispatch(relay)
                finally:
                    for future in self._out:
                        future.release()
                    relay.finish(_RELAY_PATIENCE_SECONDS)
        except Exception as error:
            self._error = self._explain(error)
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # an island that is not dismissed ends by itself
                self._client.unregister_worker_plugin(self._run)

    def _dispatch(self, relay: Relay) -> None:
        finished = as_completed(loop=self._client.loop, with_results=True, raise_errors=False)
        counted_at = time.monotonic()
        while not self._stopping:
            if self._client.status != "running":
                raise ConnectionError
            if time.monotonic() - counted_at > _CENSUS_SECONDS:
                had_workers = bool(self._workers)
                self._workers, counted_at = self._client.nthreads(), time.monotonic()
                if had_workers and not self._workers:
                    log.warning("no Dask worker is left; waiting for one to join, or for Ctrl-C")
            while due := self._dealer.next_order(self._workers, len(self._out)):
                finished.add(self._submit(*due))
            if not self._out:
                return
            relay.step(_STEP_SECONDS)
            for future, outcome in finished.next_batch(block=False):
                self._settle(self._out.pop(future), self._as_report(outcome), relay)

    def _submit(self, order: Order, worker: str | None) -> "Future[Report]":
        future: Future[Report] = self._client.submit(
            functools.partial(carry_out, self._run, order),  # so that Dask looks for no keys in it
            key=f"yielory-{secrets.token_hex(16)}",
            workers=worker and [worker],
            allow_other_workers=worker is not None,
        )
        self._out[future] = order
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

    def _settle(self, order: Order, report: Report, relay: Relay) -> None:
        if not self._fetch_files(report):
            report.drafts = []  # the worker is gone, and another will do these again
        for draft in report.drafts:
            assert report.hello is not None
            if not isinstance(order, StreamRange):
                cards = {card.name: card for card in order}
                draft.results = [
                    self._as_ours(result, cards[result.instance], report.island)
                    for result in draft.results
                ]
            self._spool.prepare_results(draft.results)
            relay.store(report.hello, draft, account_of(order))
        self._dealer.settle(order, report)
        if report.log:
            with (self._services.logs / f"{file_name(report.island)}.log").open("ab") as file:
                file.write(report.log)
        if report.warning and (report.island, report.warning) not in self._warned:
            self._warned.add((report.island, report.warning))
            log.warning("%s %s", report.island, report.warning)
        if report.error:
            raise YieloryError(f"{report.island}: {report.error}")

    def _fetch_files(self, report: Report) -> bool:
        for name, content in report.files.items():
            (path := self._folder.path / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                if isinstance(content, bytes):
                    file.write(content)
                    continue
                while piece := self._fetch_piece(report.worker, content, file.tell()):
                    file.write(piece)
            if piece is None:
                path.unlink()
                return False
        return True

    def _fetch_piece(self, worker: str, path: Path, offset: int) -> bytes | None:
        if self._stopping:
            return None
        try:
            piece: bytes = self._client.run(read_piece, path, offset, workers=[worker])[worker]
        except OSError as error:
            log.warning("an answer could not be fetched from %s: %s", worker, error)
            return None
        return piece

    def _as_ours(self, result: Result, card: InstanceRef, island: str) -> Result:
        """A worker's copy of a file has another date, and must have the same content."""
        if result.version == card.version:
            return result
        path = self._instances[card.position].path
        if result.solved and result.fingerprint and path and (ours := fingerprint(path)):
            if content_digest(ours) != content_digest(result.fingerprint):
                raise YieloryError(f"{island}: its copy of {card.name!r} is not the same as ours")
            result = result._replace(fingerprint=ours)
        return result._replace(version=card.version)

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
