"""Running a program on a file, within limits of time and memory."""

import contextlib
import errno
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

from yielory.islands.execution.processes import Child, ProcessGroup, describe_exit
from yielory.islands.execution.run import Run, Runner
from yielory.islands.execution.stopwatch import Stopwatch
from yielory.islands.tasks.programs.command_line import CommandLine, UnsafeNameError
from yielory.islands.tasks.programs.output import Output, OutputCopier
from yielory.islands.tasks.programs.parsing import last_line, last_number
from yielory.protocol.errors import StoreError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT
from yielory.protocol.security import SECRET_VARIABLE
from yielory.protocol.system.files import cannot_write

SCRATCH_VARIABLE = "YIELORY_SCRATCH"
CHECK_SECONDS = 0.01
# These say that the machine is short of something, and nothing about the program or the file.
_SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class ProgramRunner:
    """What the programs of one task share: a working directory, scratch space and a reaper."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._children = ProcessGroup(excluded_variables=[SECRET_VARIABLE])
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
            try:
                log = _opened(stack, output.log, "wb")
                streams = {"stdout": log, "stderr": log}
                copier = None
                if checking is not None or not command.has_answer:
                    copier = stack.enter_context(contextlib.closing(OutputCopier(output.answer)))
                    streams["stdout"] = copier.write_end
            except OSError as error:
                raise cannot_write(output.answer, error) from error
            try:
                if command.reads_input:
                    streams["stdin"] = _opened(stack, self.folder / file, "rb")
                elif checking is not None:
                    streams["stdin"] = _opened(stack, checking.answer, "rb")
                arguments = command.fill(file, (checking or output).answer)
                stopwatch = Stopwatch()
                child = self._children.start(
                    arguments, executable=command.program, cwd=self.folder, **streams
                )
            except (OSError, UnsafeNameError) as error:
                if getattr(error, "errno", None) in _SHORTAGES:
                    raise StoreError(f"cannot start {command.text}: {error}") from error
                return FAILED, 0.0, f"could not start: {error}"
            outcome = FAILED
            try:
                outcome = _await_exit(child, stopwatch, output, copier, limit, memory)
            finally:
                status = child.end(search=outcome != OK)
            if copier:
                copier.copy()
            succeeded = outcome == OK and status in success
            if not (succeeded and copier):
                output.require_space()
            if succeeded:
                return OK, stopwatch.seconds, ""
            if outcome == TIMED_OUT:
                assert limit is not None
                return TIMED_OUT, limit, f"stopped after {limit:.3g} s"
            if outcome == FAILED:
                assert memory is not None
                cause = f"went over the memory limit of {memory / 2**20:,.0f} MiB"
            else:
                message = last_line(output.log) or last_line(output.answer)
                cause = describe_exit(status) + (f": {message}" if message else "")
            return FAILED, stopwatch.seconds, cause

    def close(self) -> None:
        self._children.close()


def _opened(stack: contextlib.ExitStack, path: str | Path, mode: str) -> Any:
    return stack.enter_context(open(path, mode, buffering=0))  # noqa: PTH123


def _await_exit(
    child: Child,
    stopwatch: Stopwatch,
    output: Output,
    copier: OutputCopier | None,
    limit: float | None,
    memory: int | None,
) -> int:
    """OK if it ended by itself, FAILED if it took too much memory."""
    deadline, check_at = math.inf if limit is None else limit, CHECK_SECONDS
    events = [child.exit_event, copier.read_end] if copier else [child.exit_event]
    while child.exit_event not in (
        ready := stopwatch.wait(events, min(check_at, deadline) - stopwatch.seconds)
    ):
        if copier and ready:
            copier.copy()
        if stopwatch.seconds >= deadline:
            return TIMED_OUT
        if stopwatch.seconds >= check_at:
            began = time.thread_time()
            output.check_space()
            # Measured, not capped with a resource limit, which would count address space that Java
            # and Go reserve but never use, and would count each process of a pipeline apart.
            if memory is not None and child.holds_more_than(memory):
                return FAILED
            pause = min(100 * (time.thread_time() - began), 10 * CHECK_SECONDS)
            check_at = stopwatch.seconds + max(CHECK_SECONDS, pause)
    return OK


@dataclass(frozen=True)
class AnswerCheck:
    """What makes a program's answer acceptable, and what it costs."""

    verify: CommandLine | None = None
    verify_limit: float | None = None
    cost: re.Pattern[bytes] | None = None


@dataclass(frozen=True)
class Program(Runner):
    """The value of its runs is an `Output`."""

    runner: ProgramRunner
    command: CommandLine
    success: Collection[int]
    memory: int | None
    check: AnswerCheck

    def run(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        try:
            (self.runner.folder / args[0]).stat()
        except OSError as error:
            return Run(name, args, None, 0.0, FAILED, f"the file cannot be read: {error.strerror}")
        output = self.runner.new_output()
        outcome, seconds, cause = self.runner.execute(
            self.command, args[0], output, limit, success=self.success, memory=self.memory
        )
        if outcome == OK and (cause := self._check_answer(args[0], output)):
            outcome = FAILED
        return Run(name, args, output if outcome == OK else None, seconds, outcome, cause)

    def _check_answer(self, file: str, output: Output) -> str:
        if self.command.has_answer and not output.make_regular(self.runner.folder):
            return "it wrote no file at {answer}"
        if (pattern := self.check.cost) is not None:
            cost = last_number(pattern, output.answer)
            if cost is None:
                output.require_space()
                cost = last_number(pattern, output.log)
            if cost is None:
                return f"its output has no number that matches {pattern.pattern.decode()!r}"
            output.cost = cost
        if (verify := self.check.verify) is not None:
            outcome, _, cause = self.runner.execute(
                verify, file, self.runner.new_output(), self.check.verify_limit, checking=output
            )
            if outcome != OK:
                return f"its answer was rejected: the verify command {cause}"
        return ""

    def close(self) -> None:
        self.runner.close()
