"""The order in which a fixed set is taken.

Sets are mostly listed family by family, and a learner would meet the last family at the end. So a
sample of the whole goes first, in rounds that each cover every kind and size.
"""

import itertools
import random
from array import array
from collections.abc import Sequence

from yielory.islands.work.instances import FixedSet

_SAMPLE = 1024
_STRATA = 16


def first_places(instances: FixedSet, positions: Sequence[int]) -> list[int]:
    """The places in `positions` of those to take first, in their order."""
    if (key := instances.sort_key) is None:
        return []
    rng = random.Random(0)
    sample = sorted(rng.sample(range(len(positions)), min(_SAMPLE, len(positions))))
    sample.sort(key=lambda place: key(instances.item(positions[place])))
    bounds = [len(sample) * number // _STRATA for number in range(_STRATA + 1)]
    strata = [rng.sample(sample[a:b], b - a) for a, b in itertools.pairwise(bounds)]
    return [place for turn in itertools.zip_longest(*strata) for place in turn if place is not None]


def starting_with(places: Sequence[int], positions: Sequence[int]) -> Sequence[int]:
    """The rest follow as they are listed."""
    if not places:
        return positions
    ordered = array("q", (positions[place] for place in places))
    for after, before in itertools.pairwise([-1, *sorted(places), len(positions)]):
        ordered.extend(positions[after + 1 : before])
    return ordered
