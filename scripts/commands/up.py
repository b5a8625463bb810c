"""`yielory up`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from yielory.scripts.commands import options

if TYPE_CHECKING:
    from yielory.islands.tasks.loader import TaskSource

_DEMONSTRATION = "convolution"
# Of work. Starting, stopping and timing the fixed algorithms take about two more.
_DEMONSTRATION_SECONDS = 6.0
# The built-in streams are endless.
_BUILT_IN_EPISODES = {"convolution": 5000, "sorting": 1000, "selection": 500, "robot": 300}

archipelago_options = options.together(
    click.option(
        "--islands",
        type=click.IntRange(1, 256),
        help="How many island processes. Default: 4, or one per core if fewer and work is timed.",
    ),
    click.option(
        "--dask",
        metavar="SCHEDULER",
        help="Make each worker of this Dask scheduler an island. An address or a scheduler file.",
    ),
    click.option("--episodes", type=click.IntRange(min=0), help="Instances for each island."),
    click.option(
        "--out",
        type=options.FOLDER,
        help="The run's folder. Naming an existing one resumes it. Default: a new one in runs/.",
    ),
    options.policy,
    options.parameters,
    click.option(
        "--g-island/--no-g-island",
        default=None,
        help="Make the second island explore for the others. Default: as suits the policy.",
    ),
    options.seed,
    options.shard,
    options.isolate,
    click.option("--retry-unsolved", is_flag=True, help="When resuming, try unsolved ones again."),
    click.option(
        "--learn-from",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Start from what the run in this folder learned.",
    ),
    click.option(
        "--bind",
        default="127.0.0.1:0",
        metavar="ADDRESS",
        help="Where the CIA listens. Default: a free port on loopback.",
    ),
    options.secret_file,
    click.option("--dashboard/--no-dashboard", default=True, help="Serve the web dashboard."),
    options.as_json,
)


def launch(source: "TaskSource", **settings: Any) -> NoReturn:
    """Run an archipelago with the values of `archipelago_options`, and exit."""
    from yielory.scripts.launch import launcher
    from yielory.scripts.launch.config import LaunchOptions

    sys.exit(launcher.launch(LaunchOptions(source=source, **settings)))


@click.command()
@click.argument("task", required=False)
@archipelago_options
@options.together(options.timeout, options.table)
def command(task: str | None, **settings: Any) -> None:
    """Run a local archipelago, with its live log and a summary.

    TASK is convolution, sorting, selection or robot; a Python file or module:name that defines a
    Task; a TOML file of commands; or a recorded trace, as an ASlib folder or a CSV file. The
    default is convolution: a ten-second demonstration on real, timed work, which ends with a
    comparison against always using each algorithm.
    """
    spec = _DEMONSTRATION if task is None else task
    if spec == _DEMONSTRATION and settings["episodes"] is None and settings["dask"] is None:
        settings.update(seconds=_DEMONSTRATION_SECONDS, is_demonstration=True)
    elif settings["episodes"] is None:
        settings["episodes"] = _BUILT_IN_EPISODES.get(spec)
    source = options.pop_source(spec, settings)
    launch(source, **settings)
