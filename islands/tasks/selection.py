"""Drifting order-statistic queries, answered by the shared kernel service.

The repertoire is each of the kernel's actions used throughout, and the learned kernel that mixes
them. A query costs the processor time of the kernel alone: no round trip and no compiling.
"""

import functools
import logging
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory import kernels
from yielory.islands.execution.run import Run
from yielory.islands.tasks.task import Task
from yielory.kernels.service.client import ADDRESS_VARIABLE, KernelClient

log = logging.getLogger(__name__)

ALGORITHMS = ("deterministic", "heap", "quickselect", "bracket", "learned")
KINDS = MIDDLE, EXTREME, SHORT, FEW, FALLING = (
    "middle rank",
    "extreme rank",
    "short array",
    "few distinct values",
    "falling values",
)
PHASE_LENGTHS = (30, 90)
_SAMPLE = 64
_TIMEOUT_SECONDS = 30.0  # the service may still be starting


class SelectionQuery(NamedTuple):
    kind: str
    values: NDArray[np.float64]
    rank: int


class TimedValue(NamedTuple):
    value: float
    seconds: float


def make_query(kind: str, rng: np.random.Generator) -> SelectionQuery:
    size = int(rng.integers(300, 1_500) if kind == SHORT else rng.integers(40_000, 120_000))
    values = rng.random(size)
    if kind == FEW:
        values = np.floor(8 * values)
    elif kind == FALLING:
        values -= np.linspace(0, 1_000, size)
    ranks = (0, 8) if kind in (EXTREME, FALLING) else (size // 4, 3 * size // 4)
    return SelectionQuery(kind, values, int(rng.integers(*ranks)))


def queries(rng: np.random.Generator) -> Iterator[SelectionQuery]:
    """Endless, in phases of random length. Each phase differs in kind from the one before."""
    if _warm_service() is None:
        log.warning("no kernel service was named (--kernels), so the kernels run locally")
    kind = int(rng.integers(len(KINDS)))
    while True:
        for _ in range(rng.integers(*PHASE_LENGTHS, endpoint=True)):
            yield make_query(KINDS[kind], rng)
        kind = (kind + int(rng.integers(1, len(KINDS)))) % len(KINDS)


def features(query: SelectionQuery) -> dict[str, float]:
    size = len(query.values)
    sample = query.values[:: max(1, size // _SAMPLE)][:_SAMPLE]
    return {
        "size": size,
        "distance": min(query.rank + 1, size - query.rank),
        "descents": float(np.mean(sample[1:] < sample[:-1])),
        "distinct": len(np.unique(sample)) / len(sample),
    }


def _select(service: KernelClient | None, query: SelectionQuery, algorithm: str) -> TimedValue:
    if service:
        value, seconds = service.timed("select", query.values, k=query.rank, algorithm=algorithm)
        return TimedValue(float(value), seconds)
    began = time.thread_time()
    value = kernels.select(query.values, query.rank, algorithm=algorithm)
    return TimedValue(float(value), time.thread_time() - began)


@functools.cache
def _warm_service() -> KernelClient | None:
    """This process's client, or None to run locally. Either way, every algorithm is compiled."""
    service = KernelClient(timeout=_TIMEOUT_SECONDS) if os.environ.get(ADDRESS_VARIABLE) else None
    for algorithm in ALGORITHMS:
        _select(service, make_query(MIDDLE, np.random.default_rng(0)), algorithm)
    return service


def _answer(algorithm: str, query: SelectionQuery) -> TimedValue:
    return _select(_warm_service(), query, algorithm)


def _verify(run: Run) -> bool:
    query, found = run.args[0], run.value.value
    below = np.count_nonzero(query.values < found)
    return bool(below <= query.rank < np.count_nonzero(query.values <= found))


def build() -> Task:
    return Task(
        {name: functools.partial(_answer, name) for name in ALGORITHMS},
        queries,
        features=features,
        cost=lambda run: 1e6 * run.value.seconds,
        verify=_verify,
        name="selection",
        unit="µs",
        group=lambda query: query.kind,
    )
