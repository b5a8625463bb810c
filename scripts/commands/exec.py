"""`yielory exec`."""

import gc
import sys
from pathlib import Path

import click

from yielory.scripts import blas


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--which", is_flag=True, help="Print the name of the best program, and run none.")
def command(folder: Path, file: str, which: bool) -> None:
    """Solve one file with the programs of a run.

    It chooses with what the run in DIR has learned, and adds to that. The winner's output and exit
    status are its own; the status is 3 if no program solves FILE. With - it reads standard input.
    """
    gc.disable()  # it makes next to no garbage, and looking for some is a tenth of its time
    blas.load_numpy()
    from yielory.scripts.exec.solve import solve_file

    status = solve_file(folder, file, which)
    gc.freeze()  # or the interpreter looks once more as it ends
    sys.exit(status)
