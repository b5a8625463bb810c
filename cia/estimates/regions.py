"""Divides the instances into a few regions, each with one best algorithm: a decision tree.

Predicted costs suggest where to split. Each side is then predicted again from its own runs alone,
and the split is kept only if those predictions confirm it.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.predictions import Predictions, predict
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import WeightedSample
from yielory.cia.estimates.trend import Floats
from yielory.protocol.rules.cuts import (
    cut_gains,
    is_category,
    losses_from,
    round_threshold,
    shortlist,
)
from yielory.protocol.rules.tree import Cut, Split, Term, Tree, grow

_MAX_REGIONS = 5
_MAX_CANDIDATES = 8
_CUTS_TRIED = 2
_MIN_INSTANCES = 12
_MIN_SHARE = 0.02
_MIN_GAIN = 0.01  # as a fraction of the whole run's cost
_MIN_RUNS = 5
_CLEAR_LEAD = 0.25
# With a timeout, most of a range comes from runs cut short, which all algorithms share.
_NOISE_SHARE_WITH_TIMEOUT = 0.35
_STANDARD_ERRORS = 3.0
# A large gain needs less evidence. The rule is then marked as close.
_LARGE_GAIN = 0.08
_ERRORS_FOR_LARGE_GAIN = 1.2
# An algorithm with few runs where this many were expected was avoided by the selector.
_MIN_EXPECTED_RUNS = 15
_ROUNDING_LOSS = 0.03


@dataclass(frozen=True)
class Region:
    """A node of the tree. The columns of its predictions are the candidate algorithms."""

    runs: Indices
    tried: Indices  # how many of them are each candidate's
    instances: Indices
    weights: Floats
    predictions: Predictions

    def mean(self, table: Floats) -> Floats:
        means: Floats = self.weights @ table / self.weights.sum()
        return means

    @property
    def ranking(self) -> list[int]:
        """The candidates, the best first. Those that have hardly run here come last."""
        unproven = self.tried < min(_MIN_RUNS, self.tried.max())
        ranking: list[int] = np.lexsort(
            (self.mean(self.predictions.pessimistic), unproven)
        ).tolist()
        return ranking

    @property
    def choice(self) -> int:
        return self.ranking[0]


class TreeBuilder:
    def __init__(
        self, sample: WeightedSample, allowed: Collection[str], totals: Mapping[str, float]
    ) -> None:
        """Predictions are scaled to add up to `totals`, for the algorithms that have one."""
        self._sample = sample
        runs, instances = np.arange(len(sample.rows)), np.flatnonzero(sample.weights)
        weights = sample.weights[instances]
        active = np.flatnonzero([name in allowed for name in sample.algorithms])
        active = active if len(active) else np.arange(len(sample.algorithms))
        predictions = predict(sample, instances, runs, active)
        factors = [totals.get(sample.algorithms[a], np.nan) for a in active] / (
            weights @ predictions.costs
        )
        factors[~(np.isfinite(factors) & (factors > 0))] = 1.0
        columns = shortlist(predictions.costs * factors, weights, _MAX_CANDIDATES)
        self._factors = factors[columns]
        self.candidates: Indices = active[columns]
        predictions = Predictions(*(table[:, columns] * self._factors for table in predictions))
        self._whole = Region(runs, self._tried(runs), instances, weights, predictions)
        self._scale = float(weights @ np.abs(predictions.costs[:, 0]) / weights.sum()) or 1.0
        self._by_ratio = sample.task.penalty is None and bool((predictions.low > 0).all())

    def tree(self) -> Tree[Region]:
        return grow(self._whole, self._split, _MAX_REGIONS)

    def _tried(self, runs: Indices) -> Indices:
        algorithms = self._sample.rows["algorithm"][runs]
        return np.bincount(algorithms, minlength=len(self._sample.algorithms))[self.candidates]

    def _losses(self, region: Region, costs: Floats) -> Floats:
        """Each instance's part in the run's cost, as a fraction of the best fixed algorithm's."""
        shares = region.weights / self._whole.weights.sum()
        return losses_from(costs / self._scale, shares, self._by_ratio)

    def _split(self, region: Region) -> Split[Region] | None:
        losses = self._losses(region, region.predictions.pessimistic)
        shares = region.weights / self._whole.weights.sum()
        features = self._sample.features[region.instances].astype(float)
        ordered, gains = cut_gains(features.T, losses, shares, _MIN_INSTANCES, _MIN_SHARE)
        for column in np.argsort(-gains.max(axis=1))[:_CUTS_TRIED].tolist():
            if (most := gains[column].max()) < _MIN_GAIN / 2:
                break
            threshold = round_threshold(ordered[column], gains[column], (1 - _ROUNDING_LOSS) * most)
            name, values = self._sample.feature_names[column], self._sample.features[:, column]
            under = values.astype(float) < threshold
            low, high = self._part(region, under), self._part(region, ~under)
            gain = self._gain(region, low) + self._gain(region, high)
            if low.choice != high.choice and gain >= _MIN_GAIN:
                missing = bool(np.isnan(values[region.runs]).any())
                cut = Cut(Term((name,)), threshold, missing, is_category=is_category(name, values))
                return Split(gain, cut, low, high)
        return None

    def _part(self, whole: Region, inside: NDArray[np.bool_]) -> Region:
        runs, kept = whole.runs[inside[whole.runs]], inside[whole.instances]
        instances, tried = whole.instances[kept], self._tried(runs)
        own = predict(self._sample, instances, runs, self.candidates)
        # For an algorithm that never ran here, the whole region's predictions are kept.
        usable = ~np.isnan(own.costs).any(axis=0)
        predictions = (
            np.where(usable, new * self._factors, old[kept])
            for new, old in zip(own, whole.predictions, strict=True)
        )
        return Region(runs, tried, instances, whole.weights[kept], Predictions(*predictions))

    def _gain(self, whole: Region, side: Region) -> float:
        """The gain from giving this side its own choice, or 0 if it is not significant."""
        before, after = whole.choice, side.choice
        if before == after or side.tried[after] < _MIN_RUNS:
            return 0.0
        costs, low, high, noise = side.predictions
        losses, least, most, perturbed = (
            self._losses(side, table).sum(axis=0) for table in (costs, low, high, costs + noise)
        )
        due = whole.tried[before] * len(side.runs) / len(whole.runs)
        if side.tried[before] < _MIN_RUNS and due >= _MIN_EXPECTED_RUNS:
            # The selector avoided it here. Prefer the algorithm that was seen to work, unless the
            # avoided one is predicted to be clearly cheaper.
            optimistic = self._losses(side, (1 - _CLEAR_LEAD * np.sign(costs)) * costs).sum(axis=0)
            lower_bound = least[before] + 2 * (perturbed - losses)[before]
            return float(most[before] - losses[after]) if lower_bound > optimistic[after] else 0.0
        gain = float(losses[before] - losses[after])
        error = math.hypot(*(perturbed - losses)[[before, after]])
        if self._sample.task.timeout is not None:
            error *= _NOISE_SHARE_WITH_TIMEOUT
        needed = _ERRORS_FOR_LARGE_GAIN if gain >= _LARGE_GAIN else _STANDARD_ERRORS
        return gain if gain >= needed * error else 0.0
