"""What a user says about recorded runs, where the file does not say it."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The command line's options of the same names. The tuples name columns."""

    instance: tuple[str, ...] = ()
    algorithm: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    status: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    solved: str | None = None
    unit: str | None = None
    maximise: bool = False
    no_cutoff: bool = False


def option(name: str, *values: str) -> str:
    """As it is to be typed."""
    return f"--{name} {shlex.quote(','.join(values))}"
