"""A CSV file of recorded runs: wide (a column per algorithm) or long (a row per run)."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.task import Task
from yielory.islands.tasks.traces.table import MISSING, CsvTable, is_number, key
from yielory.islands.tasks.traces.trace import (
    Floats,
    Trace,
    factorize,
    mean_by_row,
    one_hot,
    tabulate,
)
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

INSTANCE = (
    *("instance", "instance_id", "instance_name", "problem", "file", "filename", "file_name"),
    *("path", "input", "dataset", "benchmark", "name", "id", "index", ""),
)
ALGORITHM = ("algorithm", "algorithm_name", "algo", "solver", "method", "implementation")
STATUS = ("status", "runstatus", "run_status", "outcome", "solved", "success")
REPETITION = ("repetition", "rep", "repeat", "run", "trial", "seed")

# Words in the name of a column that say what it measures.
SECONDS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "milliseconds": 1e-3}
SECONDS |= {"us": 1e-6, key("µs"): 1e-6, "microseconds": 1e-6, "ns": 1e-9, "minutes": 60.0}
TIMES = {"time", "runtime", "walltime", "cputime", "duration", "elapsed", "latency", "par10"}
COSTS = {"cost", "loss", "error"}
SCORES = {"score", "accuracy", "quality", "reward"}

# Words in a cell that say how a run ended.
SOLVED = ("ok", "solved", "success", "done", "true", "yes", "sat", "unsat", "optimal")
UNFINISHED = ("timeout", "timed out", "timed_out", "time out", "to", "t/o", "dnf", "inf")
CRASHED = ("memout", "oom", "crash", "crashed", "error", "fail", "failed", "not_applicable")
OUTCOMES = {
    **dict.fromkeys(SOLVED, OK),
    **dict.fromkeys(UNFINISHED, TIMED_OUT),
    **dict.fromkeys((*CRASHED, "other", "unsolved", "unknown", "false", "no"), FAILED),
}
NO_VALUE = MISSING.union(UNFINISHED, CRASHED)


def load_csv(path: Path, feature_columns: Sequence[str] = (), timeout: float | None = None) -> Task:
    return read_csv(path, feature_columns).with_timeout(timeout).task()


def read_csv(path: Path | str, feature_columns: Sequence[str] = ()) -> Trace:
    table = CsvTable(Path(path))
    features = [_feature_column(table, name) for name in feature_columns]
    if (algorithm := table.find(ALGORITHM, unless=features)) is not None:
        return _read_long(table, features, algorithm)
    return _read_wide(table, features)


def _read_wide(table: CsvTable, feature_columns: list[str]) -> Trace:
    others = [
        name for name in table.columns if name not in feature_columns and not _is_label(table, name)
    ]
    algorithms = [name for name in others if _holds_runs(table, name)]
    if len(algorithms) < 2:
        raise InputError(
            f"{table.path} needs a column of seconds for each of two or more algorithms, or the "
            f"columns instance, algorithm and seconds; it has {_column_list(table)}"
        )
    instance = table.find(INSTANCE, unless=[*feature_columns, *algorithms])
    if instance is None and (first := next(iter(table.columns))) in set(others) - set(algorithms):
        instance = first
    names = _instance_names(table, instance)
    if table.find(REPETITION, unless=[*feature_columns, *algorithms]) is None:
        names = _made_unique(names)
    instances, rows = factorize(names)
    runs = [_runs(table, name) for name in algorithms]
    _reject_size_columns(table, algorithms, [values for values, _ in runs])
    # `fast_ms` beside `slow` may be just a name; `fast (ms)`, or a unit on every column, is not.
    units = [SECONDS.get(table.words(name)[-1]) for name in algorithms]
    scales = [
        unit if unit and (all(units) or name[-1] in ")]" or name in table.units) else 1.0
        for name, unit in zip(algorithms, units, strict=True)
    ]
    values, outcomes = tabulate(
        np.tile(rows, len(algorithms)),
        np.repeat(np.arange(len(algorithms)), len(rows)),
        np.concatenate([values * scale for (values, _), scale in zip(runs, scales, strict=True)]),
        np.concatenate([outcomes for _, outcomes in runs]),
    )
    return Trace(
        instances,
        algorithms,
        values,
        outcomes,
        *_features(table, feature_columns, rows),
        unit="cost" if (values < 0).any() else "s",
    )


def _read_long(table: CsvTable, feature_columns: list[str], algorithm: str) -> Trace:
    if (instance := table.find(INSTANCE[:-1], unless=feature_columns)) is not None:
        instances, rows = factorize(_required_cells(table, instance))
    elif feature_columns:
        lines = zip(*(table.texts(name) for name in feature_columns), strict=True)
        instances, rows = factorize([" ".join(line) for line in lines])
    else:
        raise InputError(
            f"{table.path} has a row for each run, so it needs a column called instance, or "
            f"--features with the columns that tell instances apart; it has {_column_list(table)}"
        )
    algorithms, columns = factorize(_required_cells(table, algorithm))
    measure = _measure(table, [algorithm, *feature_columns])
    words = set(table.words(measure))
    values, outcomes = _runs(table, measure)
    is_timed = bool(words & (TIMES | SECONDS.keys()))
    maximised = not is_timed and bool(words & SCORES)
    if is_timed and (values < 0).any():
        raise table.error(int(np.argmax(values < 0)), f"{measure} is negative")
    values *= -1.0 if maximised else next((SECONDS[w] for w in words & SECONDS.keys()), 1.0)
    if (status := table.find(STATUS, unless=feature_columns)) is not None:
        outcomes = np.maximum(outcomes, _statuses(table, status))
    stopped = values[(outcomes == TIMED_OUT) & np.isfinite(values)]
    cutoff = None
    if is_timed and stopped.size and "par10" not in words:
        # The clock of a run that is stopped overshoots a little, so the least is the cutoff.
        cutoff = float(max(stopped.min(), np.nanmax(values[outcomes == OK], initial=0))) or None
    return Trace(
        instances,
        algorithms,
        *tabulate(rows, columns, values, outcomes),
        *_features(table, feature_columns, rows),
        cutoff=cutoff,
        unit="s" if is_timed else f"negated {measure}" if maximised else measure,
        maximised=maximised,
    )


def _feature_column(table: CsvTable, name: str) -> str:
    if (found := name if name in table.columns else table.find([key(name)])) is None:
        raise InputError(f"{table.path} has no column {name!r}; it has {_column_list(table)}")
    return found


def _features(
    table: CsvTable, names: list[str], rows: NDArray[np.intp]
) -> tuple[list[str], Floats]:
    features: dict[str, Floats] = {}
    for name in names:
        if table.holds_numbers(name):
            features[name] = table.numbers(name)
        else:
            labels = (normalize("NFKC", cell).casefold().rstrip(".") for cell in table.texts(name))
            features |= one_hot(name, [None if label in MISSING else label for label in labels])
    return list(features), mean_by_row(rows, list(features.values()), int(rows.max()) + 1)


def _measure(table: CsvTable, taken: list[str]) -> str:
    for words in (TIMES | SECONDS.keys(), COSTS, SCORES):
        found = [
            name
            for name in table.columns
            if name not in taken
            and words.intersection(table.words(name))
            and table.holds_numbers(name)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            if (plain := table.find(sorted(words), unless=taken)) in found:
                return str(plain)
            raise InputError(
                f"{table.path}: both {found[0]!r} and {found[1]!r} could be the cost; "
                "call the one that counts seconds, cost or score"
            )
    raise InputError(
        f"{table.path} needs a column called seconds, cost (lower is better) or score (higher is "
        f"better); it has {_column_list(table)}"
    )


def _is_label(table: CsvTable, name: str) -> bool:
    """Whether the column names or counts rows. An algorithm called `index` has fractions."""
    if key(name) not in (*INSTANCE, *REPETITION):
        return False
    cells = [cell for cell in table.texts(name)[:1000] if cell.casefold() not in NO_VALUE]
    return not name or not all(map(is_number, cells)) or all(map(str.isdigit, cells))


def _holds_runs(table: CsvTable, name: str) -> bool:
    words = {cell.strip().casefold() for cell in table.columns[name][:1000]}
    return table.holds_numbers(name) or (words <= NO_VALUE and not words <= MISSING)


def _runs(table: CsvTable, name: str) -> tuple[Floats, NDArray[np.uint8]]:
    values = table.numbers(name, NO_VALUE)
    outcomes = np.zeros(len(values), np.uint8)
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        outcomes[row] = OUTCOMES.get(table.columns[name][row].strip().casefold(), TIMED_OUT)
    return values, outcomes


def _statuses(table: CsvTable, name: str) -> NDArray[np.uint8]:
    words, places = factorize([cell.casefold() for cell in table.texts(name)])
    # 0 and 1 could be exit statuses, unless the column is called solved or success.
    known = OUTCOMES | ({"1": OK, "0": FAILED} if key(name) in ("solved", "success") else {})
    known[""] = OK
    for place, word in enumerate(words):
        if word not in known:
            row = int(np.argmax(places == place))
            raise table.error(row, f"the {name} {word!r} is not ok, timeout, memout or crash")
    outcomes: NDArray[np.uint8] = np.array([known[word] for word in words], np.uint8)[places]
    return outcomes


def _required_cells(table: CsvTable, name: str) -> list[str]:
    cells = table.texts(name)
    if "" in cells:
        raise table.error(cells.index(""), f"the {name} is empty")
    return cells


def _instance_names(table: CsvTable, column: str | None) -> list[str]:
    cells = [""] * len(table.lines) if column is None else table.texts(column)
    return [cell or f"row {row}" for row, cell in enumerate(cells, 1)]


def _made_unique(names: list[str]) -> list[str]:
    if len(counts := Counter(names)) == len(names):
        return names
    return [name if counts[name] == 1 else f"{name} (row {n})" for n, name in enumerate(names, 1)]


def _reject_size_columns(table: CsvTable, names: list[str], columns: list[Floats]) -> None:
    """A column of sizes that was not named as a feature would look like a very slow algorithm."""
    known = {name: column[np.isfinite(column)] for name, column in zip(names, columns, strict=True)}
    whole = [name for name, column in known.items() if (column == column.round()).all()]
    times = [np.median(column) for name, column in known.items() if name not in whole]
    sizes = [
        name
        for name in whole
        if times
        and len(np.unique(known[name])) > 2
        and np.median(known[name]) > 100 * max(times) > 0
        and not any("." in cell for cell in table.columns[name])
    ]
    if sizes:
        raise InputError(
            f"{table.path}: {', '.join(sizes)} seem to describe the instance rather than to time "
            f"an algorithm. Add --features {','.join(sizes)}; or, if they are times, write one "
            "in each column with a decimal point"
        )


def _column_list(table: CsvTable) -> str:
    names = list(table.columns)
    return ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
