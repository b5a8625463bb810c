"""A TOML file of external commands."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from yielory.islands.tasks.files import read_text
from yielory.islands.tasks.programs.settings import AlgorithmSettings, Settings
from yielory.islands.tasks.programs.task import command_task
from yielory.islands.tasks.task import Task
from yielory.protocol.errors import InputError

SPELLINGS = {"maximize": "maximise", "instances": "files"}


def load_toml(path: Path, timeout: float | None = None) -> Task:
    """`timeout` is in place of the file's own."""
    try:
        fields = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; put text with backslashes in 'single quotes'" if "\\" in str(error) else ""
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from error
    try:
        settings = _settings(fields)
        settings.timeout = timeout or settings.timeout
        return command_task(settings, path.parent, path.name)
    except (msgspec.ValidationError, InputError) as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}") from error


def _settings(fields: dict[str, Any]) -> Settings:
    fields = _known(fields, Settings.__struct_fields__)
    if not isinstance(algorithms := fields.get("algorithms"), dict):
        raise InputError('it needs a table [algorithms] with lines such as fast = "solver {}"')
    for name, given in algorithms.items():
        # TOML puts every line under [algorithms] into that table, whatever its author meant.
        if isinstance(given, dict):
            algorithms[name] = _known(given, AlgorithmSettings.__struct_fields__)
        elif name.lower() in ("features", "verify") or (
            name.lower() in Settings.__struct_fields__ and "{}" not in str(given)
        ):
            raise InputError(
                f"move the line `{name} = ...` above [algorithms]; or, if it is an algorithm, "
                f"write {name} = {{ command = ... }}"
            )
    return msgspec.convert(fields, Settings, strict=False)


def _known(fields: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for written, value in fields.items():
        name = written.strip().lower().replace("-", "_")
        if (name := SPELLINGS.get(name, name)) not in names:
            close = difflib.get_close_matches(name, names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(names)}"
            raise InputError(f"there is no setting called {written!r}; {hint}")
        if name in known:
            raise InputError(f"the setting {name!r} is given twice")
        known[name] = value
    return known
