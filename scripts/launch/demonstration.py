"""What the demonstration would have cost with each fixed algorithm, measured once it has run."""

import itertools
import time

import numpy as np

from yielory.islands.tasks.convolution import METHODS, signals_and_filters
from yielory.protocol.summary import Summary
from yielory.scripts.launch.island import stream_rng
from yielory.scripts.views.summary import FixedCosts

_SECONDS = 1.2
_TURN = 10  # instances
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def measure_fixed_costs(summary: Summary, seed: int) -> FixedCosts:
    """Makes the islands' instances again from the seed, and times every algorithm on a sample."""
    instances = [
        instance
        for name, island in summary.islands.items()
        for instance in itertools.islice(
            signals_and_filters(stream_rng(seed, name, 0)), island.episodes
        )
    ]
    # Steps of the golden ratio through the sorted instances make a stratified sample, wherever
    # the clock cuts it off.
    instances.sort(key=lambda instance: (len(instance[1]), len(instance[0])))
    places = (int(step * _GOLDEN_RATIO % 1 * len(instances)) for step in itertools.count(1))
    for method in METHODS.values():
        method(instances[-1])  # a first call imports and allocates
    seconds, sampled = dict.fromkeys(METHODS, 0.0), 0
    deadline = time.monotonic() + _SECONDS
    while not sampled or (time.monotonic() < deadline and sampled + _TURN <= len(instances)):
        turn = [instances[place] for place in itertools.islice(places, _TURN)]
        # In rotating order, so that none always finds the caches cold.
        for name in np.roll(list(METHODS), sampled // _TURN).tolist():
            started = time.perf_counter()
            for instance in turn:
                METHODS[name](instance)
            seconds[name] += time.perf_counter() - started
        sampled += _TURN
    scale = len(instances) / sampled
    return FixedCosts(sampled, {name: total * scale for name, total in seconds.items()})
