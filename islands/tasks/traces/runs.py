"""The values in a table's cells, their unit, and how each run ended."""

import re

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.traces import vocabulary as words
from yielory.islands.tasks.traces.layout import Layout
from yielory.islands.tasks.traces.options import TableOptions, option
from yielory.islands.tasks.traces.table import CsvTable
from yielory.islands.tasks.traces.trace import UNKNOWN_UNIT, Floats, factorize
from yielory.islands.tasks.traces.vocabulary import SECONDS, TRUTH, key, outcome_of
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

Outcomes = NDArray[np.uint8]


def read_runs(table: CsvTable, layout: Layout, options: TableOptions) -> tuple[Floats, Outcomes]:
    """Both are (series, row)."""
    values = np.array([table.numbers(series.value) for series in layout.series])
    outcomes = np.full(values.shape, OK, np.uint8)
    for series, numbers, ended in zip(layout.series, values, outcomes, strict=True):
        cells = table.columns[series.value]
        for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
            if (outcome := outcome_of(cells[row])) == OK:
                raise table.error(row, f"{cells[row]!r} is no value for a solved run; give it one")
            ended[row] = outcome or TIMED_OUT
        for column in series.endings:
            stated = _endings(table, column, layout.measure(column), options)
            # A timeout's answer is "unknown" too, and it is the timeout that gives the cutoff.
            ended[:] = np.where((ended == OK) | (stated == TIMED_OUT), stated, ended)
            ended[(stated == OK) & (ended == OK) & _is_wrong(table, column)] = FAILED
    return values, outcomes


def _endings(table: CsvTable, column: str, measure: str, options: TableOptions) -> Outcomes:
    cells, places = factorize(table.texts(column))
    name, said = key(measure), {key(cell) for cell in cells} - {""}
    meanings: dict[str, int] = {"": OK}
    if words.FAILURE_FLAG.fullmatch(name):
        flagged = TIMED_OUT if "time" in name else FAILED
        meanings |= {word: flagged if truth else OK for word, truth in TRUTH.items()}
        meanings |= {word: OK for word in said - TRUTH.keys() if table.holds_numbers(column)}
    elif words.EXIT_CODE.fullmatch(name):
        # A SAT solver that exits with 0 has given up.
        good = {"10", "20", "30"} if said & {"10", "20"} else {"0"}
        meanings |= {word: OK if word in good else FAILED for word in said}
    elif words.ANSWER.fullmatch(name) and not options.status:
        meanings |= {word: outcome_of(word) or OK for word in said}
    elif len(table.headings[column]) > 1 and name == "status":
        meanings["false"] = OK  # a verifier's verdict, in BenchExec's layout
    elif said <= TRUTH.keys() and not ("status" in name and said & {"0", "1"}):
        meanings |= {word: OK if truth else FAILED for word, truth in TRUTH.items()}
    outcomes = [meanings.get(key(cell), outcome_of(cell)) for cell in cells]
    if options.solved is not None and (options.status or words.STATUS.fullmatch(name)):
        try:
            pattern = re.compile(options.solved)
        except re.error as error:
            raise InputError(f"--solved is not a regular expression: {error}") from error
        outcomes = [
            OK if pattern.fullmatch(cell) else outcome or FAILED
            for cell, outcome in zip(cells, outcomes, strict=True)
        ]
    if None in outcomes:
        place = outcomes.index(None)
        good_cells = [cell for cell, one in zip(cells, outcomes, strict=True) if one == OK and cell]
        example = "|".join(map(re.escape, good_cells[:5] or cells[:1]))
        raise table.error(
            int(np.argmax(places == place)),
            f"the {column} {cells[place]!r} could mean solved or not; add "
            f"{option('solved', example)}, with every one that means solved",
        )
    ended: Outcomes = np.array(outcomes, np.uint8)[places]
    return ended


def _is_wrong(table: CsvTable, column: str) -> NDArray[np.bool_]:
    """Where a verdict contradicts the expected one, which BenchExec puts in an unnamed column."""

    def verdicts(name: str) -> NDArray[np.intp]:
        signs = {"true": 1, "false": -1}
        return np.array([signs.get(cell.partition("(")[0], 0) for cell in table.texts(name)])

    wrong = np.zeros(len(table.lines), bool)
    for name, heading in table.headings.items():
        if heading[1:] and not heading[-1]:
            wrong |= verdicts(name) * verdicts(column) < 0
    return wrong


def read_units(
    table: CsvTable, layout: Layout, options: TableOptions, values: Floats
) -> tuple[Floats, str, bool]:
    """The factors that make costs of the values, the costs' unit, and whether they are scores.

    A factor is NaN where -1 stands for an unsolved run.
    """
    labels = [_label(table, layout, series.value) for series in layout.series]
    label = options.unit or labels[0]
    seconds = [_seconds(options.unit or one) for one in labels]
    scales = np.array([[factor or 1.0] for factor in seconds])
    is_known = any(seconds) or tuple(map(key, table.columns))[:6] == words.HYPERFINE
    if not options.unit and (stated := table.find(words.UNIT, table.columns)):
        units, places = factorize(table.texts(stated[0]))
        if all(factors := list(map(_seconds, units))):
            scales, is_known = np.array([factors])[:, places], True
        elif any(factors):
            raise table.error(0, f"the {stated[0]} is a time in only some rows; split the table")
        else:
            label = f"{label} {units[0]}"
    is_time = is_known or (words.TIME.search(key(label)) and not words.RATE.search(label))
    is_score = words.SCORE.search(key(label)) or words.RATE.search(label)
    name = (options.unit or layout.measure(layout.series[0].value)).strip()
    if options.maximise or (is_score and not is_time):
        return -np.ones_like(scales), f"negated {name or 'score'}", True
    if not is_time and (options.unit or words.COST.search(key(label))):
        return np.ones_like(scales), name or "cost", False
    if (negative := values < 0).any() and (values[negative] != -1).any():
        if not is_time:
            return np.ones_like(scales), name or "cost", False
        row = int(negative.any(axis=0).argmax())
        raise table.error(row, "a time is negative; add --unit cost if these are not times")
    return np.where(negative, np.nan, scales), "s" if is_known else UNKNOWN_UNIT, False


def _label(table: CsvTable, layout: Layout, column: str) -> str:
    """What a column's name says of its unit."""
    if measure := layout.measure(column):
        return measure + table.units[column]
    # `fast_ms` beside `slow` may be just a name; `fast (ms)`, or one ending for all, is not.
    if bracketed := re.search(r"[(\[]([^(\[]*)[)\]]$", column + table.units[column]):
        return bracketed[1]
    endings = [key(series.value).split("_")[-1] for series in layout.series]
    is_shared = len(set(endings)) == 1 or SECONDS.keys() >= set(endings)
    return key(column).split("_")[-1] if is_shared else ""


def _seconds(label: str) -> float | None:
    units = [SECONDS[word] for word in key(label).split("_") if word in SECONDS]
    return units[-1] if units and not words.RATE.search(label) else None
