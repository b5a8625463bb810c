"""`yielory kernels`."""

import os
from pathlib import Path

import click

from yielory.protocol.addresses import DEFAULT_KERNELS
from yielory.protocol.system.sizes import parse_size
from yielory.scripts.commands import options


def _size(text: str) -> int:
    if (size := parse_size(text, default_unit="B")) is None:
        raise click.BadParameter(f"write a size such as 512M or 4G, not {text!r}")
    return size


@click.command()
@click.option(
    "--bind",
    default=DEFAULT_KERNELS,
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Anything but loopback needs a secret. Port 0 picks a free one.",
)
@click.option(
    "--memory",
    default="2G",
    envvar="YIELORY_KERNELS_MEMORY",
    show_default=True,
    show_envvar=True,
    metavar="SIZE",
    callback=lambda _context, _option, text: _size(text),
    help="Cap on the arrays that it holds, for all clients together.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    help="Size of its pool of threads. Default: one for each core, and at least two.",
)
@click.option(
    "--table",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where it keeps what it learns. Default: beside the table of `yielory tune`.",
)
@options.secret_file
def command(
    bind: str, memory: int, threads: int | None, table: Path | None, secret_file: Path | None
) -> None:
    """Run the kernel service alone, for order statistics on any machine."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # it does no linear algebra

    from yielory.kernels.service.server import KernelServer
    from yielory.protocol.security import find_secret
    from yielory.protocol.system.cores import usable_cores
    from yielory.scripts.launch.lifeline import on_stop

    threads = threads or max(2, usable_cores())
    server = KernelServer(bind, find_secret(secret_file), memory, threads, table)
    on_stop(server.stop)
    click.echo(f"listening on {server.address}")
    server.serve()
