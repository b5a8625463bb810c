"""`yielory secret`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write it to this new file, which only you can read, instead of printing it.",
)
def command(out: Path | None) -> None:
    """Print a new secret, to share among your machines."""
    from yielory.protocol.security import Secret

    if out is None:
        click.echo(Secret.generate().reveal())
    elif out.exists():
        raise click.ClickException(f"{out} exists already; delete it first to replace the secret")
    else:
        Secret.generate().write(out)
