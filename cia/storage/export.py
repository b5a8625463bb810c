"""A run's episodes as a CSV file that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from yielory.cia.storage.episodes import EpisodeReader, TextColumn
from yielory.cia.storage.store import StoreReader
from yielory.protocol.cells import text_cell

_SINGLE_PRECISION_DIGITS = 7


def write_csv(folder: Path, file: IO[str], task: str | None = None) -> int:
    """Returns the number of episodes written."""
    written = 0
    with StoreReader(folder) as store, store.frozen():
        for index, chunk in enumerate(EpisodeReader(store, task)):
            if index == 0:
                file.write(",".join(map(_quoted, chunk)) + "\n")
            # Each distinct text is quoted once, which is several times faster than csv.writer.
            lines = list(map(",".join, zip(*map(_cells, chunk.values()), strict=True)))
            file.write("\n".join([*lines, ""]))
            written += len(lines)
    return written


def _quoted(text: str | None) -> str:
    cell = text_cell(text) if text else ""
    return '"' + cell.replace('"', '""') + '"' if set(cell) & set(',"\r\n') else cell


def _cells(column: NDArray[Any] | TextColumn) -> list[str]:
    if isinstance(column, TextColumn):
        quoted = [_quoted(text) for text in column.values]
        return [quoted[code] for code in column.codes.tolist()]
    if not len(column):
        return []
    if column.dtype.kind == "M":
        times, codes = np.unique(column, return_inverse=True)
        return _cells(TextColumn(np.datetime_as_string(times, timezone="UTC").tolist(), codes))
    numbers = _widened(column) if column.dtype == np.float32 else column
    # JSON's numbers are valid in CSV, and msgspec writes them ten times as fast as repr.
    cells = msgspec.json.encode(numbers.tolist())[1:-1].decode().replace("null", "").split(",")
    for index in np.flatnonzero(np.isinf(numbers)).tolist():
        cells[index] = str(numbers[index])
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
