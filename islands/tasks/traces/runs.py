"""The values in a table's cells, their unit, and how each run ended."""

import re

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.traces import vocabulary as words
from yielory.islands.tasks.traces.layout import Layout
from yielory.islands.tasks.traces.options import TableOptions, option
from yielory.islands.tasks.traces.table import CsvTable, is_number
from yielory.islands.tasks.traces.trace import UNKNOWN_UNIT, Floats, factorize
from yielory.islands.tasks.traces.vocabulary import SECONDS, key, outcome_of
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

Outcomes = NDArray[np.uint8]


def read_runs(table: CsvTable, layout: Layout, options: TableOptions) -> tuple[Floats, Outcomes]:
    """Both have a row for each column of values."""
    values = np.array([table.numbers(name) for name in layout.values])
    outcomes = np.full(values.shape, OK, np.uint8)
    for name, numbers, ended in zip(layout.values, values, outcomes, strict=True):
        cells = table.columns[name]
        for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
            if (outcome := outcome_of(cells[row])) == OK:
                raise table.error(row, f"{cells[row]!r} is no value for a solved run; give it one")
            ended[row] = outcome or TIMED_OUT
        for column in layout.endings:
            if layout.owners[column] == layout.owners[name]:
                stated = _endings(table, column, layout.measures[column], options)
                # A timeout's answer is "unknown" too, and it is the timeout that gives the cutoff.
                ended[:] = np.where((ended == OK) | (stated == TIMED_OUT), stated, ended)
    return values, outcomes


def _endings(table: CsvTable, column: str, measure: str, options: TableOptions) -> Outcomes:
    cells, places = factorize(table.columns[column])
    outcomes = [_meaning(cell, measure, len(table.headings[column]) > 1) for cell in cells]
    solved = None
    if words.EXIT_CODE.fullmatch(measure):
        solved = "[123]0" if {"10", "20"} & set(cells) else "0?"  # with 0, a SAT solver gives up
    if options.status or words.STATUS.fullmatch(measure):
        solved = options.solved or solved
    if solved:
        outcomes = [
            OK if re.fullmatch(solved, cell) else outcome or FAILED
            for cell, outcome in zip(cells, outcomes, strict=True)
        ]
    if None in outcomes:
        place = outcomes.index(None)
        good = [cell for cell, one in zip(cells, outcomes, strict=True) if one == OK and cell]
        example = option("solved", "|".join(map(re.escape, good[:5] or cells[:1])))
        raise table.error(
            int(np.argmax(places == place)),
            f"the {column} {cells[place]!r} could mean solved or not; add {example}, with every "
            "one that means solved",
        )
    ended: Outcomes = np.array(outcomes, np.uint8)[places]
    # BenchExec puts the expected verdict in a column with no measure.
    for name in (name for name, parts in table.headings.items() if parts[1:] and not parts[-1]):
        pairs = zip(table.columns[name], table.columns[column], strict=True)
        ended[
            [{cell.partition("(")[0] for cell in pair} == {"true", "false"} for pair in pairs]
        ] = FAILED
    return ended


def _meaning(cell: str, measure: str, is_benchexec: bool) -> int | None:
    truth = words.TRUTH.get(key(cell))
    if words.FAILURE_FLAG.fullmatch(measure) and (truth is not None or is_number(cell)):
        return OK if not truth else TIMED_OUT if "time" in measure else FAILED
    if words.ANSWER.fullmatch(measure) or not key(cell):
        return outcome_of(cell) or OK
    # A status of 0 may be an exit status, and BenchExec's `false` is a verdict.
    if truth is None or ("status" in measure and is_number(cell)):
        return outcome_of(cell)
    return OK if truth or (is_benchexec and measure == "status") else FAILED


def read_units(
    table: CsvTable, layout: Layout, options: TableOptions, values: Floats
) -> tuple[Floats, str]:
    """The values as costs, and their unit. Scores are negated, and a time of -1 is none."""
    labels = [options.unit or f"{name} {table.units[name]}".strip() for name in layout.values]
    for column in [*layout.matches("unit"), *layout.matches("time_unit")] * (not options.unit):
        first, *others = dict.fromkeys(filter(None, table.columns[column])) or [""]
        if others:
            raise table.error(
                table.columns[column].index(others[0]),
                f"the {column} is no longer {first!r}; give all rows the same",
            )
        labels = [f"{label} ({first})" for label in labels]
    keys = [key(re.sub(r"/\s*s(ec)?\b", " throughput", label)) for label in labels]
    seconds = [[SECONDS[word] for word in k.split("_") if word in SECONDS][-1:] for k in keys]
    # `fast_ms` beside `slow` may be just a name. What is in brackets or in every name is not.
    seconds = [
        s * (all(seconds) or label[-1] in ")]") for s, label in zip(seconds, labels, strict=True)
    ]
    is_time, is_cost, is_score = (all(map(kind.search, keys)) for kind in words.VALUES[:3])
    name = options.unit or (
        layout.values[0] if layout.algorithm else layout.measures[layout.values[0]]
    )
    if options.maximise or (is_score and not is_time):
        return -values, f"negated {name or 'score'}"
    is_negative = (values < 0) & (values != -1)
    if not is_time and (options.unit or is_cost or is_negative.any()):
        return values, name or "cost"
    if is_negative.any():
        row = int(is_negative.any(axis=0).argmax())
        raise table.error(row, "a time is negative; add --unit cost if these are not times")
    times = np.where(values < 0, np.nan, values) * [factor or [1.0] for factor in seconds]
    return times, "s" if any(seconds) or layout.parameters else UNKNOWN_UNIT
