"""A CSV file of recorded runs, as a trace. What could be misread is refused, with the remedy."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.traces import screening
from yielory.islands.tasks.traces import vocabulary as words
from yielory.islands.tasks.traces.layout import Layout
from yielory.islands.tasks.traces.options import TableOptions, option
from yielory.islands.tasks.traces.runs import read_runs, read_units
from yielory.islands.tasks.traces.table import CsvTable, is_number
from yielory.islands.tasks.traces.trace import (
    Floats,
    Trace,
    factorize,
    mean_by_row,
    one_hot,
    tabulate,
)
from yielory.islands.tasks.traces.vocabulary import key
from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_ALGORITHMS
from yielory.protocol.runs import OK, TIMED_OUT

_PLAIN_NUMBER = re.compile(r"-?\d+\.?\d*")  # several times as quick to match as any number


def read_csv(
    path: Path | str,
    features: Sequence[str] = (),
    timeout: float | None = None,
    options: TableOptions | None = None,
) -> Trace:
    table, options = CsvTable(Path(path)), options or TableOptions()
    layout = Layout(table, features, options)
    instances, rows = factorize(_instance_names(table, layout))
    if layout.algorithm:
        algorithms, columns = factorize(_algorithm_names(table, layout, options))
        _check_repeats(table, layout, rows * len(algorithms) + columns)
    else:
        algorithms = [layout.owners[name] for name in layout.values]
        columns = np.repeat(np.arange(len(algorithms)), len(rows))
        _check_repeats(table, layout, rows)
    values, outcomes = read_runs(table, layout, options)
    costs, unit = read_units(table, layout, options, values)
    runs = tabulate(np.tile(rows, len(costs)), columns, costs.ravel(), outcomes.ravel())
    trace = Trace(instances, algorithms, *runs, *_features(table, layout.features, rows))
    trace = replace(trace, unit=unit, maximised=unit.startswith("negated "))
    trace = _real_algorithms(trace, layout, options)
    if trace.is_timed and not options.no_cutoff:
        trace = _with_cutoff(trace, layout, timeout)
    left_out = [name for name in algorithms if name not in trace.algorithms] + layout.unused
    reading = {
        "instance": layout.instance,
        "algorithm": layout.algorithm,
        "value": [name for name in layout.values if layout.owners[name] not in left_out],
        "status": layout.endings,
        "features": layout.features,
        "left out": left_out + [f"the row {label}" for label in table.footers],
    }
    return replace(trace.with_timeout(timeout), reading={k: v for k, v in reading.items() if v})


def _joined(table: CsvTable, columns: list[str], is_required: bool = True) -> list[str]:
    cells = zip(*(table.columns[name] for name in columns), strict=True)
    if "" in (names := [" ".join(filter(None, row)) for row in cells]) and is_required:
        raise table.error(names.index(""), f"the {columns[0]} is empty")
    return names


def _instance_names(table: CsvTable, layout: Layout) -> list[str]:
    cells = _joined(table, layout.instance, bool(layout.algorithm)) or [""] * len(table.lines)
    names = [cell or f"row {row}" for row, cell in enumerate(cells, 1)]
    if layout.algorithm or layout.repetition or len(counts := Counter(names)) == len(names):
        return names
    return [name if counts[name] == 1 else f"{name} (row {n})" for n, name in enumerate(names, 1)]


def _algorithm_names(table: CsvTable, layout: Layout, options: TableOptions) -> list[str]:
    names = _joined(table, layout.algorithm)
    for column in layout.parameters:
        names = _templates(names, "{" + column[len("parameter_") :] + "}", table.columns[column])
    spellings: dict[str, str] = {}
    for name in () if options.algorithm else dict.fromkeys(names):
        if (first := spellings.setdefault(_folded(name), name)) != name:
            remedy = f"add {option('algorithm', *layout.algorithm)} if they are two algorithms"
            raise table.error(
                names.index(name), f"{name!r} is {first!r} above; mend it, or {remedy}"
            )
    return names


def _templates(commands: list[str], hole: str, values: list[str]) -> list[str]:
    """In a parameter scan, `./a 10` and `./a 20` are one algorithm: `./a {size}`."""
    # pandas may save 100 as 100.0.
    runs = [
        (c, v if v in c else v.removesuffix(".0")) for c, v in zip(commands, values, strict=True)
    ]
    # A value may also occur by chance, as 2 does in `bzip2 -2`, so the commonest template wins.
    counts = Counter(command.replace(value, hole) for command, value in runs if value)
    ranked = [template for template, _ in counts.most_common(MAX_ALGORITHMS)]
    return [next((t for t in ranked if t.replace(hole, v) == c), c) for c, v in runs]


def _check_repeats(table: CsvTable, layout: Layout, runs: NDArray[np.intp]) -> None:
    """Rows that differ in a setting, such as the size, must not pass for repetitions."""
    keys = list(zip(runs.tolist(), *(table.columns[n] for n in layout.repetition), strict=True))
    distinct = len(set(keys))
    for name in (*layout.features, *layout.unused) if distinct < len(keys) else ():
        cells = table.columns[name]
        is_setting = not words.MEASURE.search(key(name)) and len(set(cells)) * 2 <= len(cells)
        if is_setting and len(set(zip(keys, cells, strict=True))) > distinct:
            remedies = [option("instance", *layout.instance, name)]
            remedies += [option("algorithm", *layout.algorithm, name)] * bool(layout.algorithm)
            raise InputError(
                f"{table.path} repeats runs with another {name!r}. Add {' or '.join(remedies)}; "
                f"or {option('ignore', name)} if they are repetitions"
            )


def _folded(label: str) -> str:
    return normalize("NFKC", label).casefold().replace(". ", " ").rstrip(".")


def _features(
    table: CsvTable, names: list[str], rows: NDArray[np.intp]
) -> tuple[list[str], Floats]:
    features: dict[str, Floats] = {}
    for name in names:
        cells = table.columns[name]
        others = {_folded(cell) for cell in filterfalse(_PLAIN_NUMBER.fullmatch, cells)}
        if all(map(is_number, others - words.MISSING - {"inf", "-inf"})):
            features[name] = table.numbers(name)
        else:
            labels = map(_folded, cells)
            features |= one_hot(name, [None if one in words.MISSING else one for one in labels])
    return list(features), mean_by_row(rows, list(features.values()), int(rows.max()) + 1)


def _real_algorithms(trace: Trace, layout: Layout, options: TableOptions) -> Trace:
    """Without those that are ignored, totals and virtual bests. What is named is not doubted."""
    for name in options.ignore:
        if name not in trace.algorithms and not layout.matches(name):
            raise layout.refusal(f"has no column or algorithm {name!r}")
    are_named = bool(options.value[1:])
    kept = [
        column
        for column, name in enumerate(trace.algorithms)
        if name not in options.ignore and (are_named or not words.VIRTUAL.search(key(name)))
    ]
    if len(names := [trace.algorithms[column] for column in kept]) < 2:
        choice = option("algorithm", *layout.parameters[:1] or ["COLUMN"])
        raise layout.refusal(f"has fewer than two algorithms; add {choice}")
    values, outcomes = trace.values[:, kept], trace.outcomes[:, kept]
    solved = np.where(outcomes == OK, values, np.nan)[:, :, 0]
    doubts = dict(screening.doubts(names, solved, is_wide=not layout.algorithm))
    if doubts and not (are_named or options.algorithm):
        doubtful = [names[column] for column in sorted(doubts)]
        remedy = option("ignore", *options.ignore, *doubtful)
        if layout.algorithm:
            trust = option("algorithm", *layout.algorithm)
        else:
            remedy += f" or {option('features', *layout.features, *doubtful)}"
            trust = option("value", *(layout.values[column] for column in kept))
        raise layout.refusal(
            f"has {', '.join(doubtful)}, which may {doubts[min(doubts)]} rather than measure an "
            f"algorithm. Add {remedy}; or, if they are algorithms, {trust}"
        )
    return replace(trace, algorithms=names, values=values, outcomes=outcomes)


def _with_cutoff(trace: Trace, layout: Layout, timeout: float | None) -> Trace:
    stopped = trace.values[(trace.outcomes == TIMED_OUT) & (trace.values > 0)]
    if stopped.size:
        penalised = re.search(r"par_?([1-9]\d*)", layout.measures[layout.values[0]])
        # The clock of a run that is stopped overshoots a little, so the least is the cutoff.
        least = float(stopped.min()) / (int(penalised[1]) if penalised else 1)
        return replace(trace, cutoff=max(least, trace.worst))
    solved = np.where(trace.outcomes == OK, trace.values, np.nan)
    if (top := screening.ceiling(np.fmax.reduce(solved, axis=2))) is None:
        return trace
    if timeout is None:
        longest = solved[solved < top].max()
        # PAR10 and PAR2 write that many cutoffs for an unsolved run.
        likely = next((top / k for k in (10, 2) if 0.7 * top / k < longest <= top / k), top)
        raise InputError(
            f"{(solved >= top).sum():,} runs take {trace.amount(top)} and no other over "
            f"{trace.amount(longest)}, so they seem to be unsolved. Add --timeout {likely:g}, or "
            "whatever the cutoff was; or --no-cutoff if they did finish"
        )
    outcomes = np.where(solved >= top, TIMED_OUT, trace.outcomes).astype(np.uint8)
    return replace(trace, outcomes=outcomes, cutoff=top)
