"""The demonstration's task."""

from itertools import islice

import numpy as np
import pytest

from yielory.islands.tasks.convolution import METHODS, signals_and_filters


@pytest.mark.parametrize("name", METHODS)
def test_every_method_convolves(name):
    rng = np.random.default_rng(0)
    edges = [(1, 1), (3, 700), (255, 2), (256, 1), (510, 2), (1000, 65)]
    instances = [(rng.random(length), rng.random(taps)) for length, taps in edges]
    for instance in [*instances, *islice(signals_and_filters(rng), 15)]:
        np.testing.assert_allclose(METHODS[name](instance), np.convolve(*instance), atol=1e-9)
