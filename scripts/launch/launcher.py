"""Runs a local archipelago from start to summary."""

import contextlib
import secrets
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rich.console import Console

from yielory.islands.link.sender import deliver_leftovers
from yielory.islands.policies import make_policy
from yielory.islands.tasks.task import Task
from yielory.islands.work import answers
from yielory.islands.work.instances import WHOLE, FixedSet
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RESULTS, SUMMARY, DamagedManifestError, RunFolder
from yielory.protocol.client import CIAClient
from yielory.protocol.errors import InputError, UnreachableError, YieloryError
from yielory.protocol.messages import Event, Feed, Lesson, Status, StatusQuery
from yielory.protocol.summary import Summary
from yielory.protocol.system.cores import usable_cores
from yielory.protocol.system.files import require_space
from yielory.protocol.system.locks import try_lock
from yielory.scripts.launch.config import LaunchOptions
from yielory.scripts.launch.dask import scheduler
from yielory.scripts.launch.island import INTERRUPTED
from yielory.scripts.launch.lifeline import on_stop
from yielory.scripts.launch.local import Fleet
from yielory.scripts.launch.services import Services
from yielory.scripts.launch.suspend import suspend_descendants_too
from yielory.scripts.text import counted
from yielory.scripts.views.progress import ProgressDisplay
from yielory.scripts.views.summary import LaunchReport, print_summary, summary_json

if TYPE_CHECKING:
    from yielory.scripts.launch.dask.fleet import DaskFleet

AnyFleet: TypeAlias = "Fleet | DaskFleet"

UNSOLVED = 3
_DEFAULT_ISLANDS = 4
_LISTED_UNSOLVED = 20
_PROGRESS_SECONDS = 0.25


def launch(plan: LaunchOptions) -> int:
    """Returns the exit status."""
    # With --json, nothing but the summary may reach stdout, whatever the task's code prints.
    with contextlib.redirect_stdout(sys.stderr) if plan.as_json else contextlib.nullcontext():
        launcher = Launcher(plan, Console(highlight=False, markup=False, emoji=False))
        summary, ending = launcher.run()
    if plan.as_json:
        print(summary_json(summary, ending))
    else:
        print_summary(launcher.console, summary, ending)
    if launcher.failure:
        raise launcher.failure
    if ending.stopped and not launcher.is_endless:
        return INTERRUPTED
    return UNSOLVED if ending.unsolved_count else 0


class Launcher:
    def __init__(self, plan: LaunchOptions, console: Console) -> None:
        self.console = console
        self.failure: YieloryError | None = None  # ended the run early; what was done is kept
        self._plan = plan
        self._narrator = ProgressDisplay(console)
        self._stopping = False
        self._feed: Feed | None = None
        self._policy = make_policy(plan.policy, **plan.parameters)
        with self._narrator.if_slow("Loading the task"):
            self._task = plan.source.load()
        if plan.shard and not self._task.is_fixed:
            raise InputError("--shard splits a fixed set of instances, and this task has a stream")
        self.is_endless = not self._task.is_fixed and plan.episodes is None

    def run(self) -> tuple[Summary, LaunchReport]:
        plan, task, started = self._plan, self._task, time.monotonic()
        lesson = plan.learn_from and _lesson_from(plan.learn_from, task)
        with contextlib.ExitStack() as stack:
            make_fleet, default_count = self._find_islands(stack)
            folder = RunFolder(plan.out) if plan.out else RunFolder.new(task.info.name)
            resumed = _is_resumed(folder, task)
            folder.path.mkdir(parents=True, exist_ok=True)
            if not (lock := try_lock(folder.path / "run.lock")):
                raise InputError(f"another run is using {folder.path}; stop it or change --out")
            stack.enter_context(lock)
            folder.adopt(task.info, plan.seed)
            ledger = Ledger(folder, FixedSet(task), plan.shard or WHOLE) if task.is_fixed else None
            if ledger:
                stack.callback(ledger.close)
                if plan.retry_unsolved:
                    ledger.forget_unsolved()
            services = stack.enter_context(
                Services(folder, plan.bind, plan.secret_file, plan.dashboard)
            )
            client = services.connect()
            self._feed = client.follow(None)
            if lesson and not resumed:
                client.request(lesson, Status)

            count = plan.islands or default_count
            self._introduce(count, folder, services, resumed)
            g_island = (
                self._policy.wants_g_island and count > 1
                if plan.g_island is None
                else plan.g_island
            )
            fleet = make_fleet(plan, task, count, g_island, folder, services, ledger)
            on_stop(self._stop)
            suspend_descendants_too()
            with self._narrator.running(self._total(count, ledger)):
                try:
                    fleet.start()
                    self._supervise(fleet, services, client, ledger)
                except YieloryError as error:
                    self.failure = error
                finally:
                    fleet.stop()
                require_space(folder.path)  # or the CIA would be waited for in vain
                services.revive()
                if not deliver_leftovers(folder, services.address, services.secret):
                    services.revive()
                    deliver_leftovers(folder, services.address, services.secret)
                summaries = [s for s in client.status() if s.task == task.info.name]
                while self._relay(client, wait=0.0):
                    pass
            if self.failure and not (summaries and summaries[0].episodes):
                raise self.failure
            if not summaries:
                raise YieloryError("stopped before any island had started")
            if fleet.lost and not (ledger or self.failure or self._stopping):
                names = ", ".join(fleet.lost)
                self.failure = YieloryError(
                    f"{names} did not finish; resume with --out {folder.path}"
                )
            ending = self._conclude(folder, ledger, summaries[0], time.monotonic() - started)
        if ending.left and plan.episodes is None and not (self.failure or self._stopping):
            self.failure = YieloryError(
                f"the islands ended with {counted(ending.left, 'instance')} left. If the task "
                "builds the same list in every process, run this again to go on"
            )
        return summaries[0], ending

    def _find_islands(self, stack: contextlib.ExitStack) -> tuple[Callable[..., AnyFleet], int]:
        """What makes the fleet, and how many islands it has unless the plan says."""
        if self._plan.dask is None:
            return Fleet, _default_islands(self._task)
        client = stack.enter_context(scheduler.connect(self._plan.dask))
        from yielory.scripts.launch.dask.fleet import DaskFleet

        with self._narrator.if_slow("Waiting for a Dask worker"):
            return partial(DaskFleet, client), scheduler.await_workers(client)

    def _stop(self) -> None:
        self._stopping = True

    def _total(self, islands: int, ledger: Ledger | None) -> int | None:
        totals = [len(ledger.positions)] if ledger else []
        totals += [] if self._plan.episodes is None else [islands * self._plan.episodes]
        return min(totals, default=None)

    def _introduce(
        self, islands: int, folder: RunFolder, services: Services, resumed: bool
    ) -> None:
        plan, task = self._plan, self._task
        say = self._narrator.say
        if plan.pace:
            say(
                "This is a demonstration, paced to take about 10 seconds. "
                "With a task or --episodes, it runs at full speed."
            )
        say(
            f"{'Resuming' if resumed else 'Starting'} {task.info.name} in {folder.path}: "
            f"{counted(islands, 'island')}, {counted(len(task.algorithms), 'algorithm')}, "
            f"{plan.policy} policy."
        )
        if self.is_endless:
            say("It runs until the instances run out, or until Ctrl-C.")
        say(f"CIA at {services.address}; follow it from another terminal with `yielory watch`.")
        if services.dashboard:
            say(f"Dashboard at {services.dashboard}")

    def _supervise(
        self, fleet: AnyFleet, services: Services, client: CIAClient, ledger: Ledger | None
    ) -> None:
        events: tuple[Event, ...] = ()
        counted_at = 0.0
        while not self._stopping and fleet.attend(events):
            services.revive()
            with contextlib.suppress(UnreachableError):
                events = self._relay(client, wait=0.05)
                if time.monotonic() - counted_at > _PROGRESS_SECONDS:
                    counted_at = time.monotonic()
                    self._narrator.advance(ledger.finished() if ledger else self._episodes(client))
            # Events are fetched in groups: the cores are for the islands.
            time.sleep(0.02)

    def _episodes(self, client: CIAClient) -> int:
        tasks = client.request(StatusQuery(fresh=False), Status).tasks
        return sum(summary.episodes for summary in tasks if summary.task == self._task.info.name)

    def _relay(self, client: CIAClient, wait: float) -> tuple[Event, ...]:
        self._feed = client.follow(self._feed, wait=wait)
        self._narrator.show(self._feed.events)
        return self._feed.events

    def _conclude(
        self, folder: RunFolder, ledger: Ledger | None, summary: Summary, seconds: float
    ) -> LaunchReport:
        unsolved: list[str] = []
        unsolved_count, left = summary.unsolved, 0
        if ledger:
            answers.write_index(folder, ledger.results())
            unsolved_count = 0
            for name, solved in ledger.outcomes():
                left += solved is None
                unsolved_count += solved is False
                if solved is False and len(unsolved) < _LISTED_UNSOLVED:
                    unsolved.append(name)
        replay = self._task.hindsight is not None
        ending = LaunchReport(
            folder=str(folder.path),
            results=str(folder.path / RESULTS) if ledger else None,
            wall_seconds=seconds,
            stopped=self._stopping,
            left=left,
            unsolved_count=0 if replay else unsolved_count,
            unsolved_instances=() if replay else tuple(unsolved),
        )
        folder.write(SUMMARY, summary_json(summary, ending).encode())
        return ending


def _is_resumed(folder: RunFolder, task: Task) -> bool:
    """Refuses another task's folder. A damaged manifest is made again from the CIA's store."""
    try:
        return folder.check(task.info) is not None
    except DamagedManifestError:
        from yielory.cia.storage.store import STORE_NAME, StoreReader

        if not (folder.is_adopted and (folder.path / STORE_NAME).exists()):
            raise
        with StoreReader(folder.path) as store:
            if not (records := list(store.tasks().values())):
                raise
    folder.write_manifest(records[0].facts.info, secrets.randbits(48))
    return folder.check(task.info) is not None


def _default_islands(task: Task) -> int:
    if task.is_fixed and task.hindsight is None and task.timeout is not None:
        # More islands than cores would spend each other's timeouts.
        return min(_DEFAULT_ISLANDS, _cores())
    return _DEFAULT_ISLANDS


def _cores() -> int:
    return usable_cores()


def _lesson_from(path: Path, task: Task) -> Lesson:
    from yielory.cia.storage.store import StoreReader

    with StoreReader(path) as store:
        records = store.state().tasks
    record = records.get(task.info.name)
    if record is None and len(records) == 1:
        (record,) = records.values()
    if record is None or not set(record.pool.algorithms.names) & set(task.algorithms):
        raise InputError(f"the run in {path} learned nothing about this task's algorithms")
    if record.facts.info.unit != task.info.unit:
        units = f"{record.facts.info.unit!r}, not {task.info.unit!r}"
        raise InputError(f"the run in {path} measured its costs in {units}")
    return Lesson(task.info, record.pool.since(0, stream=-1))
