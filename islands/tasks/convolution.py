"""The demonstration: filtering signals by three methods of convolution, timed by the clock.

The direct sum takes time in proportion to the filter's length, and the two transforms hardly
depend on it. The task has no features function: the arrays' lengths are all there is to go on.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.task import Task

Samples = NDArray[np.float64]
Filtering = tuple[Samples, Samples]  # a signal, and a filter's taps

SIGNAL_LENGTHS = (60_000, 120_000)
SHORT_FILTERS = (8, 11)  # as for differences and smoothing
LONG_FILTERS = (500, 2000)  # as for a sharp cut-off or an echo
LONG_SHARE = 0.1
_SMALLEST_BLOCK = 256
_LARGE_BLOCK_BYTES = 24 << 20


def direct(instance: Filtering) -> Samples:
    return np.convolve(*instance)


def fft(instance: Filtering) -> Samples:
    signal, taps = instance
    length = len(signal) + len(taps) - 1
    size = _fast_length(length)
    return np.fft.irfft(np.fft.rfft(signal, size) * np.fft.rfft(taps, size), size)[:length]


def overlap_add(instance: Filtering) -> Samples:
    """Transforms blocks of a few times the filter's length, and adds up where they overlap."""
    signal, taps = instance
    overlap = len(taps) - 1
    size = max(_SMALLEST_BLOCK, 1 << (4 * overlap).bit_length())
    step = size - overlap
    blocks = np.zeros(((len(signal) + overlap) // step + 1, step))
    blocks.reshape(-1)[: len(signal)] = signal
    filtered = np.fft.irfft(np.fft.rfft(blocks, size) * np.fft.rfft(taps, size), size)
    filtered[1:, :overlap] += filtered[:-1, step:]
    return filtered[:, :step].reshape(-1)[: len(signal) + overlap]


def _fast_length(length: int) -> int:
    """At least `length`, with only small prime factors."""
    return min(odd << ((length - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))


METHODS = {"direct": direct, "fft": fft, "overlap-add": overlap_add}


def signals_and_filters(rng: np.random.Generator) -> Iterator[Filtering]:
    """Endless. All are views of one array, so making them takes no time to speak of."""
    # Until a process has freed a large block, glibc gives temporary arrays back to the system, and
    # page faults double a transform's time. So that times compare across processes, all free one.
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    noise = rng.standard_normal(2 * SIGNAL_LENGTHS[1])

    def view(shortest: int, longest: int) -> Samples:
        start = rng.integers(len(noise) - longest)
        return noise[start : start + rng.integers(shortest, longest, endpoint=True)]

    while True:
        lengths = LONG_FILTERS if rng.random() < LONG_SHARE else SHORT_FILTERS
        yield view(*SIGNAL_LENGTHS), view(*lengths)


def kind(instance: Filtering) -> str:
    return "short filter" if len(instance[1]) <= SHORT_FILTERS[1] else "long filter"


def build() -> Task:
    return Task(METHODS, signals_and_filters, name="convolution", group=kind)
