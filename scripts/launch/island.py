"""One island from start to end: its seat in a folder, its selector, its agent, and stopping it."""

import contextlib
import itertools
import logging
import os
import shutil
import signal
import socket
import threading
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yielory.islands.link.sender import deliver_leftovers
from yielory.islands.link.spool import Progress, Spool
from yielory.islands.policies import make_policy
from yielory.islands.selector.repertoire import Algorithm
from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.loader import TaskSource
from yielory.islands.tasks.task import Task
from yielory.islands.work import answers
from yielory.islands.work.agent import SYNC_SECONDS, Agent, Interrupted
from yielory.islands.work.instances import WHOLE, FixedSet, Shard
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RunFolder, file_name
from yielory.protocol.addresses import Address
from yielory.protocol.errors import InputError, OtherHostError, YieloryError
from yielory.protocol.limits import check_name
from yielory.protocol.security import find_secret
from yielory.scripts.launch.lifeline import GRACE_SECONDS, on_stop
from yielory.scripts.launch.list_check import require_stable_list
from yielory.scripts.launch.suspend import suspend_descendants_too

log = logging.getLogger(__name__)

INTERRUPTED = 130
# An episode that is still running this long after a stop is abandoned.
_FINISH_SECONDS = 0.3
_STOPPING_PATIENCE_SECONDS = 1.5
_RELOAD_SECONDS = 5.0


@dataclass(frozen=True)
class IslandConfig:
    source: TaskSource
    cia: str
    name: str | None
    episodes: int | None
    out: Path | None
    policy: str
    parameters: Mapping[str, Any]
    seed: int | None
    g_island: bool
    repertoire: tuple[str, ...]
    shard: Shard | None
    isolate: bool
    secret_file: Path | None
    patience: float
    pace: float
    # Under a launcher: a pipe that closes when every island may start. It writes the index, too.
    gate: int | None


@dataclass(frozen=True)
class IslandReport:
    name: str
    folder: Path
    episodes: int
    unsolved: int
    switches: int
    stopped: bool


class Workplace(NamedTuple):
    task: Task
    folder: RunFolder
    ledger: Ledger | None
    spool: Spool
    selector: Selector
    agent: Agent
    seed: int
    progress: Progress


def hash_seed() -> str:
    """With one seed, a list that is made from a set has one order in every island."""
    return seed if (seed := os.environ.get("PYTHONHASHSEED", "")).isdecimal() else "0"


def stream_rng(seed: int, island: str, done: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(island.encode()), 1, done])


class IslandProcess:
    def __init__(self, plan: IslandConfig) -> None:
        self._plan = plan
        self._agent: Agent | None = None
        self._stopping = False
        self._reloaded_at = -_RELOAD_SECONDS
        self._missing: set[str] = set()

    def run(self) -> IslandReport:
        plan = self._plan
        on_stop(self._stop)
        task = plan.source.load()
        if plan.shard and not task.is_fixed:
            raise InputError("--shard splits a fixed set of instances, and this task has a stream")
        if plan.gate is None:
            suspend_descendants_too()
        with contextlib.ExitStack() as stack:
            folder, seed, name, spool = self._choose_folder(task, stack)
            ledger = spool if isinstance(spool, Ledger) else None
            self._make_scratch(folder, name, stack)
            if ledger and ledger.join(name) and plan.shard and ledger.instances.is_positional:
                require_stable_list(plan.source, ledger.instances)
            # Only naming a folder resumes a count: the default one is there for its spool.
            progress = spool.progress(name) if plan.out else Progress()
            key = zlib.crc32(name.encode())
            selector = self._make_selector(
                task, name, folder, spool, [seed, key, 0, progress.episodes]
            )
            agent = Agent(task, selector, folder, plan.pace)
            patience = _STOPPING_PATIENCE_SECONDS
            try:
                if self._await_start(selector) and plan.gate is None:
                    # Those that shared this folder may never be started again.
                    deliver_leftovers(folder, plan.cia, find_secret(plan.secret_file))
                self._agent = agent
                agent.stopping |= self._stopping
                self._work(Workplace(task, folder, ledger, spool, selector, agent, seed, progress))
                patience = patience if self._stopping else plan.patience
            except Interrupted:
                pass
            finally:
                selector.close(patience)
                if ledger and plan.gate is None:
                    answers.write_index(folder, ledger.results())
            agent.raise_link_error()
            unsolved = agent.unsolved
            if ledger and plan.gate is None:
                unsolved = sum(solved is False for _, solved in ledger.outcomes())
        if task.hindsight:
            unsolved = 0  # in a replay that is a finding, not work left undone
        return IslandReport(
            name, folder.path, agent.episodes, unsolved, selector.switches, self._stopping
        )

    def _work(self, place: Workplace) -> None:
        name, done, episodes = place.selector.name, place.progress.episodes, self._plan.episodes
        limit = None if episodes is None else max(0, episodes - done)
        if place.ledger:
            place.agent.work_on_set(place.ledger, limit)
        elif not place.progress.exhausted:
            rng = stream_rng(place.seed, name, done)
            if place.agent.work_on_stream(rng, done, limit):
                place.spool.mark_exhausted(name)

    def _choose_folder(
        self, task: Task, stack: contextlib.ExitStack
    ) -> tuple[RunFolder, int, str, Spool]:
        """By default a host whose neighbour on a shared disk came first gets one of its own."""
        if self._plan.out:
            return self._open(RunFolder(self._plan.out), task, stack)
        place = file_name(str(Address.parse(self._plan.cia)).removeprefix("tcp://"))
        usual = Path("runs", f"{file_name(task.info.name)}-at-{place}")
        own = Path(f"{usual}-on-{file_name(socket.gethostname())}")
        if not own.exists():
            with contextlib.suppress(OtherHostError):
                return self._open(RunFolder(usual), task, stack)
        return self._open(RunFolder(own), task, stack)

    def _open(
        self, folder: RunFolder, task: Task, stack: contextlib.ExitStack
    ) -> tuple[RunFolder, int, str, Spool]:
        """The folder, the seed, the island's name and its spool."""
        plan = self._plan
        if task.is_fixed or plan.gate is not None:
            seed = folder.adopt(task.info, plan.seed)
        else:  # nothing but a spool is kept, and the CIA judges whose that is
            (folder.path / "islands").mkdir(parents=True, exist_ok=True)
            seed = np.random.SeedSequence(plan.seed).entropy  # type: ignore[assignment]
        ledger = Ledger(folder, FixedSet(task), plan.shard or WHOLE) if task.is_fixed else None
        name = self._take_seat(folder, stack)
        spool = ledger or Spool(folder.island_file(name, ".sqlite"))
        stack.callback(spool.close)
        return folder, seed, name, spool

    def _take_seat(self, folder: RunFolder, stack: contextlib.ExitStack) -> str:
        if (name := self._plan.name) is not None:
            # The islands of a launcher that was killed a moment ago may still be leaving.
            patience = 0.3 if self._plan.gate is None else GRACE_SECONDS + 1
            seat = folder.lock_island(check_name(name, "an island's name"), patience)
            if seat is None:
                raise InputError(
                    f"an island called {name!r} is already running in {folder.path}; "
                    "choose another name with --name"
                )
        else:
            for number in itertools.count(1):
                name = socket.gethostname() + ("" if number == 1 else f"-{number}")
                if seat := folder.lock_island(name, patience=0.02):
                    break
        assert seat is not None and name is not None
        stack.enter_context(seat)
        return name

    def _make_scratch(self, folder: RunFolder, name: str, stack: contextlib.ExitStack) -> None:
        scratch = folder.island_file(name, ".scratch").resolve()
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        os.environ["YIELORY_SCRATCH"] = str(scratch)

    def _make_selector(
        self, task: Task, name: str, folder: RunFolder, spool: Spool, entropy: list[int]
    ) -> Selector:
        plan = self._plan
        policy = make_policy(plan.policy, **plan.parameters)
        # A policy that pools experience gets its own back from the CIA, even after a kill.
        keeps_state = plan.out is not None and not policy.pools_experience
        selector = Selector.for_task(
            task,
            policy=policy,
            cia=plan.cia,
            name=name,
            seed=np.random.SeedSequence(entropy),
            repertoire=plan.repertoire or None,
            g_island=plan.g_island,
            isolate=task.isolate or plan.isolate,
            secret_file=plan.secret_file,
            spool=spool,
            state=folder.island_file(name, f".{policy.name}") if keeps_state else None,
        )
        selector.find_algorithm = self._find_algorithm
        return selector

    def _await_start(self, selector: Selector) -> bool:
        """Hear what the CIA knows, or its objection, before any work. False if it is away."""
        if self._plan.gate is not None:
            os.read(self._plan.gate, 1)
        deadline = time.monotonic() + SYNC_SECONDS
        while not self._stopping and time.monotonic() < deadline:
            if selector.sync(0.5):
                return True
        return False

    def _find_algorithm(self, name: str) -> Algorithm | None:
        if name in self._missing and time.monotonic() - self._reloaded_at < _RELOAD_SECONDS:
            return None
        self._reloaded_at = time.monotonic()
        try:
            algorithm = self._plan.source.load().algorithms.get(name)
            problem = f"{self._plan.source.spec} does not define it"
        except YieloryError as error:
            algorithm, problem = None, str(error)
        if algorithm is None and name not in self._missing:
            self._missing.add(name)
            raise InputError(problem)
        return algorithm

    def _stop(self) -> None:
        """The first signal lets a quick episode end. The second, sent by `_insist`, does not."""
        agent = self._agent
        if not self._stopping:
            self._stopping = True
            if agent:
                agent.stop()
            threading.Thread(target=self._insist, daemon=True).start()
        elif agent and agent.interruptible:
            agent.interruptible = False
            raise Interrupted

    def _insist(self) -> None:
        time.sleep(_FINISH_SECONDS)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(GRACE_SECONDS - 2 * _FINISH_SECONDS)
        if self._agent is None or self._agent.interruptible:
            # Stuck in code that Python cannot interrupt. What was finished is in the spool.
            os.kill(os.getpid(), signal.SIGKILL)
