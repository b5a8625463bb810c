"""A CSV file as people save it: title rows, several header rows, decimal commas, totals."""

import contextlib
import csv
import io
import re
import unicodedata
from collections import Counter
from functools import cached_property
from itertools import accumulate, islice, zip_longest
from pathlib import Path

import numpy as np

from yielory.islands.tasks.files import read_text
from yielory.islands.tasks.traces.options import option
from yielory.islands.tasks.traces.trace import Floats
from yielory.islands.tasks.traces.vocabulary import STATISTIC, key, outcome_of
from yielory.protocol.errors import InputError

Row = tuple[str, ...]

_SAMPLE_ROWS = 60
_UNIT = re.compile(r"\s*(-?|\(\D*\)|\[\D*\]|[mµun]?s|sec|seconds)\s*")
_SPACES = " '\u2019\xa0\u202f"
_DIGITS = r"[-+]?((\d+{0}?\d*|{0}\d+)([eE][-+]?\d+)?|[1-9]\d{{0,2}}([{1}]\d{{3}})+({0}\d*)?)"
_NUMBER = {
    mark: re.compile(_DIGITS.format(re.escape(mark), thousands + _SPACES))
    for mark, thousands in (".,", ",.")
}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.strip()) for pattern in _NUMBER.values())


class CsvTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = unicodedata.normalize("NFC", read_text(path)).replace("\N{MINUS SIGN}", "-")
        self._separator = _separator("".join(islice(io.StringIO(text[:50_000]), _SAMPLE_ROWS)))
        reader = csv.reader(io.StringIO(text), delimiter=self._separator, skipinitialspace=True)
        try:
            # A tuple of strings is left alone by the garbage collector; lists double the time.
            records = [
                (reader.line_num, tuple(row))
                for row in reader
                if "".join(row).strip() and (len(row) > 1 or not row[0].startswith("#"))
            ]
        except csv.Error as error:
            raise InputError(f"{path} is not valid CSV: {error}; is a quote left open?") from error
        start, end = self._find_header([row for _, row in records[:_SAMPLE_ROWS]])
        header = [row for _, row in records[start:end]]
        headings = _headings(header)
        body = [record for record in records[end:] if record[1] not in header]
        if header[1:] and body and not _trimmed(body[0][1])[1:]:
            del body[0]  # pandas puts the name of its index on a row of its own
        units = body.pop(0)[1] if body and all(map(_UNIT.fullmatch, body[0][1])) else ()
        self.footers = _pop_footers(body, width := len(headings))
        if not body:
            raise InputError(f"{path} has no rows under its header")
        self.lines = [line for line, _ in body]
        for place, (_, row) in enumerate(body):
            if len(row) < width or (len(row) > width and len(_trimmed(row)) > width):
                raise self.error(place, f"{len(row)} cells, but the header has {width}")
        self.columns: dict[str, list[str]] = {}
        self.headings: dict[str, Row] = {}  # the parts of each name, one for each header row
        self.units: dict[str, str] = {}  # from a row such as `(ms)` under the header
        for place, (heading, unit) in enumerate(zip_longest(headings, units[:width], fillvalue="")):
            name = " ".join(filter(None, heading)) or f"column {place + 1}"
            if name in self.columns:
                raise InputError(f"{path} has two columns called {name!r}; rename one")
            if any(cells := [row[place].strip() for _, row in body]) or any(heading):
                self.columns[name], self.headings[name] = cells, tuple(heading)
                self.units[name] = f"({unit.strip(' ()[]')})" if key(unit) else ""

    def _find_header(self, rows: list[Row]) -> tuple[int, int]:
        """Titles are narrower than the data. A header has as many rows as make its names differ."""
        widths = Counter(width for row in rows if (width := len(_trimmed(row))) > 1)
        if not widths:
            raise InputError(
                f"{self.path} is not a table: it needs a header and at least two columns, "
                "separated by commas, semicolons or tabs"
            )
        usual = widths.most_common(1)[0][0]
        start = next(place for place, row in enumerate(rows) if len(_trimmed(row)) >= usual)
        if sum(map(is_number, rows[start])) * 2 > sum(map(bool, rows[start])):
            raise InputError(
                f"{self.path} has no header that names all its {usual} columns; "
                "if it has decimal commas, separate the columns with semicolons"
            )
        is_text = [not any(map(is_number, row)) for row in rows] + [False]
        # A row that only groups the columns has gaps, and the names are under it.
        if "" in _trimmed(rows[start])[1:] and is_text[start + 1] and all(rows[start + 1]):
            start += 1
        end = start + 1
        while len(set(names := [h for h in _headings(rows[start:end]) if any(h)])) < len(names):
            if not is_text[end] and not start:
                break
            start, end = (start, end + 1) if is_text[end] else (start - 1, end)
        return start, end

    def numbers(self, name: str) -> Floats:
        """NaN for a word or an empty cell. One with digits, such as `4 s`, may be a time."""
        cells, mark = self.columns[name], self._decimal_mark
        with contextlib.suppress(ValueError):
            if mark == ".":
                return np.array(cells, dtype=np.float64)
        clean = str.maketrans(mark, ".", _SPACES + ".,".replace(mark, ""))
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if _NUMBER[mark].fullmatch(cell):
                values[row] = float(cell.translate(clean))
            elif not (re.fullmatch(r"\D*|>.*", cell) or outcome_of(cell)):
                hint = " with this file's decimal mark" if is_number(cell) else ""
                problem = f"{cell!r} in the column {name!r} is not a number{hint}"
                raise self.error(row, f"{problem}; mend it, or add {option('ignore', name)}")
        return values

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    @cached_property
    def _decimal_mark(self) -> str:
        """Decided by the first number that can be read in one way only."""
        if not any("," in "".join(cells) for cells in self.columns.values()):
            return "."
        ambiguous = None
        for row, cell in (pair for cells in self.columns.values() for pair in enumerate(cells)):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and "," in cell:
                ambiguous = ambiguous or (row, cell)
        if ambiguous and self._separator != ";":
            row, cell = ambiguous
            raise self.error(row, f"{cell} may hold a decimal comma or thousands; write it without")
        return "," if ambiguous else "."


def _separator(sample: str) -> str:
    candidates = [separator for separator in ",;\t|" if separator in sample] or [","]
    if candidates[1:]:
        import clevercsv  # only now, since it takes longer to import than most tables to read

        dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
        return str((dialect and dialect.delimiter) or candidates[0])
    return candidates[0]


def _headings(rows: list[Row]) -> list[Row]:
    """Column by column. A merged cell is saved as its text and then empty cells."""
    # numpy.savetxt begins a header with "# ".
    cells = [[" ".join(c.removeprefix("# ").split()) for c in _trimmed(row)] for row in rows]
    *upper, last = zip(*zip_longest(*cells, fillvalue=""), strict=True)
    spread: list[Row] = [tuple(accumulate(row, lambda left, cell: cell or left)) for row in upper]
    return list(zip(*spread, last, strict=True))


def _pop_footers(body: list[tuple[int, Row]], width: int) -> list[str]:
    """Removes the notes and statistics under the data, and gives the labels of the latter."""
    labels, data = [], {row[0].strip() for _, row in body[: (len(body) + 1) // 2]}
    while len(body) > 1:
        label, *cells = _trimmed(row := body[-1][1])
        is_statistic = STATISTIC.fullmatch(key(label)) or label.endswith("%")
        if (label := label.strip()) not in data and (is_statistic or not label):
            labels.append(label or f"line {body[-1][0]}")
        elif cells or is_number(label) or (len(row) >= width and " " not in label):
            break
        body.pop()
    return labels[::-1]


def _trimmed(row: Row) -> Row:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]
