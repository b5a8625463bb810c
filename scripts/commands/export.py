"""`yielory export`."""

from pathlib import Path

import click

from yielory.scripts.commands import options


@click.command()
@click.argument("source", metavar="STATE_OR_DIR", type=click.Path(path_type=Path))
@options.task_name
def command(source: Path, task_name: str | None) -> None:
    """Print what was learned as a Python module that does not need Yielory.

    It takes a selector's state file or a run's folder, and only reads it. The module's `choose`
    returns an algorithm's name.
    """
    from yielory.scripts.shipping.locate import find_state
    from yielory.scripts.shipping.module import write_module
    from yielory.scripts.shipping.ruleset import from_run, from_state

    state = find_state(source, task_name)
    rules = from_state(state) if state else from_run(source, task_name)
    click.echo(write_module(rules).encode(), nl=False)  # source is UTF-8, whatever the locale
