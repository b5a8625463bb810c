"""`yielory cia`."""

import os
from pathlib import Path

import click

from yielory.scripts.commands import options


@click.command()
@click.option(
    "--bind",
    default=options.DEFAULT_CIA,
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Anything but loopback needs a secret. Port 0 picks a free one.",
)
@click.option(
    "--out",
    type=options.FOLDER,
    default="runs/cia",
    show_default=True,
    help="Folder for its store. An existing one is resumed.",
)
@click.option(
    "--dashboard/--no-dashboard", default=True, help="Serve the web dashboard and the metrics."
)
@click.option(
    "--dashboard-bind",
    default="127.0.0.1:0",
    envvar="YIELORY_DASHBOARD_BIND",
    show_default=True,
    show_envvar=True,
    metavar="ADDRESS",
    help="Where to serve them, as plain HTTP behind a token. Port 0 picks a free one.",
)
@options.secret_file
def command(
    bind: str, out: Path, dashboard: bool, dashboard_bind: str, secret_file: Path | None
) -> None:
    """Run the CIA alone, for islands on any machine."""
    # Its matrices are small: threads make a ranking several times slower, and replies wait for it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from yielory.cia.serving.dashboard.host import Dashboard
    from yielory.cia.serving.server import CIAServer
    from yielory.protocol.security import find_secret
    from yielory.scripts.launch.lifeline import on_stop
    from yielory.scripts.watch.local_runs import announce

    secret = find_secret(secret_file)
    web = Dashboard(dashboard_bind, out, secret) if dashboard else None
    server = CIAServer(bind, out, secret)
    on_stop(server.stop)
    announce(server.address, out, secret_file)
    click.echo(f"listening on {server.address}")
    if web is None:
        server.serve()
    else:
        click.echo(f"dashboard at {web.url}")
        server.serve(web.serve_reads)
        web.finish()
