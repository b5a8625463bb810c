"""A task's state in words and tables, or as JSON: the end of `up`, and all of `status`."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from yielory.protocol.summary import Summary
from yielory.scripts.text import amount, counted, printable

_LISTED = 20
_OUTLYING = 100  # times the typical cost


class Ending(msgspec.Struct, frozen=True):
    """What a launcher adds to the CIA's summary."""

    folder: str
    results: str | None
    wall_seconds: float
    stopped: bool
    left: int  # instances of a fixed set that are still to do
    unsolved_count: int  # of real work, as it stands now
    unsolved_instances: tuple[str, ...]  # the first few


def summary_json(summary: Summary, ending: Ending | None = None) -> str:
    fields = msgspec.to_builtins(summary) | (msgspec.to_builtins(ending) if ending else {})
    return json.dumps(fields, indent=2)


def print_summary(console: Console, summary: Summary, ending: Ending | None = None) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=True)

    took = f" in {ending.wall_seconds:.1f} s" if ending else ""
    console.print()
    say(
        f"{summary.task}: {'stopped after ' if ending and ending.stopped else ''}"
        f"{counted(summary.episodes, 'episode')} on {counted(len(summary.islands), 'island')}"
        f"{took}, with {counted(summary.switches, 'switch')} of algorithm.",
        "bold",
    )
    for line in _verdict(summary):
        say(line)
    for table in _tables(summary):
        console.print()
        console.print(table)
    if ending:
        console.print()
        for line in _whereabouts(ending):
            say(line)


def _verdict(summary: Summary) -> Iterator[str]:
    if not summary.episodes:
        return
    unit = summary.unit
    penalty = ""
    if summary.unsolved and summary.penalty is not None:
        penalty = f", counting {amount(summary.penalty, unit)} (10 timeouts) for each"
    unsolved = f"; {summary.unsolved:,} unsolved{penalty}" if summary.unsolved else ""
    yield (
        f"Total cost {amount(summary.cost, unit)}, or "
        f"{amount(summary.cost / summary.episodes, unit)} per instance{unsolved}."
    )
    yield from _outliers(summary)
    if base := summary.baselines:
        yield (
            f"The best single solver in hindsight, {base.best_single}, would have cost "
            f"{amount(base.best_single_cost, unit)}; an oracle that always knew the best, "
            f"{amount(base.oracle_cost, unit)}."
        )
    elif summary.best:
        cost = summary.algorithms[summary.best].expected_cost or 0.0
        rivals = [
            name
            for name, algorithm in summary.algorithms.items()
            if name != summary.best and algorithm.expected_low is not None
            if algorithm.expected_low <= cost and not algorithm.retired
        ]
        named = " or ".join(rivals) if len(rivals) <= 2 else f"{len(rivals)} others"
        doubt = f", though {named} may be as good" if rivals else ""
        yield f"If you had to keep one algorithm, the best is {summary.best}{doubt}."


def _outliers(summary: Summary) -> Iterator[str]:
    """A few ruinous trials can hide how all the rest went."""
    count = min(len(summary.dearest), summary.episodes // 20)
    if not count or summary.cost <= 0:
        return
    typical = (summary.cost - sum(summary.dearest[:count])) / (summary.episodes - count)
    outliers = [cost for cost in summary.dearest[:count] if cost > _OUTLYING * typical > 0]
    if sum(outliers) > summary.cost / 2:
        rest = (summary.cost - sum(outliers)) / (summary.episodes - len(outliers))
        yield (
            f"{sum(outliers) / summary.cost:.0%} of that went on just "
            f"{counted(len(outliers), 'instance')}; "
            f"the others cost {amount(rest, summary.unit)} each."
        )


def _tables(summary: Summary) -> Iterator[Table]:
    unit = summary.unit
    ranked = sorted(
        summary.algorithms.items(),
        key=lambda entry: (entry[1].expected_cost is None, entry[1].expected_cost),
    )
    yield _table(
        [
            "Algorithm",
            "Chosen>",
            "Solved>",
            "Timed out>",
            "Failed>",
            f"Alone, per instance{'' if summary.baselines else ' (est.)'}>",
        ],
        [
            [
                name + (" (retired)" if algorithm.retired else ""),
                *(
                    f"{n:,}"
                    for n in (
                        algorithm.episodes,
                        algorithm.solved,
                        algorithm.timeouts,
                        algorithm.failures,
                    )
                ),
                amount(algorithm.expected_cost, unit),
            ]
            for name, algorithm in ranked
        ],
    )
    if summary.groups:
        yield _table(
            ["Kind of instance", "Solved>", "Mostly by"],
            [
                [group, f"{sum(wins.values()):,}", _shares(wins)]
                for group, wins in summary.groups.items()
            ],
        )
    yield _table(
        ["Island", "State", "Episodes>", "Switches>", "Mostly solved by"],
        [
            [
                name + (" (G)" if island.g_island else ""),
                island.state,
                f"{island.episodes:,}",
                f"{island.switches:,}",
                _shares(island.solved_by),
            ]
            for name, island in summary.islands.items()
        ],
    )


def _table(headings: Sequence[str], rows: Sequence[Iterable[str]]) -> Table:
    """A heading that ends in `>` is of a column of numbers."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        numeric = heading.endswith(">")
        table.add_column(
            heading.rstrip(">"), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows[:_LISTED]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if len(rows) > _LISTED:
        table.add_row(f"and {len(rows) - _LISTED:,} more")
    return table


def _shares(wins: Mapping[str, int]) -> str:
    total = sum(wins.values())
    leaders = sorted(wins.items(), key=lambda entry: -entry[1])[:2]
    return ", ".join(
        f"{name} {count / total:.0%}"
        for name, count in leaders
        if 10 * count >= total or name == leaders[0][0]
    )


def _whereabouts(ending: Ending) -> Iterator[str]:
    folder = shlex.quote(ending.folder)
    if ending.unsolved_instances:
        yield f"Unsolved ({ending.unsolved_count:,}); try them again with --retry-unsolved:"
        yield from (f"  {name}" for name in ending.unsolved_instances)
        if (more := ending.unsolved_count - len(ending.unsolved_instances)) > 0:
            yield f"  and {more:,} more"
    if ending.left or ending.stopped:
        left = f"{counted(ending.left, 'instance')} still to do. " if ending.left else ""
        yield f"{left}To go on, run the same command with --out {folder}"
    yield f"Results are in {ending.results or ending.folder}"
    yield f"For charts, and which algorithm to use when: yielory report {folder}"
