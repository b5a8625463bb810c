"""`yielory audit`."""

from typing import Any

import click

from yielory.scripts.commands import options

MIN_SAMPLE = 10


@click.command()
@click.argument("task_name", metavar="TASK")
@click.option(
    "--instances",
    "--episodes",
    "count",
    type=click.IntRange(min=1),
    help="How many to sample. Default: 300 or what --seconds allows; all of a trace.",
)
@click.option(
    "--seconds",
    type=options.SECONDS,
    help="Take no new instance after this long. Default: 60, without --instances.",
)
@options.timeout
@options.table
@options.seed
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(
    task_name: str,
    count: int | None,
    seconds: float | None,
    seed: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Say whether selection pays on a task.

    Runs every algorithm twice on a sample of TASK, and compares the best of them with an oracle,
    net of noise and of the time for features and decisions. Ctrl-C reports on what is done.
    """
    import msgspec

    from yielory.scripts.audit.sample import SampleLimits, output_to_stderr, sample
    from yielory.scripts.audit.text import render
    from yielory.scripts.audit.verdict import audit

    if seconds is None and count is None:
        limits = SampleLimits(None, 60.0, MIN_SAMPLE)
    else:
        limits = SampleLimits(count, seconds, 1)
    with output_to_stderr():
        task = options.pop_source(task_name, settings).load()
        findings = audit(task, *sample(task, limits, seed or 0), seed or 0)
    click.echo(msgspec.json.format(msgspec.json.encode(findings)) if as_json else render(findings))
