"""A task of external programs over files, as `yielory run` and a TOML file describe it."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec

from yielory.islands.execution.run import Run
from yielory.islands.tasks.programs.command_line import CommandLine
from yielory.islands.tasks.programs.inputs import FileFeatures, find_files, names_in
from yielory.islands.tasks.programs.parsing import cost_pattern, read_features
from yielory.islands.tasks.programs.runner import AnswerCheck, Program, ProgramRunner
from yielory.islands.tasks.task import Task
from yielory.protocol.errors import InputError
from yielory.protocol.runs import OK
from yielory.protocol.system.sizes import parse_size

log = logging.getLogger(__name__)

Command = str | list[str]
Status = Annotated[int, msgspec.Meta(ge=0, le=255)]
Statuses = Status | Annotated[list[Status], msgspec.Meta(min_length=1)]
Size = str | float

# Checking a proof can take longer than finding it, and giving up would lose the answer.
CHECK_TIMEOUTS = 10
LEAST_CHECK_SECONDS = 10.0


class AlgorithmSettings(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    command: Command
    success: Statuses | None = None
    memory: Size | None = None


class Settings(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    name: str | None = None
    directory: str = "."
    files: str | list[str] = []
    files_from: str | None = None
    timeout: float | None = None
    handover: bool = True
    success: Statuses = 0
    memory: Size | None = None
    features: Command | None = None
    verify: Command | None = None
    cost: str | None = None
    maximise: bool = False
    algorithms: dict[str, Command | AlgorithmSettings]


def command_task(settings: Settings, base: Path, own_file: str = "") -> Task:
    """`base` is where a relative `directory` starts. `own_file` there is no instance."""
    folder = (base / Path(settings.directory).expanduser()).absolute()
    if not folder.is_dir():
        raise InputError(f"the task's directory {folder} does not exist")
    if settings.maximise and settings.cost is None:
        raise InputError("maximise needs a cost pattern, which finds the number to maximise")
    runner = ProgramRunner(folder)
    limit = settings.timeout and max(CHECK_TIMEOUTS * settings.timeout, LEAST_CHECK_SECONDS)
    check = AnswerCheck(
        CommandLine(settings.verify, folder, "verify", checks_answer=True)
        if settings.verify
        else None,
        limit,
        None if settings.cost is None else cost_pattern(settings.cost),
    )
    programs = {}
    for name, given in settings.algorithms.items():
        own = given if isinstance(given, AlgorithmSettings) else AlgorithmSettings(given)
        success = settings.success if own.success is None else own.success
        programs[name] = Program(
            runner,
            CommandLine(own.command, folder, f"the algorithm {name!r}"),
            frozenset([success] if isinstance(success, int) else success),
            _bytes(settings.memory if own.memory is None else own.memory),
            check,
        )
    describe = CommandLine(settings.features, folder, "features") if settings.features else None
    files = _list_files(settings, folder, own_file if folder.samefile(base) else "")
    inputs = FileFeatures(files, folder)
    sign = -1.0 if settings.maximise else 1.0
    printed = "negated score" if settings.maximise else "cost"
    return Task(
        programs,
        files,
        features=inputs.features if describe is None else _feature_reader(runner, describe, limit),
        cost=None if settings.cost is None else lambda run: sign * float(run.value.cost),
        credit=(lambda run: max(float(run.value.cost), 0.0)) if settings.maximise else None,
        timeout=settings.timeout,
        handover=settings.handover,
        name=settings.name,
        unit="s" if settings.cost is None else printed,
        group=inputs.group if inputs.has_groups else None,
        definition={
            "cost": "seconds" if settings.cost is None else f"{printed} after {settings.cost}",
            "verify": "none" if check.verify is None else check.verify.text,
            **{f"algorithm {name}": program.command.text for name, program in programs.items()},
        },
        directory=folder,
        store_answer=_store_answer,
    )


def _list_files(settings: Settings, folder: Path, own_file: str) -> list[str]:
    places = [settings.files] if isinstance(settings.files, str) else settings.files
    files = [file for file in find_files(places, folder) if file != own_file]
    if settings.files_from is not None:
        # Taken as they stand: looking at each would hold up every island's start.
        files = list(dict.fromkeys(files + names_in((folder / settings.files_from).read_bytes())))
    if not files:
        where = f" in {', '.join(places[:3])}" if places else "; name files or folders"
        raise InputError(f"there are no files to solve{where}")
    return files


def _store_answer(run: Run, stem: Path) -> Path:
    stored: Path = run.value.store(stem)
    return stored


def _feature_reader(
    runner: ProgramRunner, command: CommandLine, limit: float | None
) -> Callable[[str], dict[str, float]]:
    def features(file: str) -> dict[str, float]:
        output = runner.new_output()
        outcome, _, cause = runner.execute(command, file, output, limit)
        found = read_features(output.answer, file) if outcome == OK else {}
        if not found:
            log.warning("%s has no features: the command %s", file, cause or "printed no number")
        return found

    return features


def _bytes(size: Size | None) -> int | None:
    """Megabytes, unless it says otherwise. All units are powers of 1,024."""
    if size is None:
        return None
    if (limit := parse_size(str(size), default_unit="M")) is None:
        raise InputError(f"a memory limit must be a size such as 500M or 4G, not {size!r}")
    return limit
