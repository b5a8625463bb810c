"""A run's episodes as columns, read from the CIA's store."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.cia.history.pool import NameIndex
from yielory.cia.storage.store import StoredBatch, StoreReader
from yielory.protocol.runs import (
    FEATURE,
    OK,
    OUTCOME_NAMES,
    ROW,
    SWITCH,
    episode_costs,
    episode_ends,
    episode_starts,
)

# Batches are read in chunks of about this size, so that an export needs little memory.
_CHUNK_BYTES = 2 << 20
_BATCH_OVERHEAD_BYTES = 256


class TextColumn(NamedTuple):
    """A column of text, as indices into its distinct values. None is missing."""

    values: Sequence[str | None]
    codes: NDArray[np.intp]


Chunk = dict[str, NDArray[Any] | TextColumn]


class EpisodeReader:
    """Iterates over chunks, which all have the same columns. There is always at least one."""

    def __init__(self, store: StoreReader, task: str | None = None) -> None:
        self._store, self._task = store, task
        self._penalties, self._features = {}, NameIndex()
        for name, record in store.tasks(task).items():
            self._penalties[name] = record.facts.info.penalty
            self._features.number(record.pool.feature_names.names)
        self._counts: dict[tuple[str, str], int] = {}

    def __iter__(self) -> Iterator[Chunk]:
        self._counts.clear()
        pending, size = [], 0
        row_bytes = ROW.itemsize + FEATURE.itemsize * len(self._features.names)
        for stored in self._store.batches(self._task):
            pending += [stored] if stored.batch.runs.size else []
            size += stored.batch.runs.size * row_bytes + _BATCH_OVERHEAD_BYTES
            if size >= _CHUNK_BYTES:
                yield self._chunk(pending)
                pending, size = [], 0
        yield self._chunk(pending)

    def _chunk(self, batches: Sequence[StoredBatch]) -> Chunk:
        tables = [stored.batch.runs for stored in batches]
        rows = np.frombuffer(b"".join(runs.packed_rows for runs in tables), ROW)
        starts, ends = episode_starts(rows), episode_ends(rows)
        first, last = rows.take(starts), rows.take(ends)
        limits = np.cumsum([0, *(runs.size for runs in tables)])
        sizes = np.diff(np.searchsorted(starts, limits))
        owners = np.repeat(np.arange(len(batches)), sizes)

        def texts(names: Sequence[Sequence[str]], indices: NDArray[Any] | int = 0) -> TextColumn:
            """Each batch has its own table of names. An index of -1 stands for none."""
            distinct = NameIndex()
            numbers = np.append(distinct.number(name for table in names for name in table), -1)
            offsets = np.cumsum([0, *map(len, names)])[owners]
            codes = numbers[np.where(np.less(indices, 0), -1, offsets + indices)]
            return TextColumn([*distinct.names, None], codes)

        within = np.arange(len(starts)) - (sizes.cumsum() - sizes)[owners]
        named = np.array([bool(stored.batch.instances) for stored in batches], bool)[owners]
        algorithms, solved = [runs.algorithms for runs in tables], last["outcome"] == OK
        penalties = np.array([self._penalties[stored.task] for stored in batches], float)[owners]
        milliseconds = np.array([round(1000 * stored.batch.time) for stored in batches], np.int64)
        chunk: Chunk = {
            "task": texts([[stored.task] for stored in batches]),
            "island": texts([[stored.island] for stored in batches]),
            "episode": self._episodes_before(batches, sizes)[owners] + within + 1,
            "time": milliseconds.astype("datetime64[ms]")[owners],
            "instance": texts([s.batch.instances for s in batches], np.where(named, within, -1)),
            "group": texts([runs.groups for runs in tables], first["group"].astype(np.intp) - 1),
            "algorithm": texts(algorithms, first["algorithm"]),
            "reason": texts([runs.reasons for runs in tables], first["reason"]),
            "switched": first["flags"] & SWITCH > 0,
            "attempts": np.diff(starts, append=len(rows)),
            "outcome": TextColumn(OUTCOME_NAMES, last["outcome"].astype(np.intp)),
            "solved_by": texts(algorithms, np.where(solved, last["algorithm"].astype(np.intp), -1)),
            "cost": np.where(solved | np.isnan(penalties), episode_costs(rows, None), penalties),
            "seconds": np.add.reduceat(rows["seconds"], starts),
            "yielons": last["yielons"].copy(),
            "credit": last["credit"].copy(),
        }
        features = np.full((len(rows), len(self._features.names)), np.nan, FEATURE)
        for runs, start in zip(tables, limits.tolist(), strict=False):
            columns = self._features.number(runs.feature_names)
            features[start : start + runs.size, columns] = runs.features
        for name, values in zip(self._features.names, features[starts].T, strict=True):
            chunk[f"feature_{name.removeprefix('#') if name[1:].isdecimal() else name}"] = values
        return chunk

    def _episodes_before(
        self, batches: Sequence[StoredBatch], sizes: NDArray[np.intp]
    ) -> NDArray[np.int64]:
        counts = []
        for stored, size in zip(batches, sizes.tolist(), strict=True):
            counts.append(self._counts.get((stored.task, stored.island), 0))
            self._counts[stored.task, stored.island] = counts[-1] + size
        return np.array(counts, np.int64)


def load(folder: str | os.PathLike[str], task: str | None = None) -> dict[str, NDArray[Any]]:
    """The episodes of a finished or running run, as columns: `pandas.DataFrame(load(folder))`.

    They are in the order in which they reached the CIA. `task` picks one of several.
    """
    parts: dict[str, list[NDArray[Any]]] = {}
    with StoreReader(Path(folder).expanduser()) as store, store.frozen():
        for chunk in EpisodeReader(store, task):
            for name, column in chunk.items():
                if isinstance(column, TextColumn):
                    column = np.array(column.values, object)[column.codes]
                parts.setdefault(name, []).append(column)
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}
