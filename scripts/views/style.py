"""The colours, table layout and order of algorithms that the terminal views share."""

from collections import defaultdict
from itertools import cycle
from typing import Any

from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

from yielory.protocol.summary import AlgorithmSummary, Summary
from yielory.scripts.text import amount, printable


class Palette:
    """Gives each algorithm a colour, in order of appearance."""

    def __init__(self) -> None:
        # Only the basic colours, which every theme tunes to its own background.
        unused = cycle(["cyan", "magenta", "blue", "yellow", "green"])
        self._colours: dict[str, str] = defaultdict(lambda: next(unused))

    def name(self, algorithm: str) -> Text:
        return Text(printable(algorithm), self._colours[algorithm])


def plain_table(*headings: str, **column_options: Any) -> Table:
    """A heading that ends in `>` is of a column of numbers."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        justify: JustifyMethod = "right" if heading.endswith(">") else "left"
        table.add_column(heading.rstrip(">"), justify=justify, **column_options)
    return table


def by_expected_cost(summary: Summary) -> list[tuple[str, AlgorithmSummary]]:
    """The best first, then the cheapest. Last are those that do not always apply, or never ran."""

    def place(entry: tuple[str, AlgorithmSummary]) -> tuple[bool, bool, bool, float]:
        name, cost = entry[0], entry[1].expected_cost
        return name != summary.best, cost is None, not entry[1].always_applies, cost or 0.0

    return sorted(summary.algorithms.items(), key=place)


def expected_cost(algorithm: AlgorithmSummary, unit: str = "") -> str:
    if algorithm.expected_cost is None:
        return "not known"
    bound = "" if algorithm.known else "at least "
    cost = amount(algorithm.expected_cost if algorithm.known else algorithm.expected_low, unit)
    return bound + cost + ("" if algorithm.always_applies else " where it applies")
