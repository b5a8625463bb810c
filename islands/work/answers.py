"""Puts answers in a run's folder."""

import contextlib
import json
import os
import pickle
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from yielory.islands.execution.executor import Solution, describe
from yielory.islands.execution.measurement import Measurement
from yielory.islands.execution.run import Run
from yielory.islands.tasks.task import Task
from yielory.islands.work.fingerprints import content_digest
from yielory.islands.work.instances import Instance, escape
from yielory.islands.work.result import AttemptRecord, Result
from yielory.islands.work.run_folder import ANSWERS, RunFolder, unique_file_name
from yielory.protocol.cells import text_cell
from yielory.protocol.errors import InputError
from yielory.protocol.runs import OUTCOME_NAMES
from yielory.protocol.system import files

# A longer answer gets a file of its own.
_INLINE_LENGTH = 200
# A larger one is synced at once, so that the thread that sends heartbeats never waits for it.
_LARGE_BYTES = 1 << 24


def keep(
    folder: RunFolder,
    task: Task,
    island: str,
    instance: Instance,
    fingerprint: str,
    solution: Solution,
) -> Result:
    """Write the answer, if it needs a file, and describe the episode."""
    winner, answer, answer_file, size = solution.winner, "", "", None
    if winner is not None and task.hindsight is None:
        inline = None if task.store_answer else _inline(winner.value)
        if inline is None:
            # A result may outlive its name, which then goes to another instance.
            source = f"{instance.path} {content_digest(fingerprint)}"
            name = unique_file_name(instance.name, source if fingerprint else instance.version)
            answer_file, size = _store(folder, task, winner, name)
        else:
            answer = inline
    result = Result(
        instance=instance.name,
        version=instance.version,
        position=instance.position,
        solved=winner is not None,
        algorithm=winner.algorithm if winner else "",
        seconds=sum(run.seconds for run in solution.runs),
        cost=solution.cost if winner else None,
        attempts=len(solution.runs),
        island=island,
        answer=answer,
        answer_file=answer_file,
        failures=escape(solution.failures),
        answer_size=size,
        fingerprint=fingerprint,
    )
    return _with_measurements(result, solution)


def _with_measurements(result: Result, solution: Solution) -> Result:
    records = [_record(run, run.measured) for run in solution.runs if run.measured]
    if not records:
        return result
    winner = solution.winner
    last = _record(winner, winner.measured) if winner and winner.measured else records[-1]
    return result._replace(
        seconds=sum(record.seconds for record in records),
        # An objective belongs to the answer that is kept, and is no sum.
        cost=last.cost if winner and last.cost is not None else result.cost,
        cpu_seconds=sum(record.cpu_seconds for record in records),
        peak_memory=max(record.peak_memory or 0 for record in records) or None,
        exit_status=last.exit_status,
        verdict=last.verdict if winner else "",
        attempt_records=json.dumps(records, separators=(",", ":")),
    )


def _record(run: Run, measured: Measurement) -> AttemptRecord:
    return AttemptRecord(
        run.algorithm,
        OUTCOME_NAMES[run.outcome],
        round(measured.seconds, 6),
        measured.cost,
        round(measured.cpu_seconds, 6),
        measured.peak_memory,
        measured.exit_status,
        measured.verdict,
    )


def _store(folder: RunFolder, task: Task, winner: Run, name: str) -> tuple[str, int | None]:
    # Spread over subfolders by the name's digest, so that none grows huge.
    stem = folder.path / ANSWERS / name[-2:] / name
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        path = Path(
            task.store_answer(winner, stem) if task.store_answer else _write(winner.value, stem)
        )
        status = path.stat()
        if status.st_size > _LARGE_BYTES:
            files.sync(path)
    except OSError as error:
        raise files.cannot_write(error.filename or stem, error) from error
    is_its_own = stat.S_ISREG(status.st_mode) and path.name.startswith(name)
    return os.path.relpath(path, folder.path), status.st_size if is_its_own else None


def sync(folder: RunFolder, results: Iterable[Result]) -> None:
    """Wait until these answers would survive a power cut."""
    paths = [folder.path / result.answer_file for result in results if result.answer_file]
    paths += [inner for path in paths if path.is_dir() for inner in path.rglob("*")]
    folders = {path.parent for path in paths}
    try:
        files.sync(*paths, *folders, *{above for f in folders for above in (f.parent, folder.path)})
    except OSError as error:
        raise files.cannot_write(error.filename or folder.path, error) from error


def is_whole(folder: RunFolder, result: Result) -> bool:
    if not result.answer_file:
        return True
    try:
        size = (folder.path / result.answer_file).stat().st_size
    except OSError:
        return False
    return result.answer_size in (None, size)


def delete(folder: RunFolder, result: Result) -> None:
    """Only a file with a name of our making: another may hold other answers too."""
    if re.fullmatch(rf"{ANSWERS}/\w\w/[^/]*-[0-9a-f]{{12}}\.[^/]*", result.answer_file):
        path = folder.path / result.answer_file
        for file in (path, path.with_suffix(".log")):
            with contextlib.suppress(OSError):
                file.unlink()


def _as_json(value: Any) -> str | None:
    def plain(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic) and other.dtype.kind in "biuf":
            return other.tolist()
        raise TypeError

    try:
        return json.dumps(value, default=plain)
    except (TypeError, ValueError, RecursionError):
        return None


def _inline(value: Any) -> str | None:
    """The answer as a cell: text as it is, where that is safe, and anything else as JSON."""
    if isinstance(value, str):
        fits = len(value) <= _INLINE_LENGTH and value.isprintable() and text_cell(value) == value
        return value if fits else None
    if isinstance(value, np.ndarray) or (isinstance(value, list) and len(value) > _INLINE_LENGTH):
        return None
    text = _as_json(value)
    return text if text is not None and len(text) <= _INLINE_LENGTH else None


def _write(value: Any, stem: Path) -> Path:
    if type(value) is np.ndarray and not value.dtype.hasobject:
        np.save(path := Path(f"{stem}.npy"), value)
        return path
    if isinstance(value, bytes | bytearray | memoryview):
        suffix, content = "bin", bytes(value)
    elif isinstance(value, str):
        suffix, content = "txt", value.encode(errors="surrogatepass")
    elif not isinstance(value, np.ndarray) and (text := _as_json(value)) is not None:
        suffix, content = "json", text.encode()
    else:
        # For the user alone: Yielory never reads an answer back.
        import cloudpickle

        try:
            suffix, content = "pickle", cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"an answer of type {type(value).__name__} cannot be saved ({describe(error)}); "
                "return plain data, or give the task a store_answer function"
            ) from None
    (path := Path(f"{stem}.{suffix}")).write_bytes(content)
    return path
