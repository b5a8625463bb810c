"""What `yielory run` and a TOML file say about a task of programs, and what a run keeps of it."""

import json
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from yielory.islands.tasks.files import PORTFOLIO, read_text
from yielory.protocol.errors import InputError, StoreError

PORTFOLIO_FORMAT = 1
GRACE_SECONDS = 1.0

Command = str | list[str]
Status = Annotated[int, msgspec.Meta(ge=0, le=255)]
Statuses = Status | Annotated[list[Status], msgspec.Meta(min_length=1)]
Size = str | float


class AlgorithmSettings(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What is left out is as in the task's settings."""

    command: Command
    success: Statuses | None = None
    memory: Size | None = None
    solved: str | None = None
    cost: str | None = None


class Settings(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    name: str | None = None
    directory: str = "."
    files: str | list[str] = []
    files_from: str | None = None
    timeout: float | None = None
    clock: Literal["wall", "cpu"] = "wall"
    grace: Annotated[float, msgspec.Meta(ge=0)] | None = None
    handover: bool = True
    success: Statuses | None = None
    solved: str | None = None
    memory: Size | None = None
    features: Command | None = None
    verify: Command | None = None
    cost: str | None = None
    cost_formula: str | None = None
    maximise: bool = False
    algorithms: dict[str, Command | AlgorithmSettings]

    def for_algorithm(self, name: str) -> AlgorithmSettings:
        given = self.algorithms[name]
        own = given if isinstance(given, AlgorithmSettings) else AlgorithmSettings(given)
        left_out = [field for field in own.__struct_fields__ if getattr(own, field) is None]
        return replace(own, **{field: getattr(self, field) for field in left_out})


class Portfolio(msgspec.Struct):
    """A task without its files."""

    yielory_portfolio: int  # the format
    settings: Settings  # with an absolute directory
    # The folders and the extensions that are features.
    kinds: tuple[tuple[str, ...], tuple[str, ...]]
    extension: str  # the usual one of its files

    def encode(self, name: str) -> bytes:
        named = replace(self, settings=replace(self.settings, name=name))
        # Not msgspec's JSON, which cannot spell a name that is not UTF-8.
        return json.dumps(msgspec.to_builtins(named), indent=2).encode()


def read_portfolio(folder: Path) -> Portfolio:
    """If its directory is gone, as after a move, the programs run in the current one."""
    if not (path := folder / PORTFOLIO).is_file():
        raise InputError(
            f"{folder} has no {PORTFOLIO}; start or resume a run of programs with --out {folder}"
        )
    try:
        fields = json.loads(read_text(path))
        if (found := fields["yielory_portfolio"]) != PORTFOLIO_FORMAT:
            raise StoreError(
                f"{path} is in format {found!r}; this release reads {PORTFOLIO_FORMAT}"
            )
        portfolio = msgspec.convert(fields, Portfolio)
    except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError) as error:
        raise StoreError(f"{path} is damaged ({error}); resume the run to mend it") from None
    if not Path(portfolio.settings.directory).is_dir():
        portfolio.settings.directory = str(Path.cwd())
    return portfolio
