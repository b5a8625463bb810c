"""Drifting order-statistic queries, answered by the shared kernel service.

The repertoire is each of the kernel's actions used throughout, and the learned kernel that mixes
them. A query costs the processor time of the kernel alone: not the trip to it, and no compiling.
"""

import functools
import logging
import os
import time
from collections.abc import Callable, Iterator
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
_PATIENCE_SECONDS = 30.0  # the service may still be starting


class Query(NamedTuple):
    kind: str
    values: NDArray[np.float64]
    rank: int


class Found(NamedTuple):
    value: float
    seconds: float


def make_query(kind: str, rng: np.random.Generator) -> Query:
    size = int(rng.integers(300, 1_500) if kind == SHORT else rng.integers(40_000, 120_000))
    values = rng.random(size)
    if kind == FEW:
        values = np.floor(8 * values)
    elif kind == FALLING:
        values -= np.linspace(0, 1_000, size)
    ranks = (0, 8) if kind in (EXTREME, FALLING) else (size // 4, 3 * size // 4)
    return Query(kind, values, int(rng.integers(*ranks)))


def queries(rng: np.random.Generator) -> Iterator[Query]:
    """Endless, in phases of random length. Each phase differs in kind from the one before."""
    if not os.environ.get(ADDRESS_VARIABLE):
        log.warning("no kernel service was named (--kernels), so the kernels run locally")
    _ready_kernel()
    kind = int(rng.integers(len(KINDS)))
    while True:
        for _ in range(rng.integers(*PHASE_LENGTHS, endpoint=True)):
            yield make_query(KINDS[kind], rng)
        kind = (kind + int(rng.integers(1, len(KINDS)))) % len(KINDS)


def features(query: Query) -> dict[str, float]:
    size = len(query.values)
    sample = query.values[:: max(1, size // _SAMPLE)][:_SAMPLE]
    return {
        "size": size,
        "distance": min(query.rank + 1, size - query.rank),
        "descents": float(np.mean(sample[1:] < sample[:-1])),
        "distinct": len(np.unique(sample)) / len(sample),
    }


def _here(query: Query, algorithm: str) -> Found:
    began = time.thread_time()
    value = kernels.select(query.values, query.rank, algorithm=algorithm)
    return Found(float(value), time.thread_time() - began)


def _there(service: KernelClient, query: Query, algorithm: str) -> Found:
    value, seconds = service.timed("select", query.values, k=query.rank, algorithm=algorithm)
    return Found(float(value), seconds)


@functools.cache
def _ready_kernel() -> Callable[[Query, str], Found]:
    """Where this process's queries go, with everything compiled there."""
    kernel: Callable[[Query, str], Found] = _here
    if os.environ.get(ADDRESS_VARIABLE):
        kernel = functools.partial(_there, KernelClient(timeout=_PATIENCE_SECONDS))
    rehearsal = make_query(MIDDLE, np.random.default_rng(0))
    for algorithm in ALGORITHMS:
        kernel(rehearsal, algorithm)
    return kernel


def _answer(algorithm: str, query: Query) -> Found:
    return _ready_kernel()(query, algorithm)


def _is_right(run: Run) -> bool:
    query, found = run.args[0], run.value.value
    below = np.count_nonzero(query.values < found)
    return bool(below <= query.rank < np.count_nonzero(query.values <= found))


def build() -> Task:
    return Task(
        {name: functools.partial(_answer, name) for name in ALGORITHMS},
        queries,
        features=features,
        cost=lambda run: 1e6 * run.value.seconds,
        verify=_is_right,
        name="selection",
        unit="µs",
        group=lambda query: query.kind,
    )
