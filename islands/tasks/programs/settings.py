"""What `yielory run` and a TOML file say about a task of programs, and what a run keeps of it."""

from typing import Annotated, Literal

import msgspec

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
        return msgspec.structs.replace(own, **{field: getattr(self, field) for field in left_out})


class Portfolio(msgspec.Struct):
    """A task without its files."""

    yielory_portfolio: int  # the format
    settings: Settings  # with an absolute directory
    # The folders and the extensions that are features.
    kinds: tuple[tuple[str, ...], tuple[str, ...]]
    extension: str  # the usual one of its files
