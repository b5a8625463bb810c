"""The colours, table layout and order of algorithms that the terminal views share."""

from collections import defaultdict
from itertools import cycle
from typing import Any

from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

from yielory.protocol.summary import AlgorithmSummary, Summary
from yielory.scripts.text import printable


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
    """The cheapest first, and those with no estimate last."""
    entries = summary.algorithms.items()
    return sorted(entries, key=lambda e: (e[1].expected_cost is None, e[1].expected_cost))
