"""Divides the instances into a few regions, each with one best algorithm: a decision tree.

Predicted costs suggest where to split. Each side is then predicted again from its own runs alone,
and the split is kept only if those predictions confirm it.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.predictions import Predictions, predict
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import WeightedSample
from yielory.cia.estimates.trend import Floats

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


class Condition(msgspec.Struct, frozen=True):
    feature: str
    at_least: float | None = None
    below: float | None = None
    or_missing: bool = False


@dataclass(frozen=True)
class Region:
    """A node of the tree. The columns of its predictions are the candidate algorithms."""

    when: tuple[Condition, ...]
    runs: Indices
    tried: Indices  # how many of them are each candidate's
    instances: Indices
    weights: Floats
    predictions: Predictions

    def mean(self, table: Floats) -> Floats:
        means: Floats = self.weights @ table / self.weights.sum()
        return means

    @property
    def choice(self) -> int:
        proven = self.tried >= min(_MIN_RUNS, self.tried.max())
        return int(np.where(proven, self.mean(self.predictions.pessimistic), np.inf).argmin())


@dataclass(frozen=True)
class _Split:
    gain: float
    sides: tuple[Region, Region]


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
        columns = _shortlist(predictions.costs * factors, weights)
        self._factors = factors[columns]
        self.candidates: Indices = active[columns]
        predictions = Predictions(*(table[:, columns] * self._factors for table in predictions))
        self._whole = Region((), runs, self._tried(runs), instances, weights, predictions)
        self._scale = float(weights @ np.abs(predictions.costs[:, 0]) / weights.sum()) or 1.0
        self._by_ratio = sample.task.penalty is None and bool((predictions.low > 0).all())

    def regions(self) -> list[Region]:
        regions, splits = [self._whole], [self._split(self._whole)]
        while any(splits):
            split = max(filter(None, splits), key=lambda split: split.gain)
            place = next(index for index, found in enumerate(splits) if found is split)
            regions[place : place + 1] = split.sides
            if len(regions) == _MAX_REGIONS:
                break
            splits[place : place + 1] = map(self._split, split.sides)
        return regions

    def _tried(self, runs: Indices) -> Indices:
        algorithms = self._sample.rows["algorithm"][runs]
        return np.bincount(algorithms, minlength=len(self._sample.algorithms))[self.candidates]

    def _losses(self, region: Region, costs: Floats) -> Floats:
        """Each instance's part in the run's cost, as a fraction of the best fixed algorithm's."""
        losses = costs / self._scale
        if self._by_ratio:
            # Otherwise the large instances would decide alone, and small ones get wrong advice.
            losses = (losses + np.log(np.maximum(losses, 1e-300))) / 2
        shares = region.weights / self._whole.weights.sum()
        weighted: Floats = np.clip(losses, -1e6, 1e6) * shares[:, None]
        return weighted

    def _split(self, region: Region) -> _Split | None:
        losses = self._losses(region, region.predictions.pessimistic)
        shares = region.weights / self._whole.weights.sum()
        features = self._sample.features[region.instances].astype(float)
        cuts = [_cuts(values, losses, shares) for values in features.T]
        for column in np.argsort([-gains.max() for _, gains in cuts])[:_CUTS_TRIED].tolist():
            values, gains = cuts[column]
            if gains.max() < _MIN_GAIN / 2:
                break
            threshold = next(
                number
                for number in _round_numbers(values[gains.argmax() - 1], values[gains.argmax()])
                if gains[np.searchsorted(values, number)] >= (1 - _ROUNDING_LOSS) * gains.max()
            )
            sides = self._divide(region, column, threshold)
            gain = sum(self._gain(region, side) for side in sides)
            if sides[0].choice != sides[1].choice and gain >= _MIN_GAIN:
                return _Split(gain, sides)
        return None

    def _divide(self, region: Region, column: int, threshold: float) -> tuple[Region, Region]:
        name, values = self._sample.feature_names[column], self._sample.features[:, column]
        former = next((c for c in region.when if c.feature == name), Condition(name))
        rest = tuple(condition for condition in region.when if condition is not former)
        missing = bool(np.isnan(values[region.runs]).any())
        under = values.astype(float) < threshold
        return (
            self._part(region, under, (*rest, Condition(name, former.at_least, threshold))),
            self._part(region, ~under, (*rest, Condition(name, threshold, former.below, missing))),
        )

    def _part(
        self, whole: Region, inside: NDArray[np.bool_], when: tuple[Condition, ...]
    ) -> Region:
        runs, kept = whole.runs[inside[whole.runs]], inside[whole.instances]
        instances, tried = whole.instances[kept], self._tried(runs)
        own = predict(self._sample, instances, runs, self.candidates)
        # For an algorithm that never ran here, the whole region's predictions are kept.
        usable = ~np.isnan(own.costs).any(axis=0)
        predictions = (
            np.where(usable, new * self._factors, old[kept])
            for new, old in zip(own, whole.predictions, strict=True)
        )
        return Region(when, runs, tried, instances, whole.weights[kept], Predictions(*predictions))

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


def _shortlist(costs: Floats, weights: Floats) -> list[int]:
    """The best column alone, then whichever adds most to those before it."""
    cheapest, chosen = np.full(len(costs), np.inf), list[int]()
    for _ in range(min(_MAX_CANDIDATES, costs.shape[1])):
        totals = weights @ np.minimum(cheapest[:, None], costs)
        order = np.lexsort((weights @ costs, totals)).tolist()
        chosen.append(next(column for column in order if column not in chosen))
        cheapest = np.minimum(cheapest, costs[:, chosen[-1]])
    return chosen


def _cuts(values: Floats, losses: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """A feature's sorted values, and the gain from a cut just below each."""
    order = np.argsort(values)
    values, shares, below = values[order], shares[order].cumsum(), losses[order].cumsum(axis=0)
    total, below = below[-1], below[:-1]
    gains = total.min() - below.min(axis=1) - (total - below).min(axis=1)
    counts = np.arange(1, len(values))
    allowed = (
        (values[1:] > values[:-1])
        & np.isfinite(values[1:] - values[:-1])
        & np.isfinite(gains)
        & (np.minimum(counts, len(values) - counts) >= _MIN_INSTANCES)
        & (np.minimum(shares[:-1], shares[-1] - shares[:-1]) >= _MIN_SHARE)
    )
    return values, np.concatenate([[0.0], np.where(allowed, gains, 0.0), [0.0]])


def _round_numbers(below: float, above: float) -> Iterator[float]:
    """Thresholds near a gap between two values, the roundest first. The last lies in the gap."""
    middle = math.sqrt(below * above) if below > 0 else (below + above) / 2
    for digits in range(1, 10):
        yield float(f"{middle:.{digits}g}")
    yield float(above)
