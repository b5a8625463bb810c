"""The table of `watch --table`: a line for each island, and the leaderboard."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from yielory.cia.history.timeline import TimelinePoint
from yielory.protocol.summary import IslandSummary, Summary
from yielory.scripts.text import amount, counted, printable
from yielory.scripts.views.log import EventFilter
from yielory.scripts.views.style import Palette, by_expected_cost, expected_cost, plain_table

_GAUGE_WIDTH = 8
_FULL_YIELORY = 100.0
_TREND_LENGTH = 12
_LEVELS = "▁▂▃▄▅▆▇█"
_MIN_ROWS = 3
_LINES_AROUND_ROWS = 8
_WIDTH_FOR_REASONS = 110
_STATE_STYLES = {"running": "", "finished": "dim", "lost": "bold red"}

_table = partial(plain_table, no_wrap=True, max_width=24)


class CostTrend:
    """An island's cost per episode between successive updates."""

    def __init__(self) -> None:
        self._episodes, self._cost = 0, 0.0
        self._means: deque[float] = deque(maxlen=_TREND_LENGTH)

    def add_totals(self, episodes: int, cost: float) -> None:
        if episodes > self._episodes:
            self._means.append((cost - self._cost) / (episodes - self._episodes))
        self._episodes, self._cost = episodes, cost

    def sparkline(self) -> str:
        # From zero, so that noise about a steady cost looks steady.
        low, high = min(0.0, *self._means, 0.0), max(self._means, default=0.0)
        step = (len(_LEVELS) - 1) / ((high - low) or 1.0)
        return "".join(_LEVELS[round((mean - low) * step)] for mean in self._means)


class StatusTable:
    """A rich renderable. With `fit`, it lists no more than the terminal has room for."""

    def __init__(self, filters: EventFilter, fit: bool) -> None:
        self._filters, self._fit = filters, fit
        self._palette = Palette()
        self._summaries: list[Summary] = []
        self._trends: dict[tuple[str, str], CostTrend] = {}

    def load_timeline(self, task: str, island: str, points: Sequence[TimelinePoint]) -> None:
        """Make an island's trend span its whole run."""
        trend = self._trends[task, island] = CostTrend()
        for point in points[:: -max(1, len(points) // _TREND_LENGTH)][:_TREND_LENGTH][::-1]:
            trend.add_totals(point.episode, point.cost)

    def update(self, summaries: Sequence[Summary]) -> None:
        tasks = self._filters.tasks
        self._summaries = [summary for summary in summaries if not tasks or summary.task in tasks]
        for summary in self._summaries:
            for name, island in summary.islands.items():
                trend = self._trends.setdefault((summary.task, name), CostTrend())
                trend.add_totals(island.episodes, island.cost)

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        if not self._summaries:
            yield Text("No island has joined such a task yet.")
        for summary in self._summaries:
            rows = len(summary.islands) + len(summary.algorithms)
            if self._fit:
                rows = options.size.height // len(self._summaries) - _LINES_AROUND_ROWS
            ranked = max(_MIN_ROWS, rows // 3, rows - len(summary.islands))
            listed = max(_MIN_ROWS, rows - min(ranked, len(summary.algorithms)))
            yield _headline(summary)
            yield ""
            yield from self._islands(summary, listed, options.max_width >= _WIDTH_FOR_REASONS)
            yield ""
            yield from self._leaderboard(summary, ranked)
            yield ""

    def _islands(self, summary: Summary, most: int, reasons: bool) -> Iterator[RenderableType]:
        wanted = self._filters.islands
        names = [name for name in summary.islands if not wanted or name in wanted]
        order = ("lost", "running", "finished")
        names.sort(key=lambda name: (order.index(summary.islands[name].state), len(name), name))
        table = _table("Island", "Algorithm", "Yielory", "Rate>", "Cost>", "Trend", "Switches>")
        if reasons:
            table.add_column("Latest switch", ratio=1, no_wrap=True)
            table.expand = True
        for name in names[:most]:
            island = summary.islands[name]
            table.add_row(
                Text(printable(name), _STATE_STYLES[island.state]),
                self._palette.name(island.algorithm or "-"),
                _gauge(island.yielons),
                _rate(island),
                Text(amount(island.recent_cost)),
                Text(self._trends[summary.task, name].sparkline(), "blue"),
                f"{island.switches:,}",
                *([Text(printable(island.reason), "dim")] if reasons else []),
            )
        yield table
        if len(names) > most:
            yield Text(f"and {len(names) - most:,} more; pick some with --island", "dim")

    def _leaderboard(self, summary: Summary, most: int) -> Iterator[RenderableType]:
        table = _table(
            "Algorithm", "Alone>", "Plausible range>", "Chosen>", "Timed out>", "Failed>"
        )
        ranked = by_expected_cost(summary)
        for name, algorithm in ranked[:most]:
            leads = name == summary.best or name in summary.rivals
            standing = " undecided" if summary.undecided else " best"
            note = " retired" if algorithm.retired else standing if leads else ""
            bounds = f"{amount(algorithm.expected_low)} to {amount(algorithm.expected_high)}"
            table.add_row(
                Text.assemble(self._palette.name(name), (note, "bold")),
                Text(expected_cost(algorithm)),
                Text("-" if algorithm.expected_cost is None else bounds, "dim"),
                f"{algorithm.episodes / max(1, summary.episodes):.1%}",
                f"{algorithm.timeouts:,}",
                Text(f"{algorithm.failures:,}", "red" if algorithm.failures else ""),
            )
        yield table
        if len(ranked) > most:
            yield Text(f"and {len(ranked) - most:,} more", "dim")


def _headline(summary: Summary) -> Text:
    running = sum(island.state == "running" for island in summary.islands.values())
    return Text.assemble(
        (printable(summary.task), "bold"),
        f": {counted(summary.episodes, 'episode')}, {counted(summary.switches, 'switch')}, "
        f"{running:,} of {counted(len(summary.islands), 'island')} running",
        (f". Costs are {printable(summary.unit)} per instance." if summary.unit else "", "dim"),
    )


def _gauge(yielons: float | None) -> Text:
    if yielons is None:
        return Text("-")
    filled = round(_GAUGE_WIDTH * min(1.0, max(0.0, yielons / _FULL_YIELORY)))
    colour = "green" if yielons > 60 else "yellow" if yielons > 30 else "red"
    empty = "─" * (_GAUGE_WIDTH - filled)
    return Text.assemble(("━" * filled, colour), (empty, "dim"), f" {yielons:3.0f}")


def _rate(island: IslandSummary) -> Text:
    if island.state != "running":
        return Text(island.state, _STATE_STYLES[island.state])
    return Text(f"{amount(round(island.rate, 2))}/s")
