"""What a policy that models costs can show of its model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Record(NamedTuple):
    """One algorithm's."""

    runs: int  # ever, on this island
    # Among the runs that the policy remembers, which may be other islands':
    remembered: int
    failures: int
    timeouts: int
    highest_cost: float


class Beliefs(NamedTuple):
    """Valid until the policy is next used."""

    episodes: int
    records: dict[str, Record]  # of all that it may choose
    instances: Floats  # the features of the runs that it remembers
    algorithms: list[str]  # those that it can price
    # Instances -> each algorithm's expected cost on each, less `origin`, which leaves it positive.
    price: Callable[[Floats], Floats]
    origin: float
