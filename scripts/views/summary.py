"""A task's state in words and tables, or as JSON: the end of `up`, and all of `status`."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from yielory.protocol.runs import PENALTY_FACTOR
from yielory.protocol.summary import Summary
from yielory.scripts.text import amount, counted, printable
from yielory.scripts.views.style import by_expected_cost, expected_cost, plain_table

_MAX_ROWS = 20
_LEAST_EXCESS = 0.01  # as a share of the fixed choice's cost
_OUTLIER_FACTOR = 100  # times the typical cost


class FixedCosts(msgspec.Struct, frozen=True):
    """Each algorithm's total had it alone been used, scaled up from a sample that was timed."""

    sampled: int
    totals: dict[str, float]


class LaunchReport(msgspec.Struct, frozen=True):
    """What a launcher adds to the CIA's summary."""

    folder: str
    results: str | None
    wall_seconds: float
    stopped: bool
    left: int  # instances of a fixed set that are still to do
    unsolved_count: int  # of real work, as it stands now
    unsolved_instances: tuple[str, ...]  # the first few
    fixed_costs: FixedCosts | None = None  # of the demonstration


def summary_json(summary: Summary, ending: LaunchReport | None = None) -> str:
    fields = msgspec.to_builtins(summary) | (msgspec.to_builtins(ending) if ending else {})
    return json.dumps(fields, indent=2)


def print_summary(console: Console, summary: Summary, ending: LaunchReport | None = None) -> None:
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
    for line in _cost_lines(summary):
        say(line)
    for table in _tables(summary):
        console.print()
        console.print(table)
    if ending and ending.fixed_costs:
        console.print()
        console.print(_comparison_table(summary, ending.fixed_costs))
        console.print()
        for line in _comparison_lines(summary, ending.fixed_costs):
            say(line)
    if ending:
        console.print()
        for line in _next_steps(ending):
            say(line)


def _cost_lines(summary: Summary) -> Iterator[str]:
    if not summary.episodes:
        return
    unit = summary.unit
    penalty = ""
    if summary.unsolved and summary.penalty is not None:
        each = f"{amount(summary.penalty, unit)} ({PENALTY_FACTOR} timeouts)"
        penalty = f", counting {each} for each"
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
    else:
        yield _standing(summary)
    yield from _excess(summary)


def _standing(summary: Summary) -> str:
    if summary.unsolved == summary.episodes:
        return "Nothing was solved, so no algorithm is the best."
    if summary.too_soon:
        return "It is too soon to tell which algorithm is the best."
    if summary.best is None:
        return "No algorithm is known to be the best on all the instances."
    if not summary.undecided:
        return f"If you had to keep one algorithm, the best is {summary.best}."
    rivals = summary.rivals
    named = " or ".join(rivals) if len(rivals) <= 2 else f"{len(rivals)} others"
    return (
        f"If you had to keep one algorithm, the best is undecided: {summary.best} leads, "
        f"but {named} may be better."
    )


def _excess(summary: Summary) -> Iterator[str]:
    """Say why, if the run cost more than a fixed choice."""
    saving, unit = summary.saving, summary.unit
    if not saving or not saving.excesses or summary.too_soon:
        return
    if (extra := saving.cost - saving.fixed_cost) > _LEAST_EXCESS * abs(saving.fixed_cost):
        causes = "; ".join(
            f"{' '.join(filter(None, (e.cause, e.algorithm)))} ({amount(e.cost, unit)})"
            for e in saving.excesses
        )
        verb = "cost" if saving.cost > saving.high else "may have cost"
        yield (
            f"This run {verb} {'' if saving.exact else 'about '}{amount(extra, unit)} more than "
            f"always using {saving.algorithm}. It lost most on {causes}."
        )


def _outliers(summary: Summary) -> Iterator[str]:
    """Say so if a few very expensive instances account for most of the cost."""
    count = min(len(summary.dearest), summary.episodes // 20)
    if not count or summary.cost <= 0:
        return
    typical = (summary.cost - sum(summary.dearest[:count])) / (summary.episodes - count)
    outliers = [cost for cost in summary.dearest[:count] if cost > _OUTLIER_FACTOR * typical > 0]
    if sum(outliers) > summary.cost / 2:
        rest = (summary.cost - sum(outliers)) / (summary.episodes - len(outliers))
        yield (
            f"{sum(outliers) / summary.cost:.0%} of that went on just "
            f"{counted(len(outliers), 'instance')}; "
            f"the others cost {amount(rest, summary.unit)} each."
        )


def _comparison_table(summary: Summary, fixed: FixedCosts) -> Table:
    totals = {f"Always {name}": total for name, total in fixed.totals.items()}
    totals["Yielory, learning included"] = summary.cost
    rows = [
        [name, amount(total, summary.unit), f"{total / summary.cost:.2f}x"]
        for name, total in sorted(totals.items(), key=lambda entry: entry[1])
    ]
    return _table(["Time in algorithms", "Total>", "Against Yielory>"], rows)


def _comparison_lines(summary: Summary, fixed: FixedCosts) -> Iterator[str]:
    name, best = min(fixed.totals.items(), key=lambda entry: entry[1])
    change = summary.cost / best - 1
    yield (
        f"Yielory's choices took {abs(change):.0%} {'less' if change < 0 else 'more'} time than "
        f"the best fixed algorithm, {name}."
    )
    yield (
        f"Each algorithm was timed afterwards on {fixed.sampled:,} of the same "
        f"{counted(summary.episodes, 'instance')}, and its time scaled up to all of them. "
        "Time spent choosing and reporting is not counted."
    )


def _tables(summary: Summary) -> Iterator[Table]:
    rows = []
    for name, algorithm in by_expected_cost(summary):
        label = name + (" (retired)" if algorithm.retired else "")
        counts = (algorithm.episodes, algorithm.solved, algorithm.timeouts, algorithm.failures)
        cost = expected_cost(algorithm, summary.unit)
        rows.append([label, *(f"{count:,}" for count in counts), cost])
    alone = f"Alone, per instance{'' if summary.baselines else ' (est.)'}>"
    yield _table(["Algorithm", "Chosen>", "Solved>", "Timed out>", "Failed>", alone], rows)

    groups = summary.groups.items()
    if rows := [[group, f"{sum(wins.values()):,}", _shares(wins)] for group, wins in groups]:
        yield _table(["Kind of instance", "Solved>", "Mostly by"], rows)

    rows = []
    for name, island in summary.islands.items():
        label = name + (" (G)" if island.g_island else "")
        episodes, switches = f"{island.episodes:,}", f"{island.switches:,}"
        rows.append([label, island.state, episodes, switches, _shares(island.solved_by)])
    yield _table(["Island", "State", "Episodes>", "Switches>", "Mostly solved by"], rows)


def _table(headings: Sequence[str], rows: Sequence[Iterable[str]]) -> Table:
    table = plain_table(*headings, overflow="fold")
    for row in rows[:_MAX_ROWS]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if len(rows) > _MAX_ROWS:
        table.add_row(f"and {len(rows) - _MAX_ROWS:,} more")
    return table


def _shares(wins: Mapping[str, int]) -> str:
    total = sum(wins.values())
    leaders = sorted(wins.items(), key=lambda entry: -entry[1])[:2]
    return ", ".join(
        f"{name} {count / total:.0%}"
        for name, count in leaders
        if 10 * count >= total or name == leaders[0][0]
    )


def _next_steps(ending: LaunchReport) -> Iterator[str]:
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
