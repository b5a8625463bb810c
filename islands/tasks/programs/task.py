"""A task of external programs over files, as `yielory run` and a TOML file describe it."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from yielory.islands.execution.run import Run
from yielory.islands.tasks.programs.command_line import CommandLine
from yielory.islands.tasks.programs.features import FileFeatures, Kinds, extension, sample
from yielory.islands.tasks.programs.inputs import find_files, names_in
from yielory.islands.tasks.programs.monitor import Limits, generous
from yielory.islands.tasks.programs.parsing import compile_pattern, cost_pattern, read_features
from yielory.islands.tasks.programs.program import Criteria, Program
from yielory.islands.tasks.programs.runner import ProgramRunner
from yielory.islands.tasks.programs.settings import (
    GRACE_SECONDS,
    PORTFOLIO_FORMAT,
    AlgorithmSettings,
    Portfolio,
    Settings,
    Size,
)
from yielory.islands.tasks.task import ALGORITHM_ASPECT, Task
from yielory.protocol.errors import InputError
from yielory.protocol.system.sizes import parse_size

log = logging.getLogger(__name__)


def command_task(settings: Settings, base: Path, own_file: str = "") -> Task:
    """`base` is where a relative `directory` starts. `own_file` there is no instance."""
    folder = (base / Path(settings.directory).expanduser()).absolute()
    if not folder.is_dir():
        raise InputError(f"the task's directory {folder} does not exist")
    files = _list_files(settings, folder, own_file if folder.samefile(base) else "")
    [(usual, _)] = Counter(map(extension, sample(files))).most_common(1)
    settings = msgspec.structs.replace(settings, directory=str(folder), files=[], files_from=None)
    return portfolio_task(Portfolio(PORTFOLIO_FORMAT, settings, Kinds.of(files), usual), files)


def portfolio_task(portfolio: Portfolio, files: list[str]) -> Task:
    settings = portfolio.settings
    runner = ProgramRunner(folder := Path(settings.directory))
    has_value = any(settings.for_algorithm(name).cost is not None for name in settings.algorithms)
    shared = _shared_criteria(settings, has_value)
    programs = {name: _program(name, settings, runner, shared) for name in settings.algorithms}
    for name, program in programs.items():
        if has_value and program.criteria.value is None:
            raise InputError(f"the algorithm {name!r} needs a cost pattern, as the others have one")
    inputs = FileFeatures(Kinds(*portfolio.kinds), folder)
    features: Callable[[str], object] = inputs.features
    if settings.features:
        describe = _command(settings.features, settings, "features")
        features = _feature_reader(runner, describe, shared.verify_limit)
    is_time = not has_value and shared.formula is None
    unit = "s" if is_time else "negated score" if settings.maximise else "cost"
    return Task(
        programs,
        files,
        features=features,
        cost=None if is_time else _cost,
        credit=(lambda run: max(-_cost(run), 0.0)) if settings.maximise else None,
        timeout=settings.timeout,
        handover=settings.handover,
        compare=has_value and shared.formula is None,
        name=settings.name,
        unit=unit,
        group=inputs.group if any(portfolio.kinds) else None,
        definition={
            "cost": _describe_cost(settings, has_value, unit),
            "verify": "none" if shared.verify is None else shared.verify.text,
            "solved pattern": settings.solved or "none",
            **{
                ALGORITHM_ASPECT + name: program.command.text + _describe_own(settings, name)
                for name, program in programs.items()
            },
        },
        directory=folder,
        sort_key=inputs.sort_key,
        portfolio=portfolio.encode,
        store_answer=_store_answer,
    )


def _shared_criteria(settings: Settings, has_value: bool) -> Criteria:
    formula = None
    if settings.cost_formula is not None:
        from yielory.islands.tasks.programs.formula import CostFormula

        formula = CostFormula(settings.cost_formula)
        if formula.has_value and not has_value:
            raise InputError("the cost formula has `value`, which needs a cost pattern to find it")
        if has_value and not formula.has_value:
            raise InputError("the cost formula leaves out `value`, which the cost pattern finds")
    elif settings.maximise and not has_value:
        raise InputError("maximise needs a cost pattern or formula, for the number to maximise")
    return Criteria(
        formula=formula,
        maximise=settings.maximise,
        verify=_command(settings.verify, settings, "verify", True) if settings.verify else None,
        # Checking a proof can take longer than finding it, and giving up would lose the answer.
        verify_limit=settings.timeout and generous(settings.timeout),
    )


def _program(name: str, settings: Settings, runner: ProgramRunner, shared: Criteria) -> Program:
    own = settings.for_algorithm(name)
    criteria = replace(
        shared,
        success=[own.success] if isinstance(own.success, int) else own.success,
        solved=None if own.solved is None else compile_pattern(own.solved, "solved"),
        value=None if own.cost is None else cost_pattern(own.cost),
    )
    grace = GRACE_SECONDS if settings.grace is None else settings.grace
    limits = Limits(
        is_cpu=settings.clock == "cpu",
        memory=_bytes(own.memory),
        grace=grace if criteria.value else 0.0,
    )
    command = _command(own.command, settings, f"the algorithm {name!r}")
    return Program(runner, command, limits, criteria)


def _command(
    given: str | list[str], settings: Settings, role: str, checks_answer: bool = False
) -> CommandLine:
    command = CommandLine(given, Path(settings.directory), role, checks_answer)
    if command.has_limit and settings.timeout is None:
        raise InputError(f"the command of {role} has {{limit}}, which needs a timeout")
    return command


def _describe_cost(settings: Settings, has_value: bool, unit: str) -> str:
    parts = [f"{unit} after {settings.cost or 'the pattern of each algorithm'}"] * has_value
    if settings.cost_formula is not None:
        parts.append(f"{unit} = {''.join(settings.cost_formula.split())}")
    return ", ".join(parts or ["seconds"]) + " by the CPU clock" * (settings.clock == "cpu")


def _describe_own(settings: Settings, name: str) -> str:
    if not isinstance(own := settings.algorithms[name], AlgorithmSettings):
        return ""
    patterns = {"solved": own.solved, "cost": own.cost}
    return "".join(f" ({key}: {text})" for key, text in patterns.items() if text is not None)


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


def _cost(run: Run) -> float:
    assert run.measured and run.measured.cost is not None
    return run.measured.cost


def _store_answer(run: Run, stem: Path) -> Path:
    stored: Path = run.value.store(stem)
    return stored


def _feature_reader(
    runner: ProgramRunner, command: CommandLine, limit: float | None
) -> Callable[[str], dict[str, float]]:
    def features(file: str) -> dict[str, float]:
        output, cause = runner.run_helper(command, file, limit)
        found = {} if cause else read_features(output.answer, file)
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
