"""One island's process from start to end: its folder, selector and agent, and stopping it."""

import contextlib
import math
import os
import shutil
import signal
import threading
import time
import zlib
from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np

from yielory.islands.execution.run import Algorithm
from yielory.islands.link.spool import Progress, Spool
from yielory.islands.policies import make_policy
from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.task import Task
from yielory.islands.work.agent import SYNC_SECONDS, Agent, Interrupted
from yielory.islands.work.instances import WHOLE, FixedSet
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.errors import InputError, YieloryError
from yielory.scripts.launch.config import IslandConfig
from yielory.scripts.launch.lifeline import GRACE_SECONDS, on_stop
from yielory.scripts.launch.list_check import require_stable_list

INTERRUPTED = 130
# An episode that is still running this long after a stop is abandoned.
_FINISH_SECONDS = 0.3
_STOPPING_PATIENCE_SECONDS = 1.5
_RELOAD_SECONDS = 5.0


def stream_rng(seed: int, island: str, done: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(island.encode()), 1, done])


class IslandProcess:
    """As a local launcher runs it. A standalone island and one on Dask change some steps."""

    pipe: Connection  # to its supervisor
    task: Task
    folder: RunFolder
    name: str
    seed: int
    spool: Spool
    selector: Selector

    def __init__(self, config: IslandConfig, own_variables: Sequence[str] = ()) -> None:
        """`own_variables` are in its environment for its start, and not for its programs."""
        self.config, self._own_variables = config, own_variables
        self.agent: Agent | None = None
        self.stopping = False
        self._reloaded_at = -_RELOAD_SECONDS
        self._missing: set[str] = set()

    def run(self) -> None:
        on_stop(self._stop)
        for name in self._own_variables:
            del os.environ[name]
        self.task = self.config.source.load(self.config.shard is not None)
        with contextlib.ExitStack() as stack:
            self._open_folder(stack)
            self._make_scratch(stack)
            # Only naming a folder resumes a count: the default one is there for its spool.
            progress = self.spool.progress(self.name) if self.config.out else Progress()
            self.selector = self._make_selector(progress.episodes)
            agent = Agent(self.task, self.selector, self.folder)
            patience = _STOPPING_PATIENCE_SECONDS
            try:
                self._await_start()
                self.agent = agent
                agent.stopping |= self.stopping
                self._work(agent, progress)
                patience = patience if self.stopping else self.config.patience
            except Interrupted:
                pass
            finally:
                self.selector.close(patience)
            agent.raise_link_error()

    def _open_folder(self, stack: contextlib.ExitStack) -> None:
        """Sets `folder`, `name`, `seed` and `spool`."""
        config = self.config
        assert config.out and config.name and config.seed is not None
        self.folder, self.seed = RunFolder(config.out), config.seed
        self.folder.check(self.task.info)
        # The islands of a launcher that was killed a moment ago may still be ending.
        self._take_name(config.name, GRACE_SECONDS + 1, stack)
        self._open_spool(stack)

    def _take_name(self, name: str, patience: float, stack: contextlib.ExitStack) -> None:
        if (lock := self.folder.lock_island(name, patience)) is None:
            raise InputError(
                f"an island called {name!r} is already running in {self.folder.path}; "
                "choose another name with --name"
            )
        stack.enter_context(lock)
        self.name = name

    def _open_spool(self, stack: contextlib.ExitStack) -> None:
        if not self.task.is_fixed:
            self.spool = Spool(self.folder.island_file(self.name, ".sqlite"))
            stack.callback(self.spool.close)
            return
        instances, shard = FixedSet(self.task), self.config.shard
        self.spool = ledger = Ledger(self.folder, instances, shard or WHOLE)
        stack.callback(ledger.close)
        if ledger.join(self.name) and shard and instances.is_positional:
            require_stable_list(self.config.source, instances)

    def _make_scratch(self, stack: contextlib.ExitStack) -> None:
        scratch = self.folder.island_file(self.name, ".scratch").resolve()
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True, exist_ok=True)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        os.environ["YIELORY_SCRATCH"] = str(scratch)

    def _make_selector(self, done: int) -> Selector:
        config = self.config
        policy = make_policy(config.policy, **config.parameters)
        # A policy that pools experience gets its own back from the CIA, even after a kill.
        keeps_state = config.out is not None and not policy.pools_experience
        return Selector.for_task(
            self.task,
            policy=policy,
            cia=config.cia,
            name=self.name,
            seed=np.random.SeedSequence([self.seed, zlib.crc32(self.name.encode()), 0, done]),
            repertoire=config.repertoire or None,
            g_island=config.g_island,
            isolate=self.task.isolate or config.isolate,
            secret_file=config.secret_file,
            spool=self.spool,
            state=self.folder.island_file(self.name, f".{policy.name}") if keeps_state else None,
            find_algorithm=self._find_algorithm,
        )

    def _await_start(self) -> None:
        self.pipe.poll(None)
        self._first_sync()

    def _first_sync(self) -> bool:
        """Hear what the CIA knows, or its refusal, before any work. False if it is away."""
        deadline = time.monotonic() + SYNC_SECONDS
        while not self.stopping and time.monotonic() < deadline:
            if self.selector.sync(0.5):
                return True
        return False

    def _work(self, agent: Agent, progress: Progress) -> None:
        done, episodes = progress.episodes, self.config.episodes
        limit = None if episodes is None else max(0, episodes - done)
        if isinstance(self.spool, Ledger):
            agent.work_on_set(self.spool, limit)
        elif not progress.exhausted:
            items = agent.open_stream(stream_rng(self.seed, self.name, done), done)
            deadline = time.monotonic() + (self.config.seconds or math.inf)
            if agent.work_on_stream(items, limit, deadline):
                self.spool.mark_exhausted(self.name)

    def _find_algorithm(self, name: str) -> Algorithm | None:
        if name in self._missing and time.monotonic() - self._reloaded_at < _RELOAD_SECONDS:
            return None
        self._reloaded_at = time.monotonic()
        try:
            algorithm = self.config.source.load().algorithms.get(name)
            problem = f"{self.config.source.spec} does not define it"
        except YieloryError as error:
            algorithm, problem = None, str(error)
        if algorithm is None and name not in self._missing:
            self._missing.add(name)
            raise InputError(problem)
        return algorithm

    def _stop(self) -> None:
        """The first signal lets a quick episode end. The second, from `_escalate`, does not."""
        if not self.stopping:
            self.stopping = True
            if self.agent:
                self.agent.stop()
            threading.Thread(target=self._escalate, daemon=True).start()
        elif self.agent and self.agent.interruptible:
            self.agent.interruptible = False
            raise Interrupted

    def _escalate(self) -> None:
        time.sleep(_FINISH_SECONDS)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(GRACE_SECONDS - 2 * _FINISH_SECONDS)
        if self.agent is None or self.agent.interruptible:
            # Stuck in code that Python cannot interrupt. What was finished is in the spool.
            os.kill(os.getpid(), signal.SIGKILL)
