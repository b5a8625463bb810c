"""Runs one experiment, and writes its tables and figures to a folder."""

import json
import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import click

from yielory.scripts.reproduce.results import Results

logger = logging.getLogger(__name__)

Step = TypeVar("Step")

LEGEND = "± gives the 95% confidence interval of a mean over seeds."


@dataclass(frozen=True)
class ExperimentSize:
    """How much of an experiment to run."""

    quick: bool = False
    first_seed: int = 0
    seed_count: int | None = None

    def seeds(self, full: int, quick: int) -> range:
        """The experiment's own number of seeds, unless the user asked for another."""
        count = self.seed_count or (quick if self.quick else full)
        return range(self.first_seed, self.first_seed + count)

    def progress(self, steps: Sequence[Step], label: str) -> Iterator[Step]:
        with click.progressbar(steps, label=label, file=sys.stderr) as bar:
            yield from bar


def reproduce(name: str, size: ExperimentSize, folder: Path) -> tuple[str, dict[str, Any]]:
    """The tables as Markdown and as plain values. Both are also written to the folder."""
    experiment = import_module(f"yielory.scripts.reproduce.{name}")
    folder.mkdir(parents=True, exist_ok=True)
    can_draw = find_spec("matplotlib") is not None
    if not can_draw:
        logger.warning("tables only: figures need matplotlib; pip install 'yielory[plots]'")
    results: Results = experiment.run(size)
    tables = results.all_tables()
    text = "\n\n".join([*(table.markdown() for table in tables.values()), LEGEND])
    (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")
    record = {
        "version": 1,
        "experiment": name,
        "quick": size.quick,
        "tables": {key: table.plain() for key, table in tables.items()},
        "figures": [str(path) for path in _draw(results, folder)] if can_draw else [],
    }
    (folder / f"{name}.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return text, record


def _draw(results: Results, folder: Path) -> Iterator[Path]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"font.size": 9, "axes.titlesize": 9, "legend.frameon": False}):
        for stem, draw in results.figures.items():
            figure = Figure(layout="constrained")
            draw(figure)
            figure.savefig(path := folder / f"{stem}.png", dpi=110)
            yield path
