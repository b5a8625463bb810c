"""Starting a command on a file."""

import contextlib
import errno
import itertools
import math
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from yielory.islands.execution.measurement import Measurement
from yielory.islands.execution.processes import ProcessGroup, describe_exit
from yielory.islands.execution.stopwatch import Stopwatch
from yielory.islands.tasks.programs import compression
from yielory.islands.tasks.programs.command_line import PLAIN, CommandLine, UnsafeNameError
from yielory.islands.tasks.programs.monitor import Limits, Monitor
from yielory.islands.tasks.programs.output import Output, OutputCopier
from yielory.islands.tasks.programs.parsing import excerpt
from yielory.protocol.errors import StoreError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT
from yielory.protocol.security import SECRET_VARIABLE
from yielory.protocol.system.files import cannot_write

SCRATCH_VARIABLE = "YIELORY_SCRATCH"
# These say that the machine is short of something, and nothing about the program or the file.
_SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Ending(NamedTuple):
    outcome: int  # OK if it ended by itself, with whatever status
    measured: Measurement
    cause: str = ""  # if it did not


def whole_seconds(limit: float | None) -> int:
    """What `{limit}` stands for. Many solvers would take 0 for no limit."""
    return max(1, math.floor(limit or 0))


def with_excerpts(cause: str, output: Output) -> str:
    printed = "; printed: ".join(filter(None, map(excerpt, (output.log, output.answer))))
    return f"{cause}: {printed}" if printed else cause


class _PlainCopy:
    """It keeps the name without its last suffix, since solvers go by the extension."""

    def __init__(self, source: Path, folder: Path) -> None:
        self._source, self.path = source, folder / compression.SUFFIX.sub("", source.name)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            folder.mkdir()
        except OSError as error:
            raise cannot_write(folder, error) from error
        compression.decompress(source, self.path)
        self._versions = self._current_versions()

    def stands_for(self, source: Path) -> bool:
        with contextlib.suppress(OSError):  # a program may delete its input
            return source == self._source and self._versions == self._current_versions()
        return False

    def _current_versions(self) -> list[tuple[int, int]]:
        return [(s.st_size, s.st_ctime_ns) for s in map(Path.stat, (self._source, self.path))]


class ProgramRunner:
    """What the programs of one task share: a working directory, scratch space and a reaper."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._children = ProcessGroup(excluded_variables=[SECRET_VARIABLE])
        self._scratch: str | None = None
        self._numbers = itertools.count()
        self._empty_logs: list[str] = []
        self._plain: _PlainCopy | None = None  # the latest, for the next attempt on that file

    def new_output(self) -> Output:
        return Output(self._scratch_name(), self._empty_logs)

    def execute(
        self,
        command: CommandLine,
        file: str,
        output: Output,
        limits: Limits,
        told_limit: int = 0,
        checking: Output | None = None,
    ) -> Ending:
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
                copy = self._plain_copy(file) if command.has_plain else None
                plain = str(copy.path) if copy else file
                if command.stdin:
                    source = plain if command.stdin == PLAIN else file
                    streams["stdin"] = _opened(stack, self.folder / source, "rb")
                elif checking is not None:
                    streams["stdin"] = _opened(stack, checking.answer, "rb")
                arguments = command.fill(file, (checking or output).answer, plain, told_limit)
                stopwatch = Stopwatch()
                child = self._children.start(
                    arguments, executable=command.program, cwd=self.folder, **streams
                )
            except (OSError, UnsafeNameError, compression.UnreadableError) as error:
                if getattr(error, "errno", None) in _SHORTAGES:
                    raise StoreError(f"cannot start {command.text}: {error}") from error
                return Ending(FAILED, Measurement(), f"could not start: {error}")
            outcome, measured = Monitor(child, stopwatch, output, copier, limits).run()
        if copier is None:
            output.require_space()
        if outcome == TIMED_OUT:
            return Ending(outcome, measured, f"stopped after {limits.seconds:.3g} s")
        if outcome == FAILED:
            assert limits.memory is not None
            cause = f"went over the memory limit of {limits.memory / 2**20:,.0f} MiB"
            return Ending(outcome, measured, cause)
        return Ending(outcome, measured)

    def run_helper(
        self, command: CommandLine, file: str, limit: float | None, checking: Output | None = None
    ) -> tuple[Output, str]:
        """Run the command for features or verify. Returns its output, and any cause of failure."""
        output = self.new_output()
        outcome, measured, cause = self.execute(
            command, file, output, Limits(limit), whole_seconds(limit), checking
        )
        if outcome == OK and measured.exit_status:
            cause = with_excerpts(describe_exit(measured.exit_status), output)
        if cause:
            output.require_space()
        return output, cause

    def close(self) -> None:
        self._plain = None
        self._children.close()

    def _plain_copy(self, file: str) -> _PlainCopy | None:
        source, copy = self.folder / file, self._plain
        if copy is None or not copy.stands_for(source):
            copy = self._plain = None  # the disk need not hold two
            if compression.is_compressed(source):
                copy = self._plain = _PlainCopy(source, Path(self._scratch_name()))
        return copy

    def _scratch_name(self) -> str:
        if self._scratch is None:
            parent = os.environ.get(SCRATCH_VARIABLE)
            scratch = str(Path(tempfile.mkdtemp(prefix="yielory-", dir=parent)).absolute())
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            self._scratch = scratch
        return f"{self._scratch}/{next(self._numbers)}"


def _opened(stack: contextlib.ExitStack, path: str | Path, mode: str) -> Any:
    return stack.enter_context(open(path, mode, buffering=0))  # noqa: PTH123
