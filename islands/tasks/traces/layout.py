"""Which columns of a table name the instance and the algorithm, and which hold the runs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from yielory.islands.tasks.traces import vocabulary as words
from yielory.islands.tasks.traces.options import TableOptions, option
from yielory.islands.tasks.traces.table import CsvTable, is_number
from yielory.islands.tasks.traces.vocabulary import key
from yielory.protocol.errors import InputError


class Layout:
    """Every column has an owner, which is an algorithm, and a measure, as in `fft time`.

    In a long table the owner is empty, as each row names its own. In a wide one the measure may be.
    """

    def __init__(self, table: CsvTable, features: Sequence[str], options: TableOptions) -> None:
        self._table, self.unused = table, list(table.columns)
        self.owners, self.measures = _split_names(table)
        self._take(column for name in options.ignore for column in self.matches(name))
        named = (features, options.instance, options.algorithm, options.value, options.status)
        self.features, self.instance, self.algorithm, values, endings = map(self._named, named)
        if not values and self.algorithm[1:] and all(map(self._holds_runs, self.algorithm)):
            values, self.algorithm = self.algorithm, []
        if not self.algorithm and not values[1:] and (found := self._labels(words.ALGORITHM)):
            self.algorithm = self._take([found[0], *self._called(words.CONFIGURATION)])
        self.repetition = self._take(self._labels(words.REPETITION))
        self.parameters = []  # of hyperfine's scan
        if self.algorithm:
            self.owners = dict.fromkeys(table.columns, "")
            self.measures = {name: _bare(name) for name in table.columns}
            free = [*self.features, *self.instance, *self.unused]
            self.parameters = [name for name in free if key(name).startswith("parameter_")]
            self.features = self.features or self.parameters
        self.instance = self.instance or self._take(self._find_instance())
        self.endings = endings or self._take(filter(self._is_ending, self.unused))
        self.values = values or self._take(self._find_values())
        owners = {self.owners[name] for name in self.values}
        if len(owners) < max(len(self.values), 1 if self.algorithm else 2):
            raise self.refusal(
                "needs one column of values for each of two or more algorithms, as in --value A,B; "
                f"or a row for each run, with {option('algorithm', self._likely_label())} or "
                "whichever column names it, and one --value"
            )
        if strays := [name for name in endings if self.owners[name] not in owners]:
            raise self.refusal(f"has no algorithm for {strays[0]!r}; call it 'NAME status'")

    def matches(self, wanted: str) -> list[str]:
        """The column of this name, or else those of this measure."""
        columns = self._table.columns
        found = [wanted] if wanted in columns else [n for n in columns if key(n) == key(wanted)]
        return found or [n for n in columns if _bare(wanted) == (self.measures[n] or _bare(n))]

    def refusal(self, problem: str) -> InputError:
        names = list(self._table.columns)
        listed = ", ".join(names[:20]) + (", ..." if names[20:] else "")
        return InputError(f"{self._table.path} {problem}. Its columns are {listed}")

    def _find_instance(self) -> list[str]:
        if found := self.parameters or self._labels(words.INSTANCE)[:1]:
            return found
        if not self.algorithm:
            first = next(iter(self._table.columns))
            # pandas writes its index as a first column with no name.
            is_label = not any(self._table.headings[first]) or not self._holds_runs(first)
            return [first] if first in self.unused and is_label else []
        if not self.features:
            raise self.refusal(
                "has a row for each run, but no column called instance; add "
                f"{option('instance', self._likely_label())}, or whichever tell them apart"
            )
        return self.features

    def _find_values(self) -> list[str]:
        numeric = [name for name in self.unused if self._holds_runs(name)]
        columns = Counter(self.owners.values())
        measures = [self.measures[name] for name in numeric if columns[self.owners[name]] > 1]
        # Beside `fft std`, a plain `fft` is the value.
        if self.algorithm or (measures and all(measures)):
            measure = self._pick(list(dict.fromkeys(measures)))
            return [name for name in numeric if self.measures[name] == measure]
        if any(kind.fullmatch(_bare(name)) for kind in words.VALUES[:3] for name in numeric):
            return []  # then the rows are runs
        return [n for n in numeric if not (self.measures[n] or words.STATISTIC.fullmatch(key(n)))]

    def _pick(self, measures: list[str]) -> str:
        usable = [measure for measure in measures if not words.NO_VALUE.search(measure)]
        found = next(filter(None, (list(filter(k.search, usable)) for k in words.VALUES)), [])
        # `cpu time` is of the whole run, unlike `parse time`. The alphabet puts it before wall.
        if (whole := list(filter(words.MEASURE.fullmatch, found))) or len(found) == 1:
            return min(whole or found, key=lambda measure: ("_" in measure, measure))
        choices = " or ".join(option("value", m) for m in (found or measures or ["COLUMN"])[:4])
        raise self.refusal(f"has no single column called seconds, cost or score; add {choices}")

    def _named(self, names: Sequence[str]) -> list[str]:
        if missing := [name for name in names if not self.matches(name)]:
            raise self.refusal(f"has no column {missing[0]!r}")
        return self._take(found for name in names for found in self.matches(name))

    def _take(self, names: Iterable[str]) -> list[str]:
        taken = dict.fromkeys(names)
        self.unused = [name for name in self.unused if name not in taken]
        return list(taken)

    def _called(self, keys: Sequence[str]) -> list[str]:
        named = [name for name in self.unused if self._table.headings[name][-1]]
        return [name for wanted in keys for name in named if key(name) == wanted]

    def _labels(self, keys: Sequence[str]) -> list[str]:
        """Those with text or whole numbers: an algorithm called `index` has fractions."""
        return [
            name
            for name in self._called(keys)
            if not self._holds_runs(name) or all(map(str.isdigit, self._table.columns[name]))
        ]

    def _likely_label(self) -> str:
        labels = self._labels([key(name) for name in self.unused])
        return min(labels, key=self._holds_runs, default="COLUMN")

    def _is_ending(self, name: str) -> bool:
        return bool(words.ENDING.fullmatch(self.measures[name]))

    def _holds_runs(self, name: str) -> bool:
        """Numbers, and words for failure. A stray word does not hide an algorithm."""
        cells = list(dict.fromkeys(self._table.columns[name]))[:100]
        cells = [cell for cell in cells if cell.casefold() not in words.MISSING]
        failures = sum(bool(words.outcome_of(cell)) for cell in cells)
        numbers = sum(map(is_number, cells))
        return (numbers + failures) * 2 >= len(cells) if numbers else failures == len(cells) > 0


def _bare(name: str) -> str:
    """Its key, without a unit in brackets."""
    return key(re.sub(r"[(\[].*[)\]]$", "", name))


def _split_names(table: CsvTable) -> tuple[dict[str, str], dict[str, str]]:
    """Each column's owner and measure."""
    owners, measures = {}, {}
    for name, heading in table.headings.items():
        # A pivot table has the measure on top.
        *upper, last = heading[::-1] if words.MEASURE.fullmatch(_bare(heading[0])) else heading
        measure = ["", *(found[0] for found in words.MEASURE.finditer(_bare(name)))][-1]
        owners[name] = " ".join(upper) or key(
            re.sub(rf"(?<![^_]){measure}(?![^_])", "", _bare(name))
        )
        measures[name] = _bare(last) if upper else measure
    # `fast_ms` or `heap_min` alone may be a name, unless algorithms have several columns each.
    if sum(count > 1 for owner, count in Counter(owners.values()).items() if owner) < 2:
        return {name: name for name in owners}, dict.fromkeys(owners, "")
    return owners, measures
