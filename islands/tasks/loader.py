"""From what a user types as TASK to a `Task`."""

import dataclasses
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from yielory.islands.tasks.task import Task
from yielory.islands.tasks.traces.options import TableOptions
from yielory.protocol.errors import InputError, YieloryError
from yielory.protocol.limits import MAX_NAME_LENGTH, clip

BUILT_IN = ("convolution", "sorting", "selection", "robot")


@dataclasses.dataclass(frozen=True)
class TaskSource:
    """Enough to load the same task in another process on this machine."""

    spec: str
    feature_columns: tuple[str, ...] = ()  # of a CSV trace
    timeout: float | None = None  # in place of the task's own
    table: TableOptions = dataclasses.field(default_factory=TableOptions)

    def load(self, is_sharded: bool = False) -> Task:
        task, name = self._find()
        if is_sharded and not task.is_fixed:
            raise InputError("--shard splits a fixed set of instances, and this task has a stream")
        return dataclasses.replace(
            task,
            name=task.name or clip(name, MAX_NAME_LENGTH),
            timeout=task.timeout if self.timeout is None else self.timeout,
        )

    def _find(self) -> tuple[Task, str]:
        path = Path(self.spec)
        suffix = path.suffix.lower()
        if path.is_file() and suffix in (".csv", ".tsv"):
            from yielory.islands.tasks.traces.csv_trace import read_csv

            return read_csv(path, self.feature_columns, self.timeout, self.table).task(), path.stem
        is_scenario = path.is_dir() and self.spec not in BUILT_IN
        for name, value in vars(self.table).items():
            if value and not (is_scenario and name == "unit"):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is for a .csv or .tsv file, and {self.spec} is not one")
        if self.spec in BUILT_IN:
            return importlib.import_module(f"yielory.islands.tasks.{self.spec}").build(), self.spec
        if is_scenario:
            from yielory.islands.tasks.traces.aslib import load_aslib

            return load_aslib(path, self.timeout, self.table.unit), path.resolve().name
        if path.is_file() and suffix == ".toml":
            from yielory.islands.tasks.programs.toml_file import load_toml

            return load_toml(path, self.timeout), path.stem
        place, _, attribute = self.spec.rpartition(":")
        if path.is_file() or not place:
            place, attribute = self.spec, ""
        if Path(place).is_file() and Path(place).suffix.lower() == ".py":
            module = _importing(place, lambda: _import_file(Path(place).resolve()))
            name = Path(place).stem
        elif (
            attribute
            and all(part.isidentifier() for part in place.split("."))
            and (not place.endswith(".py"))
        ):
            _search(Path.cwd())
            module, name = _importing(place, lambda: _import_module(place)), place
        else:
            problem = (
                "is not a kind of file that holds a task" if path.exists() else "was not found"
            )
            raise InputError(
                f"the task {self.spec!r} {problem}; give {', '.join(BUILT_IN)}, a .py, .toml or "
                ".csv file, module:name, or an ASlib folder"
            )
        task = _task_in(module, attribute, place)
        return task, name if attribute in ("", "task") else f"{name}:{attribute}"


def _search(folder: Path) -> None:
    # Last, so that a user's `select.py` cannot stand in for a module that we import later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import_module(name: str) -> ModuleType:
    # Loading a task again is how a running island finds an algorithm that was added to it.
    known = sys.modules.get(name)
    return importlib.reload(known) if known else importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    _search(path.parent)
    # Under its own name where that leads to this file, so that pickle and numba's cache find it.
    name = path.stem
    found = name.isidentifier() and name != "__main__" and importlib.util.find_spec(name)
    if not found or found.origin != str(path):
        name = f"_yielory_task_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    return module


def _importing(place: str, load: Callable[[], ModuleType]) -> ModuleType:
    try:
        return load()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f.lineno for f in frames if Path(f.filename).name == Path(place).name]
        where = f" at line {lines[-1]}" if lines else ""
        cause = error if isinstance(error, YieloryError) else f"{type(error).__name__}: {error}"
        raise InputError(f"the task {place} failed to import{where}: {cause}") from error


def _task_in(module: ModuleType, attribute: str, place: str) -> Task:
    tasks = {name: value for name, value in vars(module).items() if isinstance(value, Task)}
    if (wanted := attribute or "task") in tasks:
        return tasks[wanted]
    if not attribute and len(tasks) == 1:
        return next(iter(tasks.values()))
    hint = (
        f"pick one with {place}:NAME from {', '.join(tasks)}" if tasks else "add `task = Task(...)`"
    )
    raise InputError(f"{place} has no Task called {wanted!r}; {hint}")
