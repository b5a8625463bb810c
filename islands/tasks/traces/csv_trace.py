"""A CSV file of recorded runs, as a trace. What could be misread is refused, with the remedy."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.task import Task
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


def load_csv(
    path: Path,
    features: Sequence[str] = (),
    timeout: float | None = None,
    options: TableOptions | None = None,
) -> Task:
    return read_csv(path, features, timeout, options).task()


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
        algorithms, columns = factorize(_one_spelling(_algorithm_names(table, layout), rows))
        _check_repeats(table, layout, rows * len(algorithms) + columns)
    else:
        algorithms = [series.algorithm for series in layout.series]
        columns = np.repeat(np.arange(len(algorithms)), len(rows))
        _check_repeats(table, layout, rows)
    values, outcomes = read_runs(table, layout, options)
    scales, unit, maximised = read_units(table, layout, options, values)
    trace = Trace(
        instances,
        algorithms,
        *tabulate(np.tile(rows, len(values)), columns, (values * scales).ravel(), outcomes.ravel()),
        *_features(table, layout.features, rows),
        unit=unit,
        maximised=maximised,
    )
    trace, left_out = _real_algorithms(trace, layout, options)
    if trace.is_timed and not options.no_cutoff:
        trace = _with_cutoff(trace, layout, timeout)
    left_out += [*layout.unused, *(f"the row {label}" for label in table.footers)]
    return replace(trace.with_timeout(timeout), reading=_reading(trace, layout, left_out))


def _joined(table: CsvTable, columns: list[str]) -> list[str]:
    return [" ".join(filter(None, cells)) for cells in zip(*map(table.texts, columns), strict=True)]


def _required(table: CsvTable, columns: list[str]) -> list[str]:
    if "" in (names := _joined(table, columns)):
        raise table.error(names.index(""), f"the {columns[0]} is empty")
    return names


def _instance_names(table: CsvTable, layout: Layout) -> list[str]:
    if layout.algorithm:
        return _required(table, layout.instance)
    cells = _joined(table, layout.instance) or [""] * len(table.lines)
    names = [cell or f"row {row}" for row, cell in enumerate(cells, 1)]
    if layout.repetition or len(counts := Counter(names)) == len(names):
        return names
    return [name if counts[name] == 1 else f"{name} (row {n})" for n, name in enumerate(names, 1)]


def _algorithm_names(table: CsvTable, layout: Layout) -> list[str]:
    """In a parameter scan, `./a 10` and `./a 20` are one algorithm: `./a {size}`."""
    names = _required(table, layout.algorithm)
    if not (scanned := [column for column in layout.parameters if column in layout.instance]):
        return names
    holes = ["{" + column[len("parameter_") :] + "}" for column in scanned]
    settings = [
        # pandas may save 100 as 100.0.
        tuple(cell if cell in name else cell.removesuffix(".0") for cell in cells)
        for name, *cells in zip(names, *map(table.texts, scanned), strict=True)
    ]
    templates: Counter[str] = Counter()
    for name, setting in zip(names, settings, strict=True):
        hole_of = dict(zip(setting, holes, strict=True))
        pattern = "|".join(map(re.escape, sorted(filter(None, setting), key=len, reverse=True)))
        parts = re.split(f"({pattern})", name) if pattern else [name]
        templates["".join(hole_of[p] if i % 2 else p for i, p in enumerate(parts))] += 1
    # A value may also occur by chance, as 2 does in `bzip2 -2`, so the commonest template wins.
    template_of: dict[tuple[str, tuple[str, ...]], str] = {}
    for template, _ in templates.most_common(MAX_ALGORITHMS):
        for setting in set(settings):
            command = template
            for hole, value in zip(holes, setting, strict=True):
                command = command.replace(hole, value)
            template_of.setdefault((command, setting), template)
    return [template_of.get(run, run[0]) for run in zip(names, settings, strict=True)]


def _one_spelling(names: list[str], rows: NDArray[np.intp]) -> list[str]:
    """`Kissat` is `kissat`, unless some instance has runs of both, as of `ls -r` and `ls -R`."""
    counts = Counter(names)
    folded = {name: normalize("NFKC", name).casefold().rstrip(".") for name in counts}
    usual = {folded[name]: name for name, _ in reversed(counts.most_common())}
    if len(usual) == len(counts):
        return names
    merged = [usual[folded[name]] for name in names]
    runs = [len(set(zip(rows.tolist(), one, strict=True))) for one in (names, merged)]
    return merged if runs[0] == runs[1] else names


def _check_repeats(table: CsvTable, layout: Layout, runs: NDArray[np.intp]) -> None:
    """Rows that differ in a setting, such as the size, must not pass for repetitions."""
    keys = list(zip(runs.tolist(), *map(table.texts, layout.repetition), strict=True))
    if (distinct := len(set(keys))) == len(keys):
        return
    for name in (*layout.features, *layout.unused):
        cells = table.texts(name)
        is_measured = any(kind.search(key(name)) for kind in words.MEASURES)
        is_setting = not is_measured and len(set(cells)) * 2 <= len(cells)
        if is_setting and len(set(zip(keys, cells, strict=True))) > distinct:
            remedies = [option("instance", *layout.instance, name)]
            remedies += [option("algorithm", *layout.algorithm, name)] * bool(layout.algorithm)
            raise InputError(
                f"{table.path} repeats runs with another {name!r}. Add {' or '.join(remedies)}; "
                f"or {option('ignore', name)} if they are repetitions"
            )


def _features(
    table: CsvTable, names: list[str], rows: NDArray[np.intp]
) -> tuple[list[str], Floats]:
    features: dict[str, Floats] = {}
    for name in names:
        labels = [normalize("NFKC", cell).casefold().rstrip(".") for cell in table.texts(name)]
        if all(is_number(label) for label in set(labels) - words.MISSING - {"inf", "-inf"}):
            features[name] = table.numbers(name)
        else:
            features |= one_hot(name, [None if one in words.MISSING else one for one in labels])
    return list(features), mean_by_row(rows, list(features.values()), int(rows.max()) + 1)


def _real_algorithms(
    trace: Trace, layout: Layout, options: TableOptions
) -> tuple[Trace, list[str]]:
    """Without totals and virtual bests, which are listed."""
    names, is_wide = list(trace.algorithms), not layout.algorithm
    if unknown := [name for name in layout.ignored_algorithms if name not in names]:
        raise layout.refusal(f"has no column or algorithm {unknown[0]!r}")
    kept = [i for i, name in enumerate(names) if name not in layout.ignored_algorithms]
    left_out = []
    if layout.is_guessed or not is_wide or any(layout.measure(s.value) for s in layout.series):
        left_out = [names[i] for i in kept if words.NEVER_ALGORITHM.search(key(names[i]))]
        kept = [i for i in kept if names[i] not in left_out]
        values = np.where(trace.outcomes == OK, trace.values, np.nan)[:, :, 0]
        doubts = {}
        if is_wide:
            counts = screening.are_counts(values[:, kept])
            doubts = {
                i: "describe the instance"
                for i, is_count in zip(kept, counts, strict=True)
                if is_count or words.DOUBTFUL.fullmatch(key(names[i]))
            }
        while not doubts and (found := screening.derived(values[:, kept])):
            place, how = kept[found[0]], f"the {found[1]} of the others"
            # With whole numbers, as with the costs of optimisers, a real algorithm can tie so.
            if screening.are_whole(values[:, kept]).all():
                if is_wide:
                    doubts[place] = f"be {how}"
                break
            left_out.append(f"{names[place]} ({how})")
            kept.remove(place)
        if doubts:
            doubtful = [layout.series[i].value for i in doubts]
            raise layout.refusal(
                f"has {', '.join(doubtful)}, which may {next(iter(doubts.values()))} rather than "
                f"measure an algorithm. Add {option('features', *layout.features, *doubtful)} or "
                f"{option('ignore', *options.ignore, *doubtful)}; or, if they are algorithms, "
                f"{option('value', *(layout.series[i].value for i in kept))}"
            )
    if not kept[1:]:
        choices = (option("algorithm", name) for name in layout.parameters or ["COLUMN"])
        raise layout.refusal(f"has fewer than two algorithms; add {' or '.join(choices)}")
    trace = replace(trace, values=trace.values[:, kept], outcomes=trace.outcomes[:, kept])
    return replace(trace, algorithms=[names[i] for i in kept]), left_out


def _with_cutoff(trace: Trace, layout: Layout, timeout: float | None) -> Trace:
    solved = np.where(trace.outcomes == OK, trace.values, np.nan)
    stopped = trace.values[(trace.outcomes == TIMED_OUT) & (trace.values > 0)]
    if stopped.size:
        penalised = re.search(r"par_?([1-9]\d*)", key(layout.measure(layout.series[0].value)))
        # The clock of a run that is stopped overshoots a little, so the least is the cutoff.
        least = float(stopped.min()) / (int(penalised[1]) if penalised else 1)
        return replace(trace, cutoff=max(least, trace.worst))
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


def _reading(trace: Trace, layout: Layout, left_out: list[str]) -> dict[str, list[str]]:
    used = [one for one in layout.series if one.algorithm in ("", *trace.algorithms)]
    values = [layout.measure(series.value) or series.value for series in used]
    endings = [layout.measure(name) for series in layout.series for name in series.endings]
    roles = {
        "instance": layout.instance,
        "algorithm": layout.algorithm,
        "value": values,
        "status": endings,
        "features": layout.features,
        "left out": left_out,
    }
    return {role: list(dict.fromkeys(names)) for role, names in roles.items() if names}
