from pathlib import Path

import click

from yielory.scripts.commands import options


@click.command()
@click.argument("name", type=click.Choice(["sorting", "selection", "robot"], case_sensitive=False))
@click.option("--out", type=options.FOLDER, help="For tables and figures. Default: runs/papers.")
@click.option("--quick", is_flag=True, help="Fewer seeds: seconds in place of minutes.")
@click.option("--seeds", type=click.IntRange(2, 10_000), help="How many seeds to run.")
@options.seed
@click.option("--json", "as_json", is_flag=True, help="Print the tables as JSON.")
def command(
    name: str, out: Path | None, quick: bool, seeds: int | None, seed: int | None, as_json: bool
) -> None:
    """Repeat one of the papers' experiments.

    Prints its tables beside the paper's figures, and draws its plots.
    """
    import json

    from yielory.scripts.reproduce.experiment import ExperimentSize, reproduce
    from yielory.scripts.text import printable

    folder = out or Path("runs", "papers")
    text, record = reproduce(name, ExperimentSize(quick, seed or 0, seeds), folder)
    click.echo(json.dumps(record, indent=2) if as_json else text)
    saved = "Tables and figures are" if record["figures"] else "Tables are"
    click.echo(f"{saved} in {printable(str(folder))}", err=True)
