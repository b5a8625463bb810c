"""One file, from the command line to the winner's output and exit status."""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from yielory.islands.execution.executor import Solution
from yielory.islands.link.recorder import Note
from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.programs.settings import Portfolio, read_portfolio
from yielory.islands.tasks.programs.task import portfolio_task
from yielory.islands.tasks.task import Task
from yielory.scripts.exec.experience import StoredExperience
from yielory.scripts.text import printable

UNSOLVED = 3


def solve_file(folder: Path, file: str, only_name: bool) -> int:
    """Returns the exit status."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))  # to clean up
    portfolio = read_portfolio(folder)
    with _as_instance(file, portfolio) as instance:
        task = portfolio_task(portfolio, [instance])
        experience = StoredExperience(folder)
        with Selector.for_task(task, cia=experience) as selector:
            selector.sync()
            if only_name:
                print(_best(selector, task, instance))
                return 0
            note = Note(group=task.group(instance) if task.group else None)
            solution = selector.solve((instance,), annotate=lambda _: note)
        experience.save()
    return _pass_on(solution, file)


@contextlib.contextmanager
def _as_instance(file: str, portfolio: Portfolio) -> Iterator[str]:
    """A name that holds in the programs' directory. A stream is copied, to be read again."""
    if file != "-" and Path(file).is_file() and not file.startswith(("/dev/", "/proc/")):
        is_here = Path.cwd().samefile(portfolio.settings.directory)
        yield os.path.normpath(file) if is_here and ".." not in file else str(Path(file).absolute())
        return
    with tempfile.TemporaryDirectory(prefix="yielory-") as private:
        copy = Path(private, f"input{portfolio.extension}")  # solvers go by the extension
        source = sys.stdin.buffer if file == "-" else Path(file).open("rb")  # noqa: SIM115
        with source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield str(copy)


def _best(selector: Selector, task: Task, instance: str) -> str:
    features = task.features(instance) if task.features else None
    return selector.explain(features)["best"] or selector.algorithms[0]


def _pass_on(solution: Solution, file: str) -> int:
    if (winner := solution.winner) is None:
        print(printable(f"Error: {file}: {solution.error()}"), file=sys.stderr)
        return UNSOLVED
    _copy(winner.value.log, sys.stderr.buffer)
    _copy(winner.value.answer, sys.stdout.buffer)
    assert winner.measured is not None
    # An optimiser that died of our signal has given its answer all the same.
    return 0 if winner.measured.was_killed else winner.measured.exit_status or 0


def _copy(path: str, stream: BinaryIO) -> None:
    with Path(path).open("rb") as file:
        shutil.copyfileobj(file, stream)
    stream.flush()
