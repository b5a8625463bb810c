"""The unsolved instances of a fixed set, from the `results.csv` in a run's folder.

It is what the launcher reports too, and unlike the batches it has each attempt's cause.
"""

import csv
import functools
from pathlib import Path

from yielory.cia.history.history import Unsolved
from yielory.protocol.cells import text_cell
from yielory.protocol.limits import clip

_MAX_CELL = 1 << 24


def read_unsolved(folder: Path) -> Unsolved | None:
    """None if the folder has no such file that can be read."""
    path = folder / "results.csv"
    try:
        status = path.stat()
        return _read(path, (status.st_ino, status.st_mtime_ns, status.st_size))
    except (OSError, csv.Error, ValueError, IndexError):
        return None


@functools.lru_cache(maxsize=1)
def _read(path: Path, _version: tuple[int, ...]) -> Unsolved:
    unsolved = Unsolved()
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    with path.open(newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        rows = filter(None, csv.reader(file, strict=True))
        instance, status, failures = map(next(rows, []).index, ("instance", "status", "failures"))
        for row in rows:
            if row[status] == "unsolved":
                unsolved.add(_text(row[instance]), _text(row[failures]))
    return unsolved


def _text(cell: str) -> str:
    return clip(cell[1:] if text_cell(cell[1:]) == cell else cell)
