"""`yielory island`."""

import os
import sys
from typing import Any

import click

from yielory.scripts.commands import options
from yielory.scripts.text import counted, printable


@click.command()
@click.argument("task")
@click.option(
    "--cia", default=options.DEFAULT_CIA, show_default=True, metavar="ADDRESS", help="The CIA."
)
@click.option("--name", help="Its name in the log. Default: this host's.")
@click.option(
    "--episodes",
    type=click.IntRange(min=0),
    help="Stop after this many instances. Default: when they run out.",
)
@click.option(
    "--out",
    type=options.FOLDER,
    help="Folder for results and the spool. Naming an existing one resumes it. Default: in runs/.",
)
@click.option("--kernels", metavar="ADDRESS", help="The kernel service, if the task uses one.")
@click.option("--g-island", is_flag=True, help="Explore on behalf of the archipelago.")
@click.option(
    "--repertoire",
    metavar="A,B",
    callback=lambda _context, _option, text: options.names(text),
    help="Start with these algorithms, and import others by name.",
)
@options.together(options.policy, options.parameters, options.seed, options.shard)
@options.together(options.timeout, options.table, options.isolate, options.secret_file)
@click.option(
    "--wait",
    "patience",
    type=click.FloatRange(min=0),
    default=10.0,
    show_default=True,
    metavar="SECONDS",
    help="How long a finished island waits for an absent CIA.",
)
def command(task: str, kernels: str | None, **settings: Any) -> None:
    """Run one island, on any machine.

    TASK is as for `yielory up`. Without its CIA, an island warns, works on, and delivers later.
    """
    from yielory.protocol.security import SECRET_VARIABLE, find_secret
    from yielory.scripts.launch.config import IslandConfig
    from yielory.scripts.launch.island import INTERRUPTED
    from yielory.scripts.launch.standalone import StandaloneIsland
    from yielory.scripts.launch.suspend import suspend_descendants_too

    if kernels:
        os.environ["YIELORY_KERNELS"] = kernels
    if secret := find_secret(settings["secret_file"]):
        os.environ[SECRET_VARIABLE] = secret.reveal()  # for the task's own KernelClient
    suspend_descendants_too()
    source = options.pop_source(task, settings)
    island = StandaloneIsland(IslandConfig(source=source, **settings))
    island.run()
    episodes = counted(island.agent.episodes if island.agent else 0, "episode")
    unsolved = f", {island.unsolved:,} unsolved" if island.unsolved else ""
    click.echo(
        printable(
            f"{island.name} {'stopped' if island.stopping else 'finished'} after {episodes} and "
            f"{counted(island.selector.switches, 'switch')}{unsolved}. "
            f"Its folder is {island.folder.path}"
        )
    )
    sys.exit(INTERRUPTED if island.stopping else 3 if island.unsolved else 0)
