"""What an experiment found: tables with confidence intervals, verdicts and figures."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Student's t at 97.5%, by degrees of freedom. Between these it is nearly linear in the inverse.
_T = {math.inf: 1.960, 30: 2.042, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1: 12.706}


@dataclass(frozen=True)
class SampleMean:
    """A mean over seeds, and half the width of its 95% confidence interval."""

    mean: float
    margin: float

    @classmethod
    def of(cls, samples: ArrayLike) -> "SampleMean":
        """From two or more independent samples."""
        values = np.asarray(samples, float)
        t = np.interp(1 / (len(values) - 1), [1 / freedom for freedom in _T], list(_T.values()))
        return cls(float(values.mean()), float(t * values.std(ddof=1) / math.sqrt(len(values))))

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    def __str__(self) -> str:
        decimals = _decimals(max(abs(self.mean), self.margin))
        return f"{self.mean:,.{decimals}f} ± {self.margin:,.{decimals}f}"


def _decimals(size: float) -> int:
    return 0 if size >= 100 or size == 0 else 1 if size >= 10 else 2


Cell = SampleMean | float | str | None


@dataclass(frozen=True)
class ResultTable:
    title: str
    subject: str  # the heading of the first column
    rows: Mapping[str, Mapping[str, Cell]]  # row name -> column name -> cell

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        laid_out = [_column(self.subject, list(self.rows))]
        laid_out += [_column(c, [row.get(c) for row in self.rows.values()]) for c in columns]
        lines = (f"| {' | '.join(line)} |" for line in zip(*laid_out, strict=True))
        return "\n".join([self.title, "", *lines])

    def plain(self) -> dict[str, dict[str, Any]]:
        return {
            name: {column: _plain(cell) for column, cell in row.items()}
            for name, row in self.rows.items()
        }


def _column(heading: str, cells: Sequence[Cell]) -> list[str]:
    """The heading, the rule and the cells, at one width. Words go left and numbers right."""
    texts = [heading, *map(_text, cells)]
    width = max(3, *map(len, texts))
    is_words = all(isinstance(cell, str) for cell in cells)
    padded = [text.ljust(width) if is_words else text.rjust(width) for text in texts]
    return [padded[0], "-" * (width - 1) + ("-" if is_words else ":"), *padded[1:]]


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.{_decimals(abs(cell))}f}"
    return f"{cell:,}" if isinstance(cell, int) else "-" if cell is None else str(cell)


def _plain(cell: Cell) -> Any:
    if isinstance(cell, SampleMean):
        return {"mean": cell.mean, "low": cell.low, "high": cell.high}
    return cell


@dataclass(frozen=True)
class Claim:
    """That some quantity is positive, with the evidence. The verdict follows from the interval."""

    statement: str
    quantity: str
    evidence: SampleMean

    @classmethod
    def exceeds(cls, statement: str, quantity: str, more: ArrayLike, less: ArrayLike) -> "Claim":
        """`more` and `less` are paired: one value per seed, on the same inputs."""
        return cls(statement, quantity, SampleMean.of(np.subtract(more, less)))

    @property
    def verdict(self) -> str:
        if self.evidence.low > 0:
            return "holds"
        return "contradicted" if self.evidence.high < 0 else "no clear difference"


@dataclass(frozen=True)
class Results:
    tables: Mapping[str, ResultTable]  # by the key that they have in JSON
    claims: Sequence[Claim]
    # File name without its suffix -> a function that draws on an empty figure, and sets its size.
    figures: Mapping[str, Callable[["Figure"], None]]

    def all_tables(self) -> dict[str, ResultTable]:
        rows: dict[str, dict[str, Cell]] = {
            c.statement: {"measure": c.quantity, "difference": c.evidence, "verdict": c.verdict}
            for c in self.claims
        }
        return {**self.tables, "claims": ResultTable("Claims, tested seed by seed", "claim", rows)}
