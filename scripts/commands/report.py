"""`yielory report`."""

from pathlib import Path

import click

from yielory.protocol.errors import YieloryError
from yielory.scripts.commands import options

_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.FOLDER, required=False)
@click.option("--html", type=_OUTPUT, metavar="FILE", help="Default: DIR/report.html.")
@click.option("--csv", type=_OUTPUT, metavar="FILE", help="Also export the episodes; - is stdout.")
@options.task_name
def command(
    folder: Path | None, html: Path | None, csv: Path | None, task_name: str | None
) -> None:
    """Write a run's charts and advice as one HTML file.

    The run may still be going. With no DIR, it is the latest on this machine.
    """
    from yielory.cia.serving.dashboard.page import build_report
    from yielory.cia.storage.export import write_csv
    from yielory.scripts.text import counted, printable
    from yielory.scripts.watch.local_runs import latest_run

    if folder is None:
        if (run := latest_run()) is None:
            raise click.UsageError("there is no run on this machine yet; name a run's folder")
        folder = Path(run.folder)
    page = build_report(folder, task_name)
    quiet = "-" in (str(html), str(csv))
    if csv:
        with click.open_file(csv, "w", encoding="utf-8") as file:
            episodes = write_csv(folder, file, task_name)
        click.echo(f"Exported {counted(episodes, 'episode')} to {printable(str(csv))}", err=quiet)
    html = html or folder / "report.html"
    try:
        with click.open_file(html, "wb") as file:
            file.write(page)
    except OSError as error:
        message = f"cannot write {html}: {error.strerror}; choose another place with --html"
        raise YieloryError(message) from None
    click.echo(f"The report is in {printable(str(html))}", err=quiet)
