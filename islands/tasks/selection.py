"""Drifting order-statistic queries. The repertoire runs in the shared kernel service."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from yielory.islands.task import Task
from yielory.kernels.client import KernelClient
from yielory.protocol.errors import RefusedError
from yielory.protocol.kernel_messages import Handle

ALGORITHMS = ("heap", "deterministic", "quickselect", "bracket")
# For each kind of query: the array's size and order, and the span of the rank as a share of it.
KINDS = {
    "few smallest": (200_000, "shuffled", 0.0, 0.00005),
    "median": (400_000, "shuffled", 0.45, 0.55),
    "smallest of descending": (200_000, "descending", 0.0, 0.001),
    "median of a small array": (20_000, "shuffled", 0.45, 0.55),
    "tail of few values": (400_000, "repeated", 0.9, 0.99),
}
_SHORTEST_SPELL, _LONGEST_SPELL = 40, 120


@dataclass(frozen=True)
class Column:
    """An array by its recipe, so that any process can upload it."""

    size: int
    order: str
    seed: int

    def values(self) -> NDArray[np.float64]:
        values = np.random.default_rng(self.seed).normal(size=self.size)
        if self.order == "descending":
            return -np.sort(values)
        return values.round() if self.order == "repeated" else values


@dataclass(frozen=True)
class Query:
    kind: str
    column: Column
    rank: int


@functools.cache
def _service() -> KernelClient:
    # The service may still be starting, on a machine that is starting everything else too.
    return KernelClient(timeout=20)


@functools.cache
def _uploaded(column: Column) -> Handle:
    handle = _service().put(column.values())
    _service().select(handle, 0, algorithm="bracket")  # so that no timed run waits for a compile
    return handle


def answer(algorithm: str, query: Query) -> float:
    try:
        handle = _uploaded(query.column)
        return float(_service().select(handle, query.rank, algorithm=algorithm))
    except RefusedError:
        _uploaded.cache_clear()  # a service that has restarted holds nothing
        return float(_service().select(_uploaded(query.column), query.rank, algorithm=algorithm))


def queries(rng: np.random.Generator) -> Iterator[Query]:
    """Spells of one kind after another, without end."""
    seed = int(rng.integers(1 << 32))
    while True:
        for kind in rng.permutation(list(KINDS)).tolist():
            size, order, least, most = KINDS[kind]
            column = Column(size, order, seed)
            for _ in range(rng.integers(_SHORTEST_SPELL, _LONGEST_SPELL)):
                _uploaded(column)  # here, where it is not charged to an algorithm
                yield Query(kind, column, int(size * rng.uniform(least, most)))


def features(query: Query) -> dict[str, float]:
    size = query.column.size
    return {
        "size": size,
        "distance": min(query.rank, size - 1 - query.rank),
        "descending": query.column.order == "descending",
    }


def kind_of(query: Query) -> str:
    return query.kind


def build() -> Task:
    return Task(
        algorithms={name: functools.partial(answer, name) for name in ALGORITHMS},
        instances=queries,
        features=features,
        group=kind_of,
        name="selection",
    )
