"""Runs a local archipelago from start to summary."""

import contextlib
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from rich.console import Console

from yielory.islands.policies import make_policy
from yielory.islands.tasks.task import Task
from yielory.islands.work import index
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import (
    RESULTS,
    SUMMARY,
    RunFolder,
)
from yielory.protocol.client import CIAClient
from yielory.protocol.errors import RefusedError, UnreachableError, YieloryError
from yielory.protocol.limits import clip
from yielory.protocol.messages import Event, Feed, Lost, RunEnd, Status, StatusQuery
from yielory.protocol.summary import Summary
from yielory.protocol.system.cores import usable_cores
from yielory.protocol.system.files import require_space
from yielory.scripts.launch.config import LaunchOptions, RunConfig
from yielory.scripts.launch.dask import scheduler
from yielory.scripts.launch.demonstration import measure_fixed_costs
from yielory.scripts.launch.island import INTERRUPTED
from yielory.scripts.launch.lifeline import on_stop
from yielory.scripts.launch.local import LocalBackend
from yielory.scripts.launch.preparation import experience_from, prepare
from yielory.scripts.launch.services import Services
from yielory.scripts.launch.suspend import suspend_descendants_too
from yielory.scripts.text import counted
from yielory.scripts.views.progress import ProgressDisplay
from yielory.scripts.views.summary import FixedCosts, LaunchReport, print_summary, summary_json

if TYPE_CHECKING:
    from yielory.scripts.launch.dask.backend import DaskBackend

Backend: TypeAlias = "LocalBackend | DaskBackend"

UNSOLVED = 3
_DEFAULT_ISLANDS = 4
_LISTED_UNSOLVED = 20
_PROGRESS_SECONDS = 0.25


def launch(options: LaunchOptions) -> int:
    """Returns the exit status."""
    # With --json, nothing but the summary may reach stdout, whatever the task's code prints.
    with contextlib.redirect_stdout(sys.stderr) if options.as_json else contextlib.nullcontext():
        launcher = Launcher(options, Console(highlight=False, markup=False, emoji=False))
        summary, ending = launcher.run()
    if options.as_json:
        print(summary_json(summary, ending))
    else:
        print_summary(launcher.console, summary, ending)
    if launcher.failure:
        raise launcher.failure
    if ending.stopped and not launcher.is_endless:
        return INTERRUPTED
    return UNSOLVED if ending.unsolved_count else 0


class Launcher:
    def __init__(self, options: LaunchOptions, console: Console) -> None:
        self.console = console
        self.failure: YieloryError | None = None  # ended the run early; what was done is kept
        self._options = options
        self._display = ProgressDisplay(console)
        self._stopping = False
        self._feed: Feed | None = None
        self._policy = make_policy(options.policy, **options.parameters)
        with self._display.if_slow("Loading the task"):
            self._task = options.source.load(options.shard is not None)
        self.is_endless = not (self._task.is_fixed or options.seconds) and options.episodes is None

    def run(self) -> tuple[Summary, LaunchReport]:
        options, task, started = self._options, self._task, time.monotonic()
        lesson = experience_from(options.learn_from, task) if options.learn_from else None
        with contextlib.ExitStack() as stack:
            make_backend, default_count = self._choose_backend(stack)
            folder, ledger, seed, resumed, lesson = prepare(
                options, task, lesson, stack, self._display.say
            )
            services = stack.enter_context(
                Services(
                    folder, options.bind, options.secret_file, options.dashboard, not task.portfolio
                )
            )
            client = services.connect()
            self._feed = client.follow(None)
            if lesson:
                client.request(lesson, Status)

            count = options.islands or default_count
            self._print_start(count, folder, services, resumed)
            wanted = self._policy.wants_g_island and count > 1
            has_g_island = wanted if options.g_island is None else options.g_island
            run = RunConfig(
                options,
                count,
                has_g_island,
                task.repertoires,
                services.address,
                seed,
                runs_programs=bool(task.portfolio),
            )
            backend = make_backend(run, folder, services, ledger)
            on_stop(self._stop)
            suspend_descendants_too()
            live_index = index.kept_current(folder, ledger) if ledger else contextlib.nullcontext()
            with self._display.running(self._total(count, ledger)), live_index:
                summaries = self._work(backend, services, client, folder, ledger)
            if self.failure and not (summaries and summaries[0].episodes):
                self._report_end(client)
                raise self.failure
            if not summaries:
                raise YieloryError("stopped before any island had started")
            if backend.lost and not (ledger or self.failure or self._stopping):
                names = ", ".join(supervisor.name for supervisor in backend.lost)
                self.failure = YieloryError(
                    f"{names} did not finish; resume with --out {folder.path}"
                )
            seconds, fixed = time.monotonic() - started, None
            # A resumed run's earlier instances cannot be made again from the seed alone.
            is_whole = summaries[0].episodes and not (resumed or self.failure or self._stopping)
            if options.is_demonstration and is_whole:
                fixed = measure_fixed_costs(summaries[0], seed)
            ending = self._write_results(folder, ledger, summaries[0], seconds, fixed)
            if ending.left and options.episodes is None and not (self.failure or self._stopping):
                self.failure = YieloryError(
                    f"the islands ended with {counted(ending.left, 'instance')} left. If the task "
                    "builds the same list in every process, run this again to go on"
                )
            self._report_end(client)
        return summaries[0], ending

    def _work(
        self,
        backend: Backend,
        services: Services,
        client: CIAClient,
        folder: RunFolder,
        ledger: Ledger | None,
    ) -> list[Summary]:
        """Run the islands until they end, and see that all they did has reached the CIA."""
        try:
            backend.start()
            self._supervise(backend, services, client, ledger)
        except YieloryError as error:
            self.failure = error
        finally:
            backend.stop()
        require_space(folder.path)  # or the CIA would be waited for in vain
        services.restart_dead()
        self._report_deaths(backend, client)
        if not folder.deliver_leftovers(services.address, services.secret):
            services.restart_dead()
            folder.deliver_leftovers(services.address, services.secret)
        summaries = [s for s in client.status() if s.task == self._task.info.name]
        while self._show_events(client, wait=0.0):
            pass
        return summaries

    def _report_deaths(self, backend: Backend, client: CIAClient) -> None:
        while backend.deaths:
            island, pid, cause = backend.deaths[0]
            with contextlib.suppress(RefusedError):  # its store cannot be written
                client.request(Lost(self._task.info.name, island, clip(cause), pid), Status)
            backend.deaths.popleft()

    def _report_end(self, client: CIAClient) -> None:
        task = self._task.info.name
        end = RunEnd(task, "stopped" if self._stopping else "finished")
        if self.failure:
            end = RunEnd(task, "failed", clip(str(self.failure)))
        # Only the dashboard and the report need it, so it must not hide how the run went.
        with contextlib.suppress(YieloryError):
            client.request(end, Status)

    def _choose_backend(self, stack: contextlib.ExitStack) -> tuple[Callable[..., Backend], int]:
        """What makes the backend, and its default number of islands."""
        if self._options.dask is None:
            return LocalBackend, _default_islands(self._task, self._options.is_demonstration)
        client = stack.enter_context(scheduler.connect(self._options.dask))
        from yielory.scripts.launch.dask.backend import DaskBackend

        with self._display.if_slow("Waiting for a Dask worker"):
            return partial(DaskBackend, client, self._task), scheduler.await_workers(client)

    def _stop(self) -> None:
        self._stopping = True

    def _total(self, islands: int, ledger: Ledger | None) -> int | None:
        totals = [len(ledger.positions)] if ledger else []
        totals += [] if self._options.episodes is None else [islands * self._options.episodes]
        return min(totals, default=None)

    def _print_start(
        self, islands: int, folder: RunFolder, services: Services, resumed: bool
    ) -> None:
        options, task = self._options, self._task
        say = self._display.say
        if options.is_demonstration:
            say(
                "This is a demonstration of under 10 seconds. The islands filter signals, and "
                "learn from the clock which method of convolution to use when."
            )
        say(
            f"{'Resuming' if resumed else 'Starting'} {task.info.name} in {folder.path}: "
            f"{counted(islands, 'island')}, {counted(len(task.algorithms), 'algorithm')}, "
            f"{options.policy} policy."
        )
        if self.is_endless:
            say("It runs until the instances run out, or until Ctrl-C.")
        say(f"CIA at {services.address}; follow it from another terminal with `yielory watch`.")
        if services.dashboard:
            say(f"Dashboard at {services.dashboard}")

    def _supervise(
        self, backend: Backend, services: Services, client: CIAClient, ledger: Ledger | None
    ) -> None:
        events: tuple[Event, ...] = ()
        counted_at = eager_until = 0.0
        while not self._stopping and backend.poll(events):
            services.restart_dead()
            with contextlib.suppress(UnreachableError):
                self._report_deaths(backend, client)
                # An island's process ends just after it has left, and there is no event for that.
                wait = 0.0 if time.monotonic() < eager_until else _PROGRESS_SECONDS
                events = self._show_events(client, wait)
                if any(event.kind == "left" for event in events):
                    eager_until = time.monotonic() + _PROGRESS_SECONDS
                if time.monotonic() - counted_at > _PROGRESS_SECONDS:
                    counted_at = time.monotonic()
                    self._display.advance(ledger.finished() if ledger else self._episodes(client))
            # Events are fetched in groups: the cores are for the islands.
            time.sleep(0.02)

    def _episodes(self, client: CIAClient) -> int:
        tasks = client.request(StatusQuery(fresh=False), Status).tasks
        return sum(summary.episodes for summary in tasks if summary.task == self._task.info.name)

    def _show_events(self, client: CIAClient, wait: float) -> tuple[Event, ...]:
        self._feed = client.follow(self._feed, wait=wait)
        self._display.show(self._feed.events)
        return self._feed.events

    def _write_results(
        self,
        folder: RunFolder,
        ledger: Ledger | None,
        summary: Summary,
        seconds: float,
        fixed: FixedCosts | None,
    ) -> LaunchReport:
        unsolved: list[str] = []
        unsolved_count, left = summary.unsolved, 0
        if ledger:
            index.write(folder, ledger)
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
            fixed_costs=fixed,
        )
        folder.write(SUMMARY, summary_json(summary, ending).encode())
        return ending


def _default_islands(task: Task, is_demonstration: bool) -> int:
    if is_demonstration:
        # More islands than cores would be timed while they wait. It takes two to show sharing.
        return max(2, min(_DEFAULT_ISLANDS, usable_cores()))
    if task.is_fixed and task.hindsight is None and task.timeout is not None:
        # More islands than cores would spend each other's timeouts.
        return min(_DEFAULT_ISLANDS, usable_cores())
    return _DEFAULT_ISLANDS
