"""Running a program on a file, with its output going straight to disk."""

import contextlib
import itertools
import math
import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yielory.islands.isolation.children import Child, Children, describe_exit
from yielory.islands.run import Run, Runner
from yielory.islands.tasks.external.command_line import CommandLine, UnsafeNameError
from yielory.islands.tasks.external.printed import last_line, last_number
from yielory.protocol.runs import FAILED, OK, TIMED_OUT
from yielory.protocol.security import SECRET_VARIABLE

SCRATCH_VARIABLE = "YIELORY_SCRATCH"
MEMORY_CHECK_SECONDS = 0.01


class Output:
    """The files of one attempt. They are deleted with it, unless they were stored."""

    def __init__(self, stem: str, empty_logs: list[str]) -> None:
        self.answer, self.cost = f"{stem}.out", math.nan
        # Creating a file is a tenth of a short run, so one that stayed empty is used again.
        self._empty_logs = empty_logs
        try:
            self.log = empty_logs.pop()
        except IndexError:
            self.log = f"{stem}.log"

    def store(self, stem: Path) -> Path:
        if Path(self.log).stat().st_size:
            shutil.move(self.log, f"{stem}.log")
        else:
            Path(f"{stem}.log").unlink(missing_ok=True)  # from before the file changed
        return Path(shutil.move(self.answer, f"{stem}.out"))

    def __del__(self) -> None:
        with contextlib.suppress(OSError):
            Path(self.answer).unlink(missing_ok=True)
            if (log := Path(self.log)).stat().st_size:
                log.unlink()
            else:
                self._empty_logs.append(self.log)


class Bench:
    """What the programs of one task share: a working directory, scratch space and a reaper."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._children = Children(withheld=[SECRET_VARIABLE])
        self._scratch: str | None = None
        self._numbers = itertools.count()
        self._empty_logs: list[str] = []

    def new_output(self) -> Output:
        if self._scratch is None:
            parent = os.environ.get(SCRATCH_VARIABLE)
            scratch = str(Path(tempfile.mkdtemp(prefix="yielory-", dir=parent)).absolute())
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            self._scratch = scratch
        return Output(f"{self._scratch}/{next(self._numbers)}", self._empty_logs)

    def execute(
        self,
        command: CommandLine,
        file: str,
        output: Output,
        limit: float | None,
        *,
        success: Collection[int] = (0,),
        memory: int | None = None,
        checking: Output | None = None,
    ) -> tuple[int, float, str]:
        """Return the outcome, the seconds taken, and the cause if it did not succeed."""
        with contextlib.ExitStack() as stack:
            streams: dict[str, Any] = {}
            streams["stdout"] = streams["stderr"] = _opened(stack, output.log, "wb")
            if checking is not None or not command.has_answer:
                streams["stdout"] = _opened(stack, output.answer, "wb")
            try:
                if command.reads_input:
                    streams["stdin"] = _opened(stack, self.folder / file, "rb")
                elif checking is not None:
                    streams["stdin"] = _opened(stack, checking.answer, "rb")
                arguments = command.fill(file, (checking or output).answer)
                child = self._children.start(
                    arguments, executable=command.program, cwd=self.folder, **streams
                )
            except (OSError, UnsafeNameError) as error:
                return FAILED, 0.0, f"could not start: {error}"
            outcome = FAILED
            try:
                outcome = _watch(child, limit, memory)
                seconds = time.monotonic() - child.started
            finally:
                status = child.end(search=outcome != OK)
            if outcome == TIMED_OUT:
                assert limit is not None
                return TIMED_OUT, limit, f"stopped after {limit:.3g} s"
            if outcome == FAILED:
                assert memory is not None
                return FAILED, seconds, f"went over the memory limit of {memory / 2**20:,.0f} MiB"
            if status in success:
                return OK, seconds, ""
            said = last_line(output.log) or last_line(output.answer)
            return FAILED, seconds, describe_exit(status) + (f": {said}" if said else "")

    def close(self) -> None:
        self._children.close()


def _opened(stack: contextlib.ExitStack, path: str | Path, mode: str) -> Any:
    return stack.enter_context(open(path, mode, buffering=0))  # noqa: PTH123


def _watch(child: Child, limit: float | None, memory: int | None) -> int:
    """OK if it ended by itself, FAILED if it took too much memory."""
    deadline = child.started + (math.inf if limit is None else limit)
    # Measured, not capped with a resource limit, which would count address space that Java and Go
    # reserve but never use, and would count each process of a pipeline apart.
    pause = math.inf if memory is None else MEMORY_CHECK_SECONDS
    while not child.wait(min(pause, deadline - time.monotonic())):
        if time.monotonic() >= deadline:
            return TIMED_OUT
        began = time.thread_time()
        if memory is not None and child.memory() > memory:
            return FAILED
        pause = max(MEMORY_CHECK_SECONDS, min(20 * (time.thread_time() - began), 0.1))
    return OK


@dataclass(frozen=True)
class Judge:
    """What makes a program's answer acceptable, and what it costs."""

    verify: CommandLine | None = None
    verify_limit: float | None = None
    cost: re.Pattern[bytes] | None = None


@dataclass(frozen=True)
class Program(Runner):
    """The value of its runs is an `Output`."""

    bench: Bench
    command: CommandLine
    success: Collection[int]
    memory: int | None
    judge: Judge

    def run(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        output = self.bench.new_output()
        outcome, seconds, cause = self.bench.execute(
            self.command, args[0], output, limit, success=self.success, memory=self.memory
        )
        if outcome == OK and (cause := self._objection(args[0], output)):
            outcome = FAILED
        return Run(name, args, output if outcome == OK else None, seconds, outcome, cause)

    def _objection(self, file: str, output: Output) -> str:
        if self.command.has_answer and not Path(output.answer).is_file():
            return "it wrote no file at {answer}"
        if (pattern := self.judge.cost) is not None:
            cost = last_number(pattern, output.answer)
            if cost is None and (cost := last_number(pattern, output.log)) is None:
                return f"its output has no number that matches {pattern.pattern.decode()!r}"
            output.cost = cost
        if (verify := self.judge.verify) is not None:
            outcome, _, cause = self.bench.execute(
                verify, file, self.bench.new_output(), self.judge.verify_limit, checking=output
            )
            if outcome != OK:
                return f"its answer was rejected: the verify command {cause}"
        return ""

    def close(self) -> None:
        self.bench.close()
