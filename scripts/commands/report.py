"""`yielory report`."""

from pathlib import Path

import click

from yielory.protocol.errors import YieloryError
from yielory.scripts.commands import options

_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
@click.argument("source", metavar="[STATE_OR_DIR]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--html", type=_OUTPUT, metavar="FILE", help="Default: DIR/report.html or STATE.html."
)
@click.option("--csv", type=_OUTPUT, metavar="FILE", help="Also export the episodes; - is stdout.")
@options.task_name
def command(
    source: Path | None, html: Path | None, csv: Path | None, task_name: str | None
) -> None:
    """Write a run's charts and advice as one HTML file.

    The run may still be going. With no argument, it is the latest on this machine. Given a
    selector's state file, it shows what that holds.
    """
    from yielory.cia.serving.dashboard.page import build_report
    from yielory.cia.storage.export import write_csv
    from yielory.scripts.shipping.locate import find_state
    from yielory.scripts.text import counted, printable
    from yielory.scripts.watch.local_runs import latest_run

    if source is None:
        if (run := latest_run()) is None:
            raise click.UsageError("there is no run on this machine yet; name a run's folder")
        source = Path(run.folder)
    if state := find_state(source, task_name):
        from yielory.scripts.shipping.state_report import build_state_report

        if csv:
            raise click.UsageError("--csv needs a run's folder: a state file keeps no episodes")
        page, html = build_state_report(state), html or Path(f"{state}.html")
        if html.exists() and html.samefile(state):
            raise click.UsageError("--html names the state file itself, which would be lost")
    else:
        page, html = build_report(source, task_name), html or source / "report.html"
    quiet = "-" in (str(html), str(csv))
    if csv:
        with click.open_file(csv, "w", encoding="utf-8") as file:
            episodes = write_csv(source, file, task_name)
        click.echo(f"Exported {counted(episodes, 'episode')} to {printable(str(csv))}", err=quiet)
    try:
        with click.open_file(html, "wb") as file:
            file.write(page)
    except OSError as error:
        message = f"cannot write {html}: {error.strerror}; choose another place with --html"
        raise YieloryError(message) from None
    click.echo(f"The report is in {printable(str(html))}", err=quiet)
