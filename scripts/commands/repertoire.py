"""`yielory repertoire`."""

from pathlib import Path

import click

from yielory.scripts.commands import options
from yielory.scripts.text import printable


@click.command()
@click.argument("action", type=click.Choice(["add", "retire"]))
@click.argument("algorithm")
@options.together(options.running_cia, options.task_name, options.secret_file)
def command(
    action: str,
    algorithm: str,
    address: str | None,
    task_name: str | None,
    secret_file: Path | None,
) -> None:
    """Add an algorithm to a live archipelago, or retire one.

    Only its name is sent. To add one, first define it in the task's file on each machine: every
    island then loads that file again. Adding a retired algorithm brings it back.
    """
    from yielory.protocol.client import CIAClient
    from yielory.protocol.limits import check_name
    from yielory.protocol.messages import Amend, Status
    from yielory.scripts.watch.local_runs import find_cia

    check_name(algorithm, "an algorithm's name")
    with CIAClient(*find_cia(address, secret_file)) as client:
        client.request(Amend(algorithm, action == "add", task_name), Status)
    click.echo(
        f"Islands will {action} {printable(algorithm)} before their next instance; "
        "`yielory watch` shows how it goes."
    )
