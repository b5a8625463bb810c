"""A run's episodes as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from yielory.cia.storage.episodes import Episodes, Texts
from yielory.cia.storage.store import StoreReader
from yielory.protocol.cells import text_cell

_SINGLE_PRECISION_DIGITS = 7


def write_csv(folder: Path, file: IO[str], task: str | None = None) -> int:
    """Returns the number of episodes written."""
    written = 0
    with StoreReader(folder) as store, store.frozen():
        for index, chunk in enumerate(Episodes(store, task)):
            if index == 0:
                file.write(",".join(_quoted(chunk)) + "\n")
            # Each distinct text is quoted once, which is several times faster than csv.writer.
            lines = list(map(",".join, zip(*map(_cells, chunk.values()), strict=True)))
            file.write("\n".join([*lines, ""]))
            written += len(lines)
    return written


def _quoted(texts: Iterable[str | None]) -> list[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    cells = []
    for text in texts:
        if text:
            writer.writerow([text_cell(text)])
        cells.append(buffer.getvalue().removesuffix("\r\n"))
        buffer.seek(0)
        buffer.truncate()
    return cells


def _cells(column: NDArray[Any] | Texts) -> list[str]:
    cells: list[str]
    if isinstance(column, Texts):
        cells = np.array(_quoted(column.values), object)[column.codes].tolist()
    elif not len(column):
        cells = []
    elif column.dtype.kind == "M":
        times, codes = np.unique(column, return_inverse=True)
        cells = _cells(Texts(np.datetime_as_string(times, timezone="UTC").tolist(), codes))
    else:
        numbers = _widened(column) if column.dtype == np.float32 else column
        # JSON's numbers are CSV's too, and msgspec writes them ten times as fast as repr.
        cells = msgspec.json.encode(numbers.tolist())[1:-1].decode().replace("null", "").split(",")
        for place in np.flatnonzero(np.isinf(numbers)).tolist():
            cells[place] = str(numbers[place])
    return cells


def _widened(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Doubles that print short, as 0.1 and not 0.10000000149, and convert back unchanged."""
    exact = values.astype(np.float64)
    with np.errstate(all="ignore"):
        places = _SINGLE_PRECISION_DIGITS - 1 - np.floor(np.log10(np.abs(exact)))
        shortest = exact
        for extra in (2, 1, 0):
            scale = 10.0 ** np.maximum(0, places + extra)
            rounded = np.round(exact * scale) / scale
            shortest = np.where(rounded.astype(np.float32) == values, rounded, shortest)
    return shortest
