"""What a cost model is: it predicts the level (log cost) of each algorithm's successful run."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Prediction(NamedTuple):
    """For one instance, by algorithm."""

    mean: list[float]
    variance: list[float]  # of the mean; a run adds the model's noise
    own_variance: list[float]  # the part of it that does not move all algorithms alike


class CostModel(Protocol):
    """It is fitted when it is made."""

    noise: list[float]  # for each algorithm, the variance of one run's level around its mean

    def predict(self, features: Sequence[float], tick: float) -> Prediction:
        """For a run on this island, now."""
