"""A CSV file as people save it: any separator, decimal commas, title rows, empty rows."""

import contextlib
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import compress, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.files import read_text
from yielory.protocol.errors import InputError

Row = tuple[str, ...]

SEPARATORS = "\t;|,"  # the comma last: in a tie it is a decimal comma
SAMPLE_ROWS = 60
MISSING = frozenset({"", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"})
TOTALS = frozenset({"total", "totals", "sum", "mean", "average", "grand total"})
UNITS = re.compile(r"\s*(-?|\(\D*\)|\[\D*\]|[mµun]?s|sec|seconds)\s*")

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0} '\u2019\xa0\u202f]\d{{3}})+(?:{1}\d*)?"
_PLAIN = r"[-+]?(?:\d+{0}?\d*|{0}\d+)(?:[eE][-+]?\d+)?"
NUMBER = {
    ".": re.compile(_PLAIN.format(r"\.") + "|" + _GROUPED.format(",", r"\.")),
    ",": re.compile(_PLAIN.format(",") + "|" + _GROUPED.format(".", ",")),
}


def key(name: str) -> str:
    """A column's name without its letter case and spacing."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(_normalise_minus(cell)) for pattern in NUMBER.values())


def _normalise_minus(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


class CsvTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.units: dict[str, str] = {}  # from a row such as `(ms)` under the header
        self._text = read_text(path)
        self._separator = max(SEPARATORS, key=self._separator_score)
        try:
            records = list(self._records(self._separator))
        except csv.Error as error:
            raise InputError(f"{path} is not valid CSV: {error}; is a quote left open?") from error
        start = self._header_index([row for _, row in records[:SAMPLE_ROWS]])
        header = records[start][1]
        body = [record for record in records[start + 1 :] if record[1] != header]
        if body and all(map(UNITS.fullmatch, body[0][1])):
            self.units = dict(zip(header, body.pop(0)[1], strict=False))
        while body and self._is_footer(body[-1][1], len(header)):
            body.pop()
        if not body:
            raise InputError(f"{path} has no rows under its header")
        self.lines = [line for line, _ in body]
        width = len(_trimmed(header))
        for line, row in body:
            if len(row) < width or (len(row) > width and len(_trimmed(row)) > width):
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells, but the header has {width}"
                )
        self.columns: dict[str, Sequence[str]] = {}
        for place, name in enumerate(header[:width]):
            name = " ".join(name.removeprefix("# ").split())  # as numpy.savetxt begins a header
            self._add(place, unicodedata.normalize("NFC", name), [row[place] for _, row in body])

    def _records(self, separator: str) -> Iterator[tuple[int, Row]]:
        reader = csv.reader(io.StringIO(self._text), delimiter=separator, skipinitialspace=True)
        for row in reader:
            if "".join(row).strip() and (len(row) > 1 or not row[0].startswith("#")):
                # A tuple of strings is left alone by the garbage collector; lists double the time.
                yield reader.line_num, tuple(row)

    def _separator_score(self, separator: str) -> int:
        try:
            widths = Counter(len(row) for _, row in islice(self._records(separator), SAMPLE_ROWS))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    def _header_index(self, rows: list[Row]) -> int:
        """The first row that is as wide as the data: titles and notes above it are narrower."""
        widths = Counter(width for row in rows if (width := len(_trimmed(row))) > 1)
        if not widths:
            raise InputError(
                f"{self.path} is not a table: it needs a header and at least two columns, "
                "separated by commas, semicolons or tabs"
            )
        usual = widths.most_common(1)[0][0]
        for place, row in enumerate(rows):
            filled = [cell for cell in row if cell.strip()]
            if len(_trimmed(row)) >= usual and len(filled) > 1:
                if sum(map(is_number, filled)) * 2 <= len(filled):
                    return place
                break
        raise InputError(
            f"{self.path} has no header that names all its {usual} columns; "
            "if it has decimal commas, separate the columns with semicolons"
        )

    @staticmethod
    def _is_footer(row: Row, width: int) -> bool:
        label = row[0].strip().rstrip(":").casefold()
        is_note = len(_trimmed(row)) == 1 and (len(row) < width or " " in label)
        return label in TOTALS or (is_note and not is_number(label))

    def _add(self, place: int, name: str, cells: Sequence[str]) -> None:
        if not name and not "".join(cells).strip():
            return
        if not name and self.columns:
            raise InputError(f"{self.path}: column {place + 1} has values but no name")
        if name in self.columns:
            raise InputError(f"{self.path} has two columns called {name!r}")
        self.columns[name] = cells  # a first column with no name is an index, as pandas writes it

    def find(self, keys: Collection[str], unless: Collection[str] = ()) -> str | None:
        """The column that has the first of these keys."""
        names = {key(name): name for name in reversed(self.columns) if name not in unless}
        return next((names[wanted] for wanted in keys if wanted in names), None)

    def words(self, name: str) -> list[str]:
        """Those of the column's name, then those of its unit."""
        return key(f"{name} {self.units.get(name, '')}").split("_")

    def texts(self, name: str) -> list[str]:
        return [cell.strip() for cell in self.columns[name]]

    def holds_numbers(self, name: str) -> bool:
        return any(map(is_number, self.columns[name]))

    def numbers(self, name: str, words: Collection[str] = MISSING) -> NDArray[np.float64]:
        """The column's values; NaN for any of `words`."""
        cells = self.columns[name]
        with contextlib.suppress(ValueError):
            if self._decimal_mark == ".":
                return np.array(cells, dtype=np.float64)
            if "." not in "".join(cells):
                return np.array([cell.replace(",", ".") for cell in cells], dtype=np.float64)
        pattern = NUMBER[self._decimal_mark]
        clean = str.maketrans(
            self._decimal_mark, ".", " '\u2019\xa0\u202f" + ".,".replace(self._decimal_mark, "")
        )
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(map(_normalise_minus, cells)):
            if pattern.fullmatch(cell):
                values[row] = float(cell.translate(clean))
            elif cell.casefold() not in words:
                hint = " with this file's decimal mark" if is_number(cell) else ""
                raise self.error(row, f"{cell!r} in the column {name!r} is not a number{hint}")
        return values

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    @cached_property
    def _decimal_mark(self) -> str:
        """Decided by the first number that can be read in one way only."""
        joined = ["".join(cells) for cells in self.columns.values()]
        if not any("," in text for text in joined):
            return "."
        ambiguous = None
        for mark in ",.":
            for cells in compress(self.columns.values(), (mark in text for text in joined)):
                for row, cell in enumerate(map(_normalise_minus, cells)):
                    if mark in cell and NUMBER[mark].fullmatch(cell):
                        if not NUMBER[".,".replace(mark, "")].fullmatch(cell):
                            return mark
                        if mark == ",":
                            ambiguous = ambiguous or (row, cell)
        if ambiguous is None:
            return "."
        if self._separator == ";":
            return ","
        row, cell = ambiguous
        raise self.error(row, f"{cell} may hold a decimal comma or thousands; write it without one")


def _trimmed(row: Row) -> Row:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]
