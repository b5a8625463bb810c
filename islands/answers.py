"""Puts answers in a run's folder, and indexes the results in a CSV file."""

import csv
import json
import os
import pickle
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from yielory.islands.executor import Solution, describe
from yielory.islands.instances import Instance, storable
from yielory.islands.result import Result
from yielory.islands.run_folder import RESULTS, RunFolder, unique_file_name
from yielory.islands.task import Task
from yielory.protocol.cells import text_cell
from yielory.protocol.errors import InputError, StoreError

# A longer answer gets a file of its own.
_INLINE_LENGTH = 200
COLUMNS = (
    "instance", "status", "algorithm", "seconds", "cost", "attempts", "island",
    "answer", "answer_file", "failures",
)  # fmt: skip


def keep(
    folder: RunFolder, task: Task, island: str, instance: Instance, solution: Solution
) -> Result:
    """Write the answer, if it needs a file, and describe the episode."""
    winner, answer, answer_file = solution.winner, "", ""
    if winner is not None and task.hindsight is None:
        name = unique_file_name(instance.name)
        # Spread over subfolders by the name's digest, so that none grows huge.
        stem = folder.path / "answers" / name[-2:] / name
        inline = None if task.store_answer else _inline(winner.value)
        if inline is None:
            stem.parent.mkdir(parents=True, exist_ok=True)
            path = (
                task.store_answer(winner, stem) if task.store_answer else _write(winner.value, stem)
            )
            answer_file = os.path.relpath(path, folder.path)
        else:
            answer = inline
    return Result(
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
        failures=storable(solution.failures),
    )


def write_index(folder: RunFolder, results: Iterable[Result]) -> None:
    draft = folder.path / f".results-{secrets.token_hex(8)}"
    try:
        _write_rows(draft, results)
        draft.replace(folder.path / RESULTS)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise StoreError(
            f"cannot write {folder.path / RESULTS}: {error.strerror}. "
            "The finished results are kept; run this again to go on"
        ) from None


def _write_rows(path: Path, results: Iterable[Result]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(
            (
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
            )
            for result in results
        )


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
