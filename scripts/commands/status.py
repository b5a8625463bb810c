"""`yielory status`."""

from pathlib import Path

import click

from yielory.scripts.commands import options


@click.command()
@options.together(options.running_cia, options.task_name, options.as_json, options.secret_file)
def command(
    address: str | None, task_name: str | None, as_json: bool, secret_file: Path | None
) -> None:
    """Show a running CIA's islands, algorithms and best."""
    from rich.console import Console

    from yielory.protocol.client import CIAClient
    from yielory.protocol.summary import Summary
    from yielory.scripts.text import printable
    from yielory.scripts.views.summary import print_summary, summary_json
    from yielory.scripts.watch.local_runs import find_cia

    address, secret = find_cia(address, secret_file)
    with CIAClient(address, secret) as client:
        summaries = client.status(task_name)
    if as_json and len(summaries) > 1:
        names = printable(", ".join(summary.task for summary in summaries))
        raise click.UsageError(f"this CIA serves several tasks; pick one with --task: {names}")
    if as_json:
        click.echo(summary_json(summaries[0] if summaries else Summary()))
    elif not summaries:
        click.echo(f"The CIA at {address} is running. No island has joined yet.")
    else:
        for summary in summaries:
            print_summary(Console(highlight=False), summary)
