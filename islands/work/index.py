"""The results that a ledger holds, as CSV files."""

import contextlib
import csv
import json
import threading
import time
from collections.abc import Iterator
from typing import Any

from yielory.islands.work.ledger import Ledger
from yielory.islands.work.result import AttemptRecord, Result
from yielory.islands.work.run_folder import ATTEMPTS, RESULTS, RunFolder
from yielory.protocol.cells import text_cell
from yielory.protocol.errors import StoreError
from yielory.protocol.system import files

COLUMNS = (
    "instance", "status", "algorithm", "seconds", "cost", "attempts", "island",
    "answer", "answer_file", "failures", "cpu_seconds", "peak_memory", "exit_status", "verdict",
)  # fmt: skip
_REFRESH_SECONDS = 0.5
_REFRESHING_SHARE = 0.002  # of the time


def write(folder: RunFolder, ledger: Ledger) -> None:
    try:
        with contextlib.ExitStack() as stack:

            def table(name: str, columns: tuple[str, ...]) -> Any:
                file = stack.enter_context(files.atomic_write(folder.path / name, "w"))
                (writer := csv.writer(file)).writerow(columns)
                return writer

            results, attempts = table(RESULTS, COLUMNS), None
            for result in stack.enter_context(contextlib.closing(ledger.results())):
                results.writerow(row := _row(result))
                for record in json.loads(result.attempt_records):
                    attempts = attempts or table(ATTEMPTS, ("instance", *AttemptRecord._fields))
                    cells = (text_cell(cell) if type(cell) is str else cell for cell in record)
                    attempts.writerow((row[0], *cells))
    except OSError as error:
        raise files.cannot_write(folder.path / RESULTS, error) from None


@contextlib.contextmanager
def kept_current(folder: RunFolder, ledger: Ledger) -> Iterator[None]:
    """Meanwhile the files are replaced whole, so that a reader never sees half a row."""
    ending = threading.Event()

    def refresh() -> None:
        written, pause = 0, _REFRESH_SECONDS
        while not ending.wait(pause):
            began = time.thread_time()
            with contextlib.suppress(StoreError):  # the islands report a full disk
                if (finished := ledger.finished()) != written:
                    write(folder, ledger)
                    written = finished
            pause = max(_REFRESH_SECONDS, (time.thread_time() - began) / _REFRESHING_SHARE)

    thread = threading.Thread(target=refresh, name="yielory-index", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()


def _row(result: Result) -> tuple[Any, ...]:
    return (
        text_cell(result.instance),
        "solved" if result.solved else "unsolved",
        text_cell(result.algorithm),
        f"{result.seconds:.6g}",
        result.cost,
        result.attempts,
        text_cell(result.island),
        result.answer,
        result.answer_file,
        text_cell(result.failures),
        None if result.cpu_seconds is None else f"{result.cpu_seconds:.6g}",
        result.peak_memory,
        result.exit_status,
        text_cell(result.verdict),
    )
