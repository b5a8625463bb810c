"""Scenarios of ASlib, the algorithm selection library (Bischl et al. 2016), as traces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import arff
import numpy as np
import yaml
from numpy.typing import NDArray

from yielory.islands.tasks.files import read_text
from yielory.islands.tasks.task import Task
from yielory.islands.tasks.traces.trace import (
    UNKNOWN_UNIT,
    Floats,
    Trace,
    factorize,
    mean_by_row,
    one_hot,
    tabulate,
)
from yielory.islands.tasks.traces.vocabulary import SECONDS
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

KEYS = ("instance_id", "repetition")
OUTCOMES = {"ok": OK, "timeout": TIMED_OUT}  # memout, crash and the rest are failures


def load_aslib(path: Path, timeout: float | None = None, unit: str | None = None) -> Task:
    trace = read_aslib(path)
    if unit is not None:
        if not trace.is_timed or (scale := SECONDS.get(unit.casefold())) is None:
            raise InputError("for an ASlib scenario, --unit is that of its times, such as s or ms")
        trace = replace(
            trace,
            unit="s",
            values=trace.values * scale,
            cutoff=trace.cutoff and trace.cutoff * scale,
            feature_seconds=None
            if trace.feature_seconds is None
            else trace.feature_seconds * scale,
        )
    # Scenarios list their instances by family, an order that no real workload has.
    return trace.with_timeout(timeout).task(shuffled=True)


def read_aslib(path: Path | str, every_step: bool = False) -> Trace:
    """The features are those of the scenario's default steps, unless `every_step` is set."""
    files = {file.name.lower(): file for file in Path(path).iterdir()}
    for required in ("description.txt", "algorithm_runs.arff"):
        if required not in files:
            raise InputError(
                f"the folder {path} is not an ASlib scenario: it has no {required}. "
                "To run programs on the files of a folder, use `yielory run`"
            )
    description = ScenarioDescription(files["description.txt"])
    runs = ArffFile.read(files["algorithm_runs.arff"])
    instances, rows = factorize(runs.texts("instance_id"))
    algorithms, columns = factorize(runs.texts("algorithm"))
    values = runs.numbers(runs.find_measure(description.measure))
    outcomes = np.full(len(values), OK)
    # Quality is recorded however the run ended: an anytime solver's timeout still has an answer.
    if description.is_timed:
        if (values < 0).any():
            raise InputError(f"{runs.path} has a negative running time, {np.nanmin(values):g}")
        if "runstatus" in runs.names:
            statuses, places = factorize(runs.texts("runstatus"))
            outcomes = np.array([OUTCOMES.get(word.lower(), FAILED) for word in statuses])[places]
    maximised = description.maximise
    table, results = tabulate(rows, columns, -values if maximised else values, outcomes)

    steps = None if every_step else description.default_steps()
    features: dict[str, Floats] = {}
    means, seconds, presolved = np.empty((len(instances), 0)), None, None
    if file := files.get("feature_values.arff"):
        relation = ArffFile.read(file)
        for name in relation.names_in(description.provided_by(steps)):
            features |= relation.feature(name)
        means = mean_by_row(relation.rows(instances), list(features.values()), len(instances))
    if file := files.get("feature_costs.arff"):
        relation = ArffFile.read(file)
        costs = [relation.numbers(step) for step in relation.names_in(steps)]
        seconds = np.nansum(mean_by_row(relation.rows(instances), costs, len(instances)), axis=1)
    if file := files.get("feature_runstatus.arff"):
        relation = ArffFile.read(file)
        solved = [
            np.array([str(word).lower() == "presolved" for word in relation.column(step)], float)
            for step in relation.names_in(steps)
        ]
        presolved = (mean_by_row(relation.rows(instances), solved, len(instances)) == 1).any(axis=1)
    measure = f"negated {description.measure}" if maximised else description.measure
    return Trace(
        instances,
        algorithms,
        table,
        results,
        list(features),
        means,
        cutoff=description.cutoff(),
        # Most scenarios are in seconds, but GRAPHS-2015 is not, and only its readme says so.
        unit=UNKNOWN_UNIT if description.is_timed else measure,
        maximised=maximised,
        feature_seconds=seconds,
        presolved=presolved,
    )


class ScenarioDescription:
    """description.txt. Of several performance measures, the first is the one that counts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            # The base loader keeps every value as text: a feature may be called `no` or `1e3`.
            loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
            fields = yaml.load(read_text(path), loader)
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
        if not isinstance(fields, dict):
            raise InputError(f"{path} must hold lines such as `performance_measures: runtime`")
        self._fields = _lower_keys(fields)
        self.measure = self._first("performance_measures", "runtime")
        self.maximise = self._one_of("maximize", ("false", "true", "no", "yes")) in ("true", "yes")
        kind = self._one_of("performance_type", ("runtime", "solution_quality"))
        self.is_timed = kind == "runtime" and not self.maximise
        steps = self._fields.get("feature_steps")
        self._steps = {name: _lower_keys(step) for name, step in _lower_keys(steps).items()}

    def cutoff(self) -> float | None:
        text = self._first("algorithm_cutoff_time", "?")
        if not self.is_timed or text == "?":
            return None
        try:
            seconds = float(text)
        except ValueError:
            raise InputError(
                f"{self._path}: algorithm_cutoff_time must be a number of seconds, not {text!r}"
            ) from None
        return seconds if 0 < seconds < np.inf else None

    def default_steps(self) -> set[str] | None:
        """With the steps that they require. None if the scenario names none."""
        steps: set[str] = set()
        pending = _as_list(self._fields.get("default_steps"))
        while pending:
            if (step := pending.pop().lower()) not in steps:
                steps.add(step)
                pending += _as_list(self._steps.get(step, {}).get("requires"))
        return steps or None

    def provided_by(self, steps: set[str] | None) -> set[str] | None:
        provided = (_as_list(self._steps.get(step, {}).get("provides")) for step in steps or ())
        return {name.lower() for names in provided for name in names} or None

    def _first(self, key: str, default: str) -> str:
        return (_as_list(self._fields.get(key)) or [default])[0]

    def _one_of(self, key: str, words: Sequence[str]) -> str:
        if (word := self._first(key, words[0]).lower()) not in words:
            raise InputError(f"{self._path}: {key} must be {words[0]} or {words[1]}, not {word!r}")
        return word


def _lower_keys(mapping: object) -> dict[str, Any]:
    return {key.lower(): item for key, item in mapping.items()} if isinstance(mapping, dict) else {}


def _as_list(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item.strip() for item in items if isinstance(item, str) and item not in ("", "null")]


@dataclass(frozen=True)
class ArffFile:
    """One ARFF file. Its columns are looked up in lower case."""

    path: Path
    names: dict[str, str]
    columns: dict[str, Sequence[Any]]

    @classmethod
    def read(cls, path: Path) -> "ArffFile":
        try:
            # A list of lines keeps their numbers; the parser knows no tab after a keyword.
            parsed = arff.load(read_text(path).replace("\t", " ").split("\n"))
        except arff.ArffException as error:
            try:
                cause = str(error)
            except (TypeError, ValueError):  # it formats the bad line as a template
                cause = f"bad data in line {error.line}"
            raise InputError(f"{path} is not valid ARFF: {cause}") from error
        except InputError:
            raise
        except (ValueError, IndexError, OverflowError) as error:
            raise InputError(f"{path} is not valid ARFF: {error}") from error
        if not parsed["data"]:
            raise InputError(f"{path} has no rows after @DATA")
        names = [name for name, _ in parsed["attributes"]]
        lowered = [name.lower() for name in names]
        if len(set(lowered)) < len(names):  # told apart by letter case alone, so keep it
            lowered = [
                low if lowered.index(low) == place else f"{low}\n{place}"
                for place, low in enumerate(lowered)
            ]
        columns = zip(*parsed["data"], strict=True)
        return cls(
            path, dict(zip(lowered, names, strict=True)), dict(zip(lowered, columns, strict=True))
        )

    def column(self, name: str) -> Sequence[Any]:
        if name not in self.columns:
            known = ", ".join(list(self.names.values())[:10])
            raise InputError(f"{self.path} has no attribute {name!r}; it has {known}")
        return self.columns[name]

    def names_in(self, wanted: set[str] | None) -> list[str]:
        return [
            key
            for key, name in self.names.items()
            if key not in KEYS and (wanted is None or name.lower() in wanted)
        ]

    def find_measure(self, measure: str) -> str:
        others = [name for name in self.names_in(None) if name not in ("algorithm", "runstatus")]
        return others[0] if len(others) == 1 else measure.lower()

    def texts(self, name: str) -> list[str]:
        cells = self.column(name)
        if None in cells:
            raise InputError(f"{self.path}: row {cells.index(None) + 1} of the data has no {name}")
        return [cell.strip() if isinstance(cell, str) else f"{cell:.17g}" for cell in cells]

    def numbers(self, name: str) -> Floats:
        cells = self.column(name)
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError as error:
            raise InputError(f"{self.path}: {name} must hold numbers: {error}") from error

    def feature(self, name: str) -> dict[str, Floats]:
        try:
            return {self.names[name]: self.numbers(name)}
        except InputError:
            return one_hot(self.names[name], self.columns[name])

    def rows(self, instances: Sequence[str]) -> NDArray[np.intp]:
        """Each line's instance, or -1 for one on which nothing was run."""
        places = {name: place for place, name in enumerate(instances)}
        rows = np.array([places.get(name, -1) for name in self.texts("instance_id")], np.intp)
        if (rows < 0).all():
            raise InputError(f"{self.path} names none of the instances of algorithm_runs.arff")
        return rows
