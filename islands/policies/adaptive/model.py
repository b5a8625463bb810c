"""What a cost model is: it predicts the level (log cost) of each algorithm's successful run."""

from typing import NamedTuple, Protocol

import numpy as np

from yielory.islands.policies.adaptive.evidence import Floats, Rows

_PRACTICE = 20.0  # uses over which an algorithm may still be improving


class Prediction(NamedTuple):
    """Each has a row for each instance, and a column for each algorithm."""

    mean: Floats
    variance: Floats  # of the mean; a run adds the model's noise
    own_variance: Floats  # the part of it that does not move all algorithms alike


class CostModel(Protocol):
    """It is fitted when it is made. `scores` are standardised features, a row for each run."""

    noise: Floats  # for each algorithm, the variance of one run's level around its mean

    def update(self, rows: Rows, scores: Floats, levels: Floats) -> None:
        """Take in more runs, with the hyperparameters as they are."""

    def predict(self, scores: Floats, tick: float, novelty: Floats) -> Prediction:
        """For a run on this island now. `novelty` is each algorithm's `inexperience`."""


def inexperience(uses: Floats) -> Floats:
    return np.exp(uses / -_PRACTICE)
