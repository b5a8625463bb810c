"""A package that ships what it learned. Its users only read `learned.state`."""

import heapq
import os
from pathlib import Path

import yielory

STATE = Path(__file__).with_name("learned.state")


@yielory.choose(state=STATE, learn="SMALLEST_LEARN" in os.environ)
def smallest(values: list[float], k: int) -> list[float]:
    """The k smallest values, in order."""
    return sorted(values)[:k]


@smallest.register
def by_heap(values: list[float], k: int) -> list[float]:
    return heapq.nsmallest(k, values)


@smallest.register(when=lambda values, k: k == 1 and len(values) > 0)
def by_minimum(values: list[float], k: int) -> list[float]:
    return [min(values)]
