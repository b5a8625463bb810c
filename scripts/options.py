"""Options that several commands share."""

from pathlib import Path

import click

from yielory.protocol.addresses import DEFAULT_CIA as DEFAULT_CIA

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
feature_columns = click.option(
    "--features",
    "feature_columns",
    metavar="A,B",
    callback=lambda _context, _option, text: names(text),
    help="The columns of a CSV trace that describe the instance.",
)
timeout = click.option(
    "--timeout", type=SECONDS, metavar="SECONDS", help="Time for one instance, over all attempts."
)
seed = click.option("--seed", type=click.IntRange(min=0), help="Makes random choices repeatable.")


def names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (text or "").split(",") if name.strip())
