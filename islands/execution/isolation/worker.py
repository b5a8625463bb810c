"""Python functions as runners: each call is made in a lasting process that can be killed."""

import contextlib
import itertools
import math
import mmap
import os
import pickle
import socket
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from yielory.islands.execution.isolation.caller_state import CallerState
from yielory.islands.execution.isolation.channel import (
    PROGRESS,
    Frames,
    dumps,
    loads,
    receive,
    send,
)
from yielory.islands.execution.isolation.graph import Graph
from yielory.islands.execution.isolation.modules import register_calling_package
from yielory.islands.execution.isolation.shared_memory import (
    MAX_BYTES,
    SharedBuffers,
    anonymous_file,
)
from yielory.islands.execution.isolation.snapshot import PatchError
from yielory.islands.execution.processes import ProcessGroup, describe_exit
from yielory.islands.execution.run import Run, Runner
from yielory.islands.execution.stopwatch import Stopwatch
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, TIMED_OUT

# For starting, importing, and moving an input or a result. None of these counts as the run's time.
LOADING_SECONDS = 300.0
# Functions share a worker until one gets it killed. That one moves to a quarantine pool, so
# that the rest do not lose their imports and compiled code each time.
QUARANTINE_POOLS = 3

# -P keeps the working directory off the path, and the caller's path comes last until our own
# modules are in, so that a user's select.py cannot stand in for the real one.
BOOT = (
    "import sys; fds = sys.argv[1:4]; sys.path += sys.argv[4:]; del sys.argv[1:]; "
    "from yielory.islands.execution.isolation.serve import main; main(*map(int, fds))"
)


class Workers:
    """The worker processes of a set of functions. Each thread that is calling has its own."""

    def __init__(self) -> None:
        self._processes = ProcessGroup()
        self._idle: defaultdict[int, list[Worker]] = defaultdict(list)
        self._pid = os.getpid()
        self._quarantine_pools = itertools.cycle(range(1, QUARANTINE_POOLS + 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()

    def check(self, function: Callable[..., Any]) -> None:
        register_calling_package()
        _sync(CallerState(lambda _: True), function, [])

    def runner(self, function: Callable[..., Any]) -> Runner:
        return IsolatedRunner(self, function)

    def close(self) -> None:
        idle, self._idle = self._idle, defaultdict(list)
        self._processes.close()
        if self._pid == os.getpid():
            for workers in idle.values():
                for worker in workers:
                    worker.end(search=False)

    def acquire(self, pool: int) -> "Worker":
        if self._pid != os.getpid():  # we are a fork, and those workers are the parent's
            self._pid, self._idle = os.getpid(), defaultdict(list)
        try:
            return self._idle[pool].pop()
        except IndexError:
            ours = weakref.ref(self)
            return Worker(
                self._processes, CallerState(lambda it: it.__yielory_nested__()[1] is ours())
            )

    def release(self, pool: int, worker: "Worker") -> None:
        self._idle[pool].append(worker)

    def quarantine_pool(self) -> int:
        return next(self._quarantine_pools)


class IsolatedRunner(Runner):
    def __init__(self, workers: Workers, function: Callable[..., Any]) -> None:
        self.function, self._workers = function, workers
        self._pool = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return IsolatedRunner, (self._workers, self.function)

    def run(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        return self._run(name, args, kwargs, limit, False)

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        return self._run(name, args, kwargs, limit, True)

    def _run(
        self,
        name: str,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        limit: float | None,
        is_call: bool,
    ) -> Run:
        while True:
            pool = self._pool
            worker = self._workers.acquire(pool)
            try:
                run = self._attempt(worker, Run(name, args, None, 0.0), kwargs, limit, is_call)
            except PatchError:  # its copy of some object cannot follow: start afresh
                worker.end(search=False)
                continue
            except (EOFError, OSError) as error:
                lost_at = time.monotonic()
                began, ended = worker.progress()
                status = worker.end()
                if not began and worker.has_answered and not isinstance(error, TimeoutError):
                    continue  # it died while idle, which is not this function's doing
                self._pool = pool or self._workers.quarantine_pool()
                seconds = (ended or lost_at) - began if began else 0.0
                if not isinstance(error, TimeoutError):
                    cause = f"its process {describe_exit(status)}"
                elif began and not ended and limit is not None:
                    return Run(name, args, None, limit, TIMED_OUT, f"stopped after {limit:.3g} s")
                else:
                    cause = f"its process took over {LOADING_SECONDS:g} s to load or to reply"
                return Run(name, args, None, seconds, FAILED, cause)
            except BaseException:
                worker.end()
                raise
            if worker.is_reusable:
                self._workers.release(pool, worker)
            else:
                worker.end()
            return run

    def _attempt(
        self,
        worker: "Worker",
        run: Run,
        kwargs: Mapping[str, Any],
        limit: float | None,
        is_call: bool,
    ) -> Run:
        state = worker.state
        try:
            folder = os.getcwd()  # noqa: PTH109
            arguments = Graph([*run.args, *kwargs.values()])
        except Exception as error:
            return _unsendable(run, error)
        try:
            update = _sync(state, self.function, arguments.code)
        except InputError as error:
            _sync(CallerState(lambda _: True), self.function, [])  # raises if it is to blame
            return _unsendable(run, error.__cause__)
        if update:
            files = _module_files() if worker.modules != len(sys.modules) else None
            setting = (sys.path, files, [update[0], *map(pickle.PickleBuffer, update[1:])])
            reply = worker.exchange(dumps((0, folder, setting, None, None)), LOADING_SECONDS)
            if _with_reply(run, reply, state, None).cause:
                self._pool, worker.is_reusable = (
                    self._pool or self._workers.quarantine_pool(),
                    False,
                )
                if worker.has_answered:
                    raise EOFError  # its module may have been edited since: ask a new worker
                return run
            worker.modules = len(sys.modules)
        tracked = arguments if is_call else None
        try:
            request = state.request((id(self.function), folder, run.args, dict(kwargs)), tracked)
        except Exception as error:
            return _unsendable(run, error)
        if len(request) > 1 and sum(map(len, request[1:])) <= MAX_BYTES:
            request = [pickle.dumps(worker.buffers.write(request[1:])), memoryview(request[0])]
        reply = worker.exchange(request, limit)
        worker.has_answered = True
        _with_reply(run, reply, state, tracked)
        if run.seconds and worker.stopwatch.paused:
            run.seconds = worker.stopwatch.without_pauses(*worker.progress())
        return run

    def close(self) -> None:
        self._workers.close()


class Worker:
    def __init__(self, processes: ProcessGroup, state: CallerState) -> None:
        self.state = state
        self.modules = 0  # how many we had when it was last told of their files
        self.has_answered, self.is_reusable = False, True
        self.stopwatch = Stopwatch()  # of the last exchange
        self._socket, theirs = socket.socketpair()
        weakref.finalize(self, self._socket.close)
        buffers_file = anonymous_file()
        weakref.finalize(self, buffers_file.close)
        self.buffers = SharedBuffers(buffers_file.fileno())
        with theirs, anonymous_file() as shared:
            shared.truncate(PROGRESS.size)
            self._progress = mmap.mmap(shared.fileno(), PROGRESS.size)
            descriptors = (theirs.fileno(), shared.fileno(), buffers_file.fileno())
            theirs.setblocking(True)  # whatever socket.setdefaulttimeout() says
            self._child = processes.start(
                [sys.executable, "-P", "-c", BOOT, *map(str, (*descriptors, *sys.path))],
                pass_fds=descriptors,
            )
        self._socket.settimeout(LOADING_SECONDS)

    def progress(self) -> tuple[float, float]:
        return PROGRESS.unpack(self._progress)

    def exchange(self, request: Frames, limit: float | None) -> Frames:
        """Raises TimeoutError once the function itself has run for `limit` seconds."""
        PROGRESS.pack_into(self._progress, 0, 0.0, 0.0)
        # First, since the function may begin, and the job be suspended, before `send` returns.
        self.stopwatch = stopwatch = Stopwatch()
        send(self._socket, request)
        sent = stopwatch.tick()
        wait = limit = math.inf if limit is None else limit
        while not stopwatch.wait([self._socket.fileno()], wait):
            began, ended = self.progress()
            is_running = began and not ended
            since, allowed = (began, limit) if is_running else (ended or sent, LOADING_SECONDS)
            now = stopwatch.tick()
            if (wait := since + allowed + stopwatch.paused_between(since, now) - now) <= 0:
                raise TimeoutError
            wait = min(wait, limit)
        return receive(self._socket)

    def end(self, search: bool = True) -> int:
        # One that closed its socket on the way out is given a moment to show its own exit status.
        if search and Stopwatch().wait([self._socket.fileno()], 0):
            self._child.wait(0.1)
        status = self._child.end(search)
        self._socket.close()
        return status


def _with_reply(run: Run, reply: Frames, state: CallerState, tracked: Graph | None) -> Run:
    try:
        if isinstance(answer := loads(reply, state.objects), int):
            run.commit = state.committer(reply[1 + answer :], tracked)
            answer = loads(reply[1 : 1 + answer], state.objects)
        run.seconds, run.value, run.cause, error = answer
    except Exception as problem:
        run.cause, error = f"its result cannot be loaded from the worker: {problem}", None
    if run.cause:
        run.outcome = FAILED
        if error is not None:
            with contextlib.suppress(Exception):  # the cause still says what it was
                run.error = loads(error, state.objects)
    return run


def _unsendable(run: Run, error: BaseException | None) -> Run:
    run.outcome, run.cause = FAILED, f"the input cannot be sent to a worker process: {error}"
    return run


def _sync(state: CallerState, function: Callable[..., Any], code: list[Any]) -> Frames | None:
    try:
        return state.sync(function, code)
    except PatchError:
        raise
    except Exception as error:
        name = getattr(function, "__qualname__", type(function).__name__)
        raise InputError(
            f"the function {name} cannot be sent to a worker process, which a timeout needs: "
            f"{error}. Create what cannot be pickled inside the function, or in a module that it "
            "imports"
        ) from error


def _module_files() -> dict[str, str]:
    # Plain modules only: looking into a lazy one would load it.
    specs = [
        (name, vars(module).get("__spec__"))
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and name != "__main__"
    ]
    return {name: spec.origin for name, spec in specs if spec and spec.has_location}
