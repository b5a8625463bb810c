from pathlib import Path

import click

from yielory.scripts import options


@click.command()
@click.option(
    "--seconds", type=options.SECONDS, default=30, show_default=True, help="How long to train."
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the table. Default: where later runs on this machine look for it.",
)
@options.seed
def command(seconds: float, out: Path | None, seed: int | None) -> None:
    """Retrain the order-statistic kernel for this machine.

    Run it while the machine is otherwise idle.
    """
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task("Compiling", total=None)
        from yielory.kernels import tables, training

        learner = training.train(
            seconds,
            seed,
            lambda done: progress.update(bar, description="Training", total=1, completed=done),
        )
    path = out or tables.tuned_path()
    tables.save(learner, path)
    click.echo(f"Learned from {learner.visits.sum():,.0f} timed levels on {tables.MACHINE}.")
    click.echo(f"Wrote {click.format_filename(path)}")
    if path != tables.tuned_path():
        click.echo(f"Set {tables.TABLE_VARIABLE} to that path to use it.")
