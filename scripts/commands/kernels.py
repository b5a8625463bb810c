import os
from pathlib import Path

import click

from yielory.protocol.addresses import DEFAULT_KERNELS
from yielory.scripts import options


@click.command()
@click.option(
    "--bind",
    default=DEFAULT_KERNELS,
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Anything but loopback needs a secret.",
)
@click.option(
    "--memory",
    type=click.IntRange(min=1, max=1 << 40),
    default=2048,
    show_default=True,
    metavar="MIB",
    help="Cap on the arrays held for clients.",
)
@click.option(
    "--threads", type=click.IntRange(min=1), help="Queries run at once. Default: one per core."
)
@click.option(
    "--table",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep what the service learns in this file, from one start to the next.",
)
@options.secret_file
def command(
    bind: str, memory: int, threads: int | None, table: Path | None, secret_file: Path | None
) -> None:
    """Run the kernel service alone.

    It answers order-statistic queries from `yielory.kernels.KernelClient`.
    """
    from yielory.kernels.service.server import Server
    from yielory.protocol.security import find_secret
    from yielory.protocol.transport import Listener
    from yielory.scripts import lifeline

    with Listener(bind, find_secret(secret_file)) as listener:
        # At least two, so that one long query does not hold up every other.
        server = Server(listener, memory << 20, threads or max(2, os.cpu_count() or 1), table)
        lifeline.on_stop(server.stop)
        click.echo(f"listening on {listener.address}")
        server.serve()
