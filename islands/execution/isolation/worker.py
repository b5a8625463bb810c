"""Python functions as runners: each call is made in a lasting process that can be killed."""

import contextlib
import itertools
import math
import mmap
import os
import pickle
import socket
import sys
import tempfile
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from yielory.islands.execution.isolation.channel import PROGRESS, Parts, pack, receive, send, unpack
from yielory.islands.execution.isolation.contents import UnwritableError
from yielory.islands.execution.isolation.mirror import Mirror
from yielory.islands.execution.isolation.origins import note_caller
from yielory.islands.execution.isolation.reach import Data
from yielory.islands.execution.processes import Children, describe_exit
from yielory.islands.execution.run import Run, Runner
from yielory.islands.execution.stopwatch import Stopwatch
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, TIMED_OUT

# For starting, importing, and moving an input or a result. None of these counts as the run's time.
LOADING_SECONDS = 300.0
# Functions share a worker until one gets it killed. That one moves to one of these other lanes, so
# that the rest do not lose their imports and compiled code each time.
SIDE_LANES = 3

# -P keeps the working directory off the path, and the owner's path comes last until our own
# modules are in, so that a user's select.py cannot stand in for the real one.
BOOT = (
    "import sys; _, link, progress, *path = sys.argv; del sys.argv[1:]; sys.path += path; "
    "from yielory.islands.execution.isolation.serve import main; main(int(link), int(progress))"
)


class Workers:
    """The worker processes of a set of functions. Each thread that is calling has its own."""

    def __init__(self) -> None:
        self._children = Children()
        self._idle: defaultdict[int, list[Worker]] = defaultdict(list)
        self._pid = os.getpid()
        self._lanes = itertools.cycle(range(1, SIDE_LANES + 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()

    def check(self, function: Callable[..., Any]) -> None:
        note_caller()
        _update(Mirror(lambda _: True), function, [])

    def runner(self, function: Callable[..., Any]) -> Runner:
        return Isolated(self, function)

    def close(self) -> None:
        idle, self._idle = self._idle, defaultdict(list)
        self._children.close()
        if self._pid == os.getpid():
            for workers in idle.values():
                for worker in workers:
                    worker.end(search=False)

    def take(self, lane: int) -> "Worker":
        if self._pid != os.getpid():  # we are a fork, and those workers are the parent's
            self._pid, self._idle = os.getpid(), defaultdict(list)
        try:
            return self._idle[lane].pop()
        except IndexError:
            ours = weakref.ref(self)
            return Worker(self._children, Mirror(lambda it: it.__yielory_nested__()[1] is ours()))

    def give_back(self, lane: int, worker: "Worker") -> None:
        self._idle[lane].append(worker)

    def side_lane(self) -> int:
        return next(self._lanes)


class Isolated(Runner):
    def __init__(self, workers: Workers, function: Callable[..., Any]) -> None:
        self.function, self._workers = function, workers
        self._lane = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Isolated, (self._workers, self.function)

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
            lane = self._lane
            worker = self._workers.take(lane)
            try:
                run = self._attempt(worker, Run(name, args, None, 0.0), kwargs, limit, is_call)
            except UnwritableError:  # its copy of some object cannot follow: start afresh
                worker.end(search=False)
                continue
            except (EOFError, OSError) as error:
                lost_at = time.monotonic()
                began, ended = worker.progress()
                status = worker.end()
                if not began and worker.has_answered and not isinstance(error, TimeoutError):
                    continue  # it died while idle, which is not this function's doing
                self._lane = lane or self._workers.side_lane()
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
            if worker.is_sound:
                self._workers.give_back(lane, worker)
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
        mirror = worker.mirror
        try:
            folder = os.getcwd()  # noqa: PTH109
            data = Data([*run.args, *kwargs.values()])
        except Exception as error:
            return _unsendable(run, error)
        try:
            update = _update(mirror, self.function, [*data.code.values()])
        except InputError as error:
            _update(Mirror(lambda _: True), self.function, [])  # raises if it is to blame
            return _unsendable(run, error.__cause__)
        if update:
            files = _module_files() if worker.modules != len(sys.modules) else None
            setting = (sys.path, files, [update[0], *map(pickle.PickleBuffer, update[1:])])
            reply = worker.exchange(pack((0, folder, setting, None, ())), LOADING_SECONDS)
            if _with_reply(run, reply, mirror, None).cause:
                self._lane, worker.is_sound = self._lane or self._workers.side_lane(), False
                if worker.has_answered:
                    raise EOFError  # its module may have been edited since: ask a new worker
                return run
            worker.modules = len(sys.modules)
        lent = data if is_call else None
        try:
            request = mirror.request((id(self.function), folder, run.args, dict(kwargs)), lent)
        except Exception as error:
            return _unsendable(run, error)
        reply = worker.exchange(request, limit)
        worker.has_answered = True
        _with_reply(run, reply, mirror, lent)
        if run.seconds > worker.paused:  # otherwise the worker ran on while we were suspended
            run.seconds -= worker.paused
        return run

    def close(self) -> None:
        self._workers.close()


class Worker:
    def __init__(self, children: Children, mirror: Mirror) -> None:
        self.mirror = mirror
        self.modules = 0  # how many we had when it was last told of their files
        self.has_answered, self.is_sound = False, True
        self.paused = 0.0  # seconds of the last call for which this process was suspended
        self._link, theirs = socket.socketpair()
        weakref.finalize(self, self._link.close)
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(PROGRESS.size)
            self._progress = mmap.mmap(shared.fileno(), PROGRESS.size)
            numbers = (theirs.fileno(), shared.fileno())
            theirs.setblocking(True)  # whatever socket.setdefaulttimeout() says
            self._child = children.start(
                [sys.executable, "-P", "-c", BOOT, *map(str, (*numbers, *sys.path))],
                pass_fds=numbers,
            )
        self._link.settimeout(LOADING_SECONDS)

    def progress(self) -> tuple[float, float]:
        return PROGRESS.unpack(self._progress)

    def exchange(self, request: Parts, limit: float | None) -> Parts:
        """Raises TimeoutError once the function itself has run for `limit` seconds."""
        PROGRESS.pack_into(self._progress, 0, 0.0, 0.0)
        send(self._link, request)
        sent, stopwatch = time.monotonic(), Stopwatch()
        wait = limit = math.inf if limit is None else limit
        while not stopwatch.wait([self._link.fileno()], wait):
            began, ended = self.progress()
            is_running = began and not ended
            deadline = began + limit if is_running else (ended or sent) + LOADING_SECONDS
            if (wait := deadline + stopwatch.paused - time.monotonic()) <= 0:
                raise TimeoutError
            wait = min(wait, limit)
        self.paused = stopwatch.paused
        return receive(self._link)

    def end(self, search: bool = True) -> int:
        # One that closed its link on the way out is given a moment to show its own exit status.
        if search and Stopwatch().wait([self._link.fileno()], 0):
            self._child.wait(0.1)
        status = self._child.end(search)
        self._link.close()
        return status


def _with_reply(run: Run, reply: Parts, mirror: Mirror, lent: Data | None) -> Run:
    try:
        if isinstance(answer := unpack(reply, mirror.objects), int):
            run.commit = mirror.writes(reply[1 + answer :], lent)
            answer = unpack(reply[1 : 1 + answer], mirror.objects)
        run.seconds, run.value, run.cause, error = answer
    except Exception as problem:
        run.cause, error = f"its result cannot be loaded from the worker: {problem}", None
    if run.cause:
        run.outcome = FAILED
        if error is not None:
            with contextlib.suppress(Exception):  # the cause still says what it was
                run.error = unpack(error, mirror.objects)
    return run


def _unsendable(run: Run, error: BaseException | None) -> Run:
    run.outcome, run.cause = FAILED, f"the input cannot be sent to a worker process: {error}"
    return run


def _update(mirror: Mirror, function: Callable[..., Any], code: list[Any]) -> Parts | None:
    try:
        return mirror.update(function, code)
    except UnwritableError:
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
