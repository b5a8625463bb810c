"""`yielory run`."""

import re
from typing import Any, BinaryIO

import click

from yielory.scripts import blas
from yielory.scripts.commands import options
from yielory.scripts.commands.up import archipelago_options, launch


def _algorithms(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, str]:
    commands: dict[str, str] = {}
    for text in texts:
        name, _, command = (part.strip() for part in text.partition("="))
        if not name or not command or re.search(r"\s-|\{\}", name):
            raise click.BadParameter(f"write 'NAME=COMMAND {{}}', not {text!r}")
        if name in commands:
            raise click.BadParameter(f"two algorithms are called {name!r}")
        commands[name] = command
    return commands


def _statuses(_context: object, _option: object, texts: tuple[str, ...]) -> list[int] | None:
    words = " ".join(texts).replace(",", " ").split()
    if not all(word.isdecimal() and int(word) < 256 for word in words):
        raise click.BadParameter("give exit statuses from 0 to 255, such as 10,20")
    return [int(word) for word in words] or None


@click.command()
@click.argument("files", nargs=-1)
@click.option(
    "--algo",
    "algorithms",
    multiple=True,
    required=True,
    metavar="'NAME=COMMAND {}'",
    callback=_algorithms,
    help="A program to choose from. Repeat it for each.",
)
@options.timeout
@click.option(
    "--success",
    multiple=True,
    metavar="10,20",
    callback=_statuses,
    help="The exit statuses that mean solved. Default: 0, or as in DIMACS and SMT-LIB.",
)
@click.option(
    "--solved",
    metavar="PATTERN",
    help="A regular expression that the output must match. Default: a formula's verdict.",
)
@click.option(
    "--clock",
    type=click.Choice(["wall", "cpu"], case_sensitive=False),
    default="wall",
    show_default=True,
    help="The time in which costs and limits are measured.",
)
@click.option("--memory", metavar="SIZE", help="The most that an attempt may hold, such as 4G.")
@click.option(
    "--features",
    metavar="'COMMAND {}'",
    help="Prints numbers that describe a file. Default: its size, kind and byte statistics.",
)
@click.option(
    "--verify", metavar="'COMMAND {} {answer}'", help="Exits with 0 if the answer is right."
)
@click.option(
    "--cost",
    metavar="PATTERN",
    help="A regular expression for the cost in the output, or the label before it. Default: time.",
)
@click.option(
    "--cost-formula",
    metavar="EXPRESSION",
    help="The cost, from seconds, cpu_seconds, input_bytes, output_bytes and --cost's value.",
)
@click.option("--maximise", "--maximize", is_flag=True, help="A higher cost is better.")
@click.option(
    "--grace",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="With --cost, the time to print a best answer after SIGTERM. Default: 1.",
)
@click.option(
    "--handover/--no-handover",
    default=True,
    help="After a failure or a time slice, try another program. Default: on.",
)
@click.option(
    "--files-from", type=click.File("rb"), help="A list of more FILES, or - for standard input."
)
@click.option("--print-toml", is_flag=True, help="Print this task as a TOML file, and run nothing.")
@archipelago_options
def command(
    files: tuple[str, ...], files_from: BinaryIO | None, print_toml: bool, **values: Any
) -> None:
    """Solve files with the best of several programs.

    FILES are files or folders. In a command, {} is the file, {plain} the same decompressed, and
    {limit} the attempt's seconds; no shell is involved. What the program prints is kept as the
    answer, unless it writes that to {answer}.

    \b
      yielory run --algo 'kissat=kissat -q {}' --algo 'cadical=cadical -q {}' \\
          --timeout 60 --out solved formulas/

    The exit status is 3 if some files are left unsolved.
    """
    blas.load_numpy()
    from yielory.islands.tasks.programs.inputs import names_in
    from yielory.islands.tasks.programs.settings import Settings
    from yielory.scripts.launch.staging import as_toml, staged

    if not files and files_from is None:
        raise click.UsageError("name the files or folders to solve")
    places = [*files, *(names_in(files_from.read()) if files_from else ())]
    given = {name: values.pop(name) for name in Settings.__struct_fields__ if name in values}
    settings = Settings(name="programs", files=places, **given)
    if print_toml:
        click.echo(as_toml(settings), nl=False)
        return
    with staged(settings, values["out"]) as source:
        launch(source, **values)
