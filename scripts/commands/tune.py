"""`yielory tune`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600, min_open=True),
    default=30,
    show_default=True,
    help="How long to practise.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the table here, in place of where later runs look for it.",
)
@click.option("--reset", is_flag=True, help="Delete this machine's table, and use the shipped one.")
def command(seconds: float, out: Path | None, reset: bool) -> None:
    """Relearn the selection kernel's table for this machine.

    Later runs of select, median, quantile and topk use it. Run it while the machine is idle.
    """
    from rich.console import Console
    from rich.progress import Progress

    from yielory.kernels.learner import Learner
    from yielory.kernels.table import SHIPPED, load_entries, save_table, tuned_path
    from yielory.kernels.training import train
    from yielory.scripts.text import printable

    if reset:
        tuned_path().unlink(missing_ok=True)
        click.echo("Later runs will use the shipped table.")
        return
    path = out or tuned_path()
    path.parent.mkdir(parents=True, exist_ok=True)  # fail before training, not after
    learner = Learner()
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("Compiling", total=1.0)
        episodes = train(
            learner,
            seconds,
            progress=lambda share: bar.update(task, completed=share, description="Learning"),
        )
    learner.fill_unexplored(load_entries(SHIPPED))
    save_table(learner, path)
    click.echo(f"Learned from {episodes:,} selections. The table is in {printable(str(path))}")
