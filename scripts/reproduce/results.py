"""What an experiment found: tables with confidence intervals, verdicts and figures."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Student's t at 97.5%, by degrees of freedom. Between these it is nearly linear in the inverse.
_T = {math.inf: 1.960, 30: 2.042, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1: 12.706}


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and half the width of its 95% confidence interval."""

    mean: float
    margin: float

    @classmethod
    def of(cls, samples: ArrayLike) -> "Estimate":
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


Cell = Estimate | float | str | None


@dataclass(frozen=True)
class Table:
    title: str
    subject: str  # the heading of the first column
    rows: Mapping[str, Mapping[str, Cell]]  # row name -> column name -> cell

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        lines = [[self.subject, *columns]]
        lines += [[name, *(_text(row.get(c)) for c in columns)] for name, row in self.rows.items()]
        first, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
        lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
        body = (
            " | ".join([name.ljust(first), *map(str.rjust, cells, widths)])
            for name, *cells in lines
        )
        return "\n".join([self.title, "", *(f"| {line} |" for line in body)])

    def plain(self) -> dict[str, dict[str, Any]]:
        return {
            name: {column: _plain(cell) for column, cell in row.items()}
            for name, row in self.rows.items()
        }


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.{_decimals(abs(cell))}f}"
    return f"{cell:,}" if isinstance(cell, int) else "-" if cell is None else str(cell)


def _plain(cell: Cell) -> Any:
    if isinstance(cell, Estimate):
        return {"mean": cell.mean, "low": cell.low, "high": cell.high}
    return cell


@dataclass(frozen=True)
class Claim:
    """That some quantity is positive, with the evidence. The verdict follows from the interval."""

    statement: str
    quantity: str
    evidence: Estimate

    @classmethod
    def exceeds(cls, statement: str, quantity: str, more: ArrayLike, less: ArrayLike) -> "Claim":
        """`more` and `less` are paired: one value per seed, on the same inputs."""
        return cls(statement, quantity, Estimate.of(np.subtract(more, less)))

    @property
    def verdict(self) -> str:
        if self.evidence.low > 0:
            return "holds"
        return "contradicted" if self.evidence.high < 0 else "no clear difference"


@dataclass(frozen=True)
class Results:
    tables: Mapping[str, Table]  # by the key that they have in JSON
    claims: Sequence[Claim] = ()
    # File name without its suffix -> a function that draws on an empty figure, and sets its size.
    figures: Mapping[str, Callable[["Figure"], None]] = field(default_factory=dict)

    def all_tables(self) -> dict[str, Table]:
        if not self.claims:
            return dict(self.tables)
        rows: dict[str, dict[str, Cell]] = {
            claim.statement: {
                "measure": claim.quantity,
                "difference": claim.evidence,
                "verdict": claim.verdict,
            }
            for claim in self.claims
        }
        return {**self.tables, "claims": Table("Claims, tested seed by seed", "claim", rows)}
