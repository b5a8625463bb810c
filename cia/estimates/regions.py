"""Divides the instances into a few regions, each with one best algorithm: a decision tree.

Typical costs suggest where to split. The split is kept only if the draws bear it out.
"""

from typing import NamedTuple

import numpy as np

from yielory.cia.estimates.attempts import Mask
from yielory.cia.estimates.ranking import Estimator, Ranking, typical
from yielory.protocol.rules.cuts import (
    Floats,
    cut_gains,
    is_category,
    losses_from,
    round_threshold,
    shortlist,
)
from yielory.protocol.rules.tree import Cut, Split, Term, Tree, grow

_MAX_REGIONS = 8
_MAX_FEATURES = 128
_MAX_CANDIDATES = 8
_CUTS_TRIED = 6
_MIN_INSTANCES = 8
_MIN_SHARE = 0.02
_MIN_GAIN = 0.01  # as a fraction of the whole run's cost
_ROUNDING_LOSS = 0.03


class Region(NamedTuple):
    inside: Mask  # for each sampled run
    share: float  # of the instances
    ranking: Ranking


class TreeBuilder:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self._sample = estimator, estimator.sample
        sample, whole = self._sample, estimator.whole
        costs = typical(estimator.predictions.draws)
        applies = sample.applies[:, sample.instances]
        self._shares = sample.weights / sample.weights.sum()
        self._scale = float(self._shares @ np.abs(costs[whole.choice])) or 1.0
        self._by_ratio = sample.task.penalty is None and bool((costs > 0).all())
        # A row for each instance. Infinite where an algorithm is not to be used.
        self.costs = np.where(applies & estimator.active[:, None], costs, np.inf).T
        # A feature that says little of all the instances may say much within one region.
        every = [*sample.conditions, *sample.columns, *range(sample.all_features.shape[1])]
        self._columns = list(dict.fromkeys(every))[: len(sample.conditions) + _MAX_FEATURES]

    def tree(self) -> Tree[Region]:
        whole = Region(np.ones(len(self._sample.rows), np.bool_), 1.0, self._estimator.whole)
        return grow(whole, self._split, _MAX_REGIONS)

    def _losses(self, costs: Floats, shares: Floats) -> Floats:
        """Each row's part in the run's cost, as a fraction of the best fixed algorithm's."""
        return losses_from(costs / self._scale, shares, self._by_ratio)

    def _split(self, region: Region) -> Split[Region] | None:
        sample, kept = self._sample, region.inside[self._sample.instances]
        shares = self._shares[kept]
        losses = self._losses(self.costs[kept], shares)
        losses = losses[:, shortlist(losses, np.ones(len(losses)), _MAX_CANDIDATES)]
        features = sample.all_features[sample.instances[kept]][:, self._columns].astype(float)
        # Where no algorithm applies throughout, a split is needed however little lies on one side.
        is_needed = not region.ranking.always_applies[region.ranking.choice]
        least = (1, 0.0) if is_needed else (_MIN_INSTANCES, _MIN_SHARE)
        ordered, gains = cut_gains(features.T, losses, shares, *least)
        splits = []
        for place in np.argsort(-gains.max(axis=1), kind="stable")[:_CUTS_TRIED].tolist():
            if (most := gains[place].max()) < _MIN_GAIN / 2:
                break
            threshold = round_threshold(ordered[place], gains[place], (1 - _ROUNDING_LOSS) * most)
            name = self._estimator.snapshot.feature_names[self._columns[place]]
            values = sample.all_features[:, self._columns[place]]
            under = values.astype(float) < threshold
            low, high = (self._part(region.inside & side) for side in (under, ~under))
            gain = most if is_needed else self._gain(region, low) + self._gain(region, high)
            if gain >= _MIN_GAIN:
                missing = bool(np.isnan(values[region.inside]).any())
                cut = Cut(Term((name,)), threshold, missing, is_category=is_category(name, values))
                splits.append(Split(float(gain), cut, low, high))
        return max(splits, key=lambda split: split.gain, default=None)

    def _part(self, inside: Mask) -> Region:
        share = float(self._shares[inside[self._sample.instances]].sum())
        return Region(inside, share, self._estimator.rank(inside))

    def _gain(self, whole: Region, side: Region) -> float:
        """The gain from giving this side its own choice."""
        before, after = whole.ranking.choice, side.ranking.choice
        if before == after:
            return 0.0
        losses = self._losses(side.ranking.draws[[before, after]], np.full(2, side.share))
        return float((losses[0] - losses[1]).mean())
