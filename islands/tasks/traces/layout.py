"""Which columns of a table name the instance and the algorithm, and which hold the runs."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from yielory.islands.tasks.traces import vocabulary as words
from yielory.islands.tasks.traces.options import TableOptions, option
from yielory.islands.tasks.traces.table import CsvTable, is_number
from yielory.islands.tasks.traces.vocabulary import is_ending, is_made_of, is_statistic, key
from yielory.protocol.errors import InputError


class Series(NamedTuple):
    """A column of values, and the columns that say how those runs ended."""

    algorithm: str  # empty in a long table, where each row names its own
    value: str
    endings: list[str]


class Layout:
    """Long, with a row for each run; or wide, with one column or several for each algorithm."""

    def __init__(self, table: CsvTable, features: Sequence[str], options: TableOptions) -> None:
        self._table, self._options = table, options
        # Each column's algorithm and measure, as in `fft time`. Either may be empty.
        self._parts = _split_names(table)
        self.unused = list(table.columns)
        self.ignored_algorithms = [name for name in options.ignore if not self._matches(name)]
        self._take([column for name in options.ignore for column in self._matches(name)])
        self.features = self._take(self._named(features))
        self.instance = self._take(self._named(options.instance))
        self.algorithm = self._take(self._named(options.algorithm))
        self._values = self._take(self._named(options.value))
        self._endings = self._take(self._named(options.status))
        if not self._values and self.algorithm[1:] and all(map(self._holds_runs, self.algorithm)):
            self._values, self.algorithm = self.algorithm, []
        self.is_guessed = not self._values
        has_one_header = not any(heading[1:] for heading in table.headings.values())
        if has_one_header and not self.algorithm and not self._values[1:]:
            self.algorithm = self._take(self._labels(words.ALGORITHM)[:1])
            if self.algorithm:
                self.algorithm += self._take(table.find(words.CONFIGURATION, self.unused))
        self.repetition = self._take(self._labels(words.REPETITION))
        self.parameters = [name for name in table.columns if key(name).startswith("parameter_")]
        if not self.instance:
            self.instance = self._take(self._find_instance())
        if not self.features and self.algorithm:
            self.features = [name for name in self.parameters if name in self.instance]
        self.series = [self._long()] if self.algorithm else self._wide()
        self._take([name for one in self.series for name in (one.value, *one.endings)])

    def measure(self, column: str) -> str:
        """The part of its name that says what was measured."""
        return column if self.algorithm else self._parts[column][1]

    def refusal(self, problem: str) -> InputError:
        names = list(self._table.columns)
        listed = ", ".join(names[:20]) + (", ..." if names[20:] else "")
        return InputError(f"{self._table.path} {problem}. Its columns are {listed}")

    def _find_instance(self) -> list[str]:
        if self.algorithm and (scanned := [n for n in self.parameters if n not in self.algorithm]):
            return [name for name in scanned if name in (*self.unused, *self.features)]
        if found := self._labels(words.INSTANCE)[:1]:
            return found
        if self.algorithm:
            if not self.features:
                raise self.refusal(
                    "has a row for each run, but no column called instance; add "
                    f"{option('instance', *self._likely_labels())}, or whichever tell them "
                    "apart. With one instance, there is nothing to select"
                )
            return self.features
        first = next(iter(self._table.columns))
        # pandas writes its index as a first column with no name.
        is_label = not any(self._table.headings[first]) or not self._holds_runs(first)
        return [first] if first in self.unused and is_label else []

    def _long(self) -> Series:
        if self._values[1:]:
            raise self.refusal("has a row for each run, so --value takes one column")
        numeric = [name for name in self.unused if self._holds_runs(name) and not is_ending(name)]
        value = self._values[0] if self._values else self._pick_measure(numeric)
        return Series("", value, self._endings or list(filter(is_ending, self.unused)))

    def _wide(self) -> list[Series]:
        parts, values = self._parts, self._values
        if not values:
            values = [n for n in self.unused if self._holds_runs(n) and not is_ending(parts[n][1])]
            values = [n for n in values if not is_statistic(n) and not is_ending(n)]
            shared = [m for m, count in Counter(parts[n][1] for n in values).items() if count > 1]
            if any(shared):
                # Beside `fft std`, a plain `fft` is the value. Beside `fft time`, `size` is not.
                stems = {parts[name][0] for name in self._table.columns if parts[name][1]}
                is_plain = any(name in stems for name in values)
                measure = "" if is_plain else self._pick_measure(list(filter(None, shared)))
                values = [name for name in values if parts[name][1] == measure]
            if unnamed := [name for name in values if not any(self._table.headings[name])]:
                raise self.refusal(f"has values with no name; add {option('ignore', *unnamed)}")
        # Columns that are all measures belong to one algorithm, or to one that each row names.
        if not values[1:] or (self.is_guessed and any(map(_is_whole_measure, values))):
            raise self.refusal(
                "needs a column of numbers for each of two or more algorithms, named with "
                "--value A,B if need be. If it has a row for each run, add "
                f"{option('algorithm', *self._likely_labels()[:1])}, or whichever column names it"
            )
        endings = self._endings or [n for n in self.unused if is_ending(parts[n][1])]
        owners = {parts[name][0] for name in values}
        if strays := [name for name in self._endings if parts[name][0] not in owners]:
            raise self.refusal(
                f"has a column for each algorithm, and {strays[0]!r} is the status of none; call "
                "it 'NAME status', or add --algorithm COLUMN if there is a row for each run"
            )
        series = []
        for name in values:
            owner = parts[name][0] if len(owners) == len(values) else name
            series.append(Series(owner, name, [n for n in endings if parts[n][0] == owner]))
        return series

    def _pick_measure(self, names: list[str]) -> str:
        others = (words.SPREAD, words.LIMIT, words.MEMORY)
        usable = [name for name in names if not any(kind.search(key(name)) for kind in others)]
        for kind in (words.TIME, words.COST, words.SCORE, words.AVERAGE):
            found = [name for name in usable if kind.search(key(name))]
            whole = [name for name in found if is_made_of(name, words.CLOCK, words.AVERAGE)]
            if len(found) == 1 or whole:
                # The alphabet puts CPU before wall time, and the mean before the median.
                return min(whole or found, key=lambda n: (not kind.fullmatch(key(n)), key(n)))
            if found:
                usable = found
                break
        choices = " or ".join(option("value", name) for name in (usable or names or ["COLUMN"])[:4])
        raise self.refusal(f"has no single column called seconds, cost or score; add {choices}")

    def _matches(self, wanted: str) -> list[str]:
        """By name; or, in each algorithm's columns, by measure with or without its unit."""
        columns = self._table.columns
        if wanted in columns:
            return [wanted]
        return self._table.find([key(wanted)], columns) or [
            name
            for name, (_, measure) in self._parts.items()
            if key(wanted) in (key(measure), key(re.split(r"[(\[]", measure or name)[0]))
        ]

    def _named(self, names: Sequence[str]) -> list[str]:
        if missing := [name for name in names if not self._matches(name)]:
            raise self.refusal(f"has no column {missing[0]!r}")
        return list(dict.fromkeys(found for name in names for found in self._matches(name)))

    def _take(self, names: list[str]) -> list[str]:
        self.unused = [name for name in self.unused if name not in names]
        return names

    def _labels(self, keys: Collection[str]) -> list[str]:
        """Those with text or whole numbers: an algorithm called `index` has fractions."""
        return [
            name
            for name in self._table.find(keys, self.unused)
            if not self._holds_runs(name) or all(map(str.isdigit, self._table.texts(name)))
        ]

    def _likely_labels(self) -> list[str]:
        texts = [name for name in self.unused if not self._holds_runs(name)]
        whole = [n for n in self.unused if all(map(str.isdigit, self._table.texts(n)))]
        return [name for name in texts + whole if not is_ending(name)][:1] or ["COLUMN"]

    def _holds_runs(self, name: str) -> bool:
        """Numbers, and words for failure. A stray word does not hide an algorithm."""
        cells = list(dict.fromkeys(self._table.columns[name]))[:100]
        cells = [cell for cell in cells if cell.strip().casefold() not in words.MISSING]
        failures = sum(bool(words.outcome_of(cell)) for cell in cells)
        numbers = sum(map(is_number, cells))
        return (numbers + failures) * 2 >= len(cells) if numbers else failures == len(cells) > 0


def _is_whole_measure(name: str) -> bool:
    return name.casefold() != "cpu" and is_made_of(name, words.TIME, words.COST, words.SCORE)


def _is_measure(name: str) -> bool:
    return is_ending(name) or is_made_of(name, *words.MEASURES)


def _split_names(table: CsvTable) -> dict[str, tuple[str, str]]:
    headings = table.headings
    levels = list(zip(*headings.values(), strict=True))
    if levels[1:]:
        at = max(reversed(range(len(levels))), key=lambda i: sum(map(_is_measure, levels[i])))
        if any(map(_is_measure, levels[at])):
            return {
                name: (" ".join(filter(None, parts[:at] + parts[at + 1 :])), parts[at])
                for name, parts in headings.items()
            }
    split = {name: _split_name(name) for name in headings}
    # `fast_ms` or `heap_min` alone may be a name, unless algorithms have several columns each.
    columns = Counter(stem for stem, _ in split.values())
    is_grouped = sum(count > 1 for count in columns.values()) > 1
    return split if is_grouped else {name: (name, "") for name in headings}


def _split_name(name: str) -> tuple[str, str]:
    """At the longest measure that ends or begins it."""
    gaps = re.finditer(r"[\s_.:/-]+", name)
    cuts = [(name[: gap.start()], name[gap.end() :]) for gap in gaps]
    cuts += [(right, left) for left, right in reversed(cuts)]
    found = (cut for cut in cuts if _is_measure(cut[1]) and not _is_measure(cut[0]) and cut[0])
    return next(found, (name, ""))
