"""Algorithms that apply only to some instances.

Each has a feature, `NAME applies`, that is 0 where it does not. So the policy, the CIA and a state
file all learn of it in the way that they learn of any feature.
"""

import math
from collections.abc import Collection, Iterable, Sequence

from yielory.islands.selector.features.columns import FeatureColumns
from yielory.protocol.runs import condition_name


class Conditions:
    """Whoever uses it holds the lock of the columns."""

    def __init__(self, columns: FeatureColumns) -> None:
        self.places: dict[str, int] = {}  # the column of each algorithm that has one
        self._columns = columns

    def update(self, algorithms: Iterable[str], conditional: Iterable[str] = ()) -> None:
        """Finds the algorithms' columns, after adding one for each that is `conditional`."""
        self._columns.add(map(condition_name, conditional))
        found = {name: self._columns.find(condition_name(name)) for name in algorithms}
        self.places = {name: place for name, place in found.items() if place is not None}

    def mark(self, row: Sequence[float], excluded: Collection[str]) -> list[float]:
        """Those that the row itself excludes stay excluded."""
        marked = [*row, *[math.nan] * (len(self._columns.names) - len(row))]
        for name, place in self.places.items():
            marked[place] = 0.0 if name in excluded or marked[place] == 0 else 1.0
        return marked
