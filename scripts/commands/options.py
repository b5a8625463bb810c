"""Options that several commands share."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from yielory.protocol.addresses import DEFAULT_CIA as DEFAULT_CIA

if TYPE_CHECKING:
    from yielory.islands.tasks.loader import TaskSource

Command = TypeVar("Command", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)
SECONDS = click.FloatRange(min=0, min_open=True)

secret_file = click.option(
    "--secret-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="File that holds the shared secret. Default: the variable YIELORY_SECRET.",
)
running_cia = click.option(
    "--cia",
    "address",
    metavar="ADDRESS",
    help="The CIA, as host:port. Default: the latest local run.",
)
timeout = click.option(
    "--timeout", type=SECONDS, metavar="SECONDS", help="Time for one instance, over all attempts."
)
seed = click.option("--seed", type=click.IntRange(min=0), help="Makes random choices repeatable.")
policy = click.option(
    "--policy",
    type=click.Choice(["adaptive", "paper", "greedy"], case_sensitive=False),
    default="adaptive",
    show_default=True,
    help="How islands choose.",
)
parameters = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda _context, _option, pairs: dict(map(_parameter, pairs)),
    help="Set a parameter of the policy. May be repeated.",
)
shard = click.option(
    "--shard",
    metavar="I/N",
    callback=lambda _context, _option, text: text and _shard(text),
    help="Take only part I of N of a fixed set of instances, one part for each machine.",
)
isolate = click.option(
    "--isolate", is_flag=True, help="Run Python algorithms in a worker even without a timeout."
)
task_name = click.option("--task", "task_name", metavar="NAME", help="One of the CIA's tasks.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary alone, as JSON.")


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _parameter(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise click.BadParameter(f"write NAME=VALUE, not {pair!r}")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        return name.strip(), value


def _shard(text: str) -> tuple[int, int]:
    index, _, count = (part.strip() for part in text.partition("/"))
    # 0/N is N/N, so that job arrays may count from either 0 or 1.
    if not (index.isdecimal() and count.isdecimal() and int(index) <= int(count) > 0):
        raise click.BadParameter(f"write I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(index), int(count)


def _regex(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    try:
        return text and re.compile(text).pattern
    except re.error as error:
        raise click.BadParameter(f"it is not a regular expression: {error}") from None


def names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (text or "").split(",") if name.strip())


def _columns(name: str, meaning: str) -> Callable[[Any], Any]:
    return click.option(
        f"--{name}",
        metavar="A,B",
        multiple=True,
        callback=lambda _context, _option, texts: names(",".join(texts)),
        help=f"In a table, the columns {meaning}.",
    )


table = together(
    _columns("features", "that describe the instance"),
    _columns("instance", "that name the instance"),
    _columns("algorithm", "that name the algorithm"),
    _columns("value", "of times or costs: one, or one for each algorithm"),
    _columns("status", "that say how a run ended"),
    _columns("ignore", "or algorithms to leave out"),
    click.option(
        "--solved",
        metavar="REGEX",
        callback=_regex,
        help="In a table, the statuses that mean solved.",
    ),
    click.option("--unit", help="Of a trace's values: s, ms and so on, or the name of a cost."),
    click.option("--maximise", is_flag=True, help="In a table, a higher value is better."),
    click.option("--no-cutoff", is_flag=True, help="In a table, equal longest times are real."),
)


def pop_source(spec: str, settings: dict[str, Any]) -> "TaskSource":
    """Takes the values of `timeout` and `table` out of `settings`."""
    from yielory.islands.tasks.loader import TaskSource
    from yielory.islands.tasks.traces.options import TableOptions

    given = TableOptions(**{name: settings.pop(name) for name in TableOptions.__dataclass_fields__})
    return TaskSource(spec, settings.pop("features"), settings.pop("timeout"), given)
