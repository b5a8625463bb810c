"""Entry point for several brackets over one reading of a large array."""

from typing import Any

from yielory.kernels.native.machine import data_of, lesser, shift
from yielory.kernels.native.passes import DONE, SAW_NAN, sift
from yielory.kernels.native.sampling import draw_sample

_BLOCK = 2048  # elements: they stay in the first-level cache while each bracket goes over them


def sample_of(array: Any, sample: Any) -> None:
    draw_sample(data_of(array), array.size, data_of(sample), sample.size, 0)


def sift_many(array: Any, bounds: Any, modes: Any, rooms: Any, bands: Any, counts: Any) -> int:
    """Sift into each line of `bands`, adding to that line of `counts`, which start as zeros.

    A line of `counts` is as `sift` returns it: the status, then four counts.
    """
    for at in range(0, array.size, _BLOCK):
        block, size = shift(data_of(array), at), lesser(_BLOCK, array.size - at)
        for band in range(modes.size):
            if counts[band, 0] != DONE:
                continue
            kept = counts[band, 3]
            target = shift(data_of(bands), band * bands.shape[1] + kept)
            low, high = bounds[band, 0], bounds[band, 1]
            found = sift(block, size, low, high, target, rooms[band] - kept, modes[band])
            if found[0] == SAW_NAN:
                return SAW_NAN
            for column in range(5):
                counts[band, column] += found[column]
    return DONE
