"""`yielory watch`."""

import contextlib
from pathlib import Path

import click

from yielory.scripts.commands import options


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.FOLDER, required=False)
@options.running_cia
@click.option("--table", is_flag=True, help="Show the islands and the leaderboard, not the log.")
@click.option("--json", "as_json", is_flag=True, help="Print every event, as JSON Lines.")
@click.option("--island", "islands", multiple=True, metavar="NAME", help="Only this island.")
@click.option("--task", "tasks", multiple=True, metavar="NAME", help="Only this task.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="KIND",
    help="Only events of this kind, such as switch, best, failure, joined or lost.",
)
@click.option(
    "--history",
    type=click.IntRange(min=0),
    metavar="N",
    help="Start with the last N events. Default: 100 for a live log, otherwise all.",
)
@options.secret_file
def command(
    folder: Path | None,
    address: str | None,
    table: bool,
    as_json: bool,
    islands: tuple[str, ...],
    tasks: tuple[str, ...],
    kinds: tuple[str, ...],
    history: int | None,
    secret_file: Path | None,
) -> None:
    """Follow a CIA's log live, or replay the run in DIR.

    With neither DIR nor --cia, it takes the latest run on this machine. Filters may be repeated.
    """
    if folder and address:
        raise click.UsageError("give either a folder or --cia, not both")
    if table and as_json:
        raise click.UsageError("--table has no JSON form; use `yielory status --json`")

    from yielory.scripts.text import printable
    from yielory.scripts.views.log import EventFilter
    from yielory.scripts.watch.modes import watch_json, watch_log, watch_table
    from yielory.scripts.watch.sources import StoredSource, find_source

    filters = EventFilter(frozenset(islands), frozenset(tasks), _kinds(kinds))
    with contextlib.suppress(KeyboardInterrupt):
        source = find_source(folder, address, secret_file)
        if isinstance(source, StoredSource) and folder is None:
            click.echo(f"Nothing is running; replaying {printable(str(source.folder))}", err=True)
        if table:
            watch_table(source, filters)
        else:
            (watch_json if as_json else watch_log)(source, filters, history)


def _kinds(given: tuple[str, ...]) -> frozenset[str]:
    """A kind may also be named as the log prints it."""
    from yielory.cia.serving.event_text import VERBS

    known = {name: kind for kind, verb in VERBS.items() for name in (kind, verb)}
    names = [name for text in given for name in options.names(text.lower())]
    if unknown := [name for name in names if name not in known]:
        raise click.BadParameter(
            f"there is no kind {unknown[0]!r}; there are: {', '.join(VERBS)}", param_hint="--kind"
        )
    return frozenset(known[name] for name in names)
