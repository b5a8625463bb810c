"""Which algorithm to use when: a small decision tree on the features, grown on prices."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from yielory.cia.advice.prices import Indices, Prices
from yielory.cia.trend import Floats, standardise

_MOST_RULES = 5
_MOST_FEATURES = 64
_MOST_CONTENDERS = 8
_LEAST_INSTANCES = 12
_LEAST_SHARE = 0.02
# A rule must cut the whole run's cost by this much, judged on each half of the runs by itself.
_LEAST_GAIN = 0.01
_LEAST_RUNS = 5
_ROUNDING_LOSS = 0.03
_NEAR = 0.25  # squared, where two unrelated instances are about 2 apart


class Condition(msgspec.Struct, frozen=True):
    feature: str
    at_least: float | None = None
    below: float | None = None
    or_missing: bool = False


class Rule(msgspec.Struct, frozen=True):
    when: tuple[Condition, ...]  # all of them; none means always
    algorithm: str
    share: float  # of the instances
    cost: float  # per instance
    runner_up: str | None
    runner_up_cost: float | None
    is_close: bool  # the runner-up may plausibly be the cheaper


@dataclass(frozen=True)
class _Leaf:
    instances: Indices
    runs: Indices  # of the sample, to tell whether an algorithm was ever tried here
    when: tuple[Condition, ...]


@dataclass(frozen=True)
class _Split:
    gain: float
    sides: tuple[_Leaf, _Leaf]


class RuleFinder:
    def __init__(self, prices: Prices, allowed: Collection[str], has_penalty: bool) -> None:
        self._prices, self._features = prices, prices.features
        self._names = prices.sample.algorithms
        self._shares = prices.weights / prices.weights.sum()
        columns = np.flatnonzero([name in allowed for name in self._names])
        self._contenders = self._shortlist(columns if len(columns) else np.arange(len(self._names)))
        self._losses, *self._half_losses = (
            self._loss(table[:, self._contenders], has_penalty)
            for table in (prices.costs, *prices.halves)
        )
        everything = np.arange(len(self._shares))
        self._root = _Leaf(everything, np.arange(len(prices.sample.rows)), ())
        gains = [self._gains(everything, f)[1].max() for f in range(self._features.shape[1])]
        # The most telling first.
        self.columns: list[int] = np.argsort(-np.array(gains), kind="stable").tolist()

    def rules(self) -> list[Rule]:
        leaves, splits = [self._root], [self._split(self._root)]
        while len(leaves) < _MOST_RULES and any(splits):
            split = max(filter(None, splits), key=lambda split: split.gain)
            place = next(index for index, found in enumerate(splits) if found is split)
            leaves[place : place + 1] = split.sides
            splits[place : place + 1] = map(self._split, split.sides)
        return [self._rule(leaf) for leaf in leaves]

    def winners(self) -> Indices:
        """The cheapest algorithm on each instance, among those that have run on similar ones."""
        sample, costs = self._prices.sample, self._prices.costs[:, self._contenders]
        places = standardise(sample.features[:, self.columns[:2]].astype(float))
        here = places[self._prices.instances]
        distances = np.column_stack(
            [
                ((here[:, None] - places[sample.runs_of(algorithm)]) ** 2).sum(axis=2).min(axis=1)
                for algorithm in self._contenders
            ]
        )
        near = distances <= distances.min(axis=1, keepdims=True) + _NEAR
        winners: Indices = self._contenders[np.where(near, costs, np.inf).argmin(axis=1)]
        return winners

    def _shortlist(self, columns: Indices) -> Indices:
        """The best alone, then whichever adds most to those before it."""
        costs = self._prices.costs[:, columns]
        cheapest, chosen = np.full(len(costs), np.inf), list[int]()
        for _ in range(min(_MOST_CONTENDERS, len(columns))):
            totals = self._shares @ np.minimum(cheapest[:, None], costs)
            order = np.lexsort((self._shares @ costs, totals)).tolist()
            chosen.append(next(column for column in order if column not in chosen))
            cheapest = np.minimum(cheapest, costs[:, chosen[-1]])
        return columns[chosen]

    def _loss(self, costs: Floats, has_penalty: bool) -> Floats:
        """Each instance's part in the run's cost, as a fraction of the best fixed algorithm's."""
        fixed = self._prices.costs[:, self._contenders[0]]
        # An algorithm that one half has not seen counts as the dearest.
        known = np.isfinite(costs)
        costs = np.where(known, costs, costs.max(initial=np.abs(fixed).max(), where=known))
        losses = costs / (self._shares @ np.abs(fixed) or 1.0)
        if not has_penalty and (costs > 0).all():
            # Otherwise the large instances would decide alone, and small ones get wrong advice.
            losses = (losses + np.log(costs)) / 2
        losses -= losses.min(axis=1, keepdims=True)
        weighted: Floats = np.minimum(losses, 1e6) * self._shares[:, None]
        return weighted

    def _gains(self, instances: Indices, column: int) -> tuple[Floats, Floats]:
        """The feature's sorted values, and the gain from a cut just below each."""
        values = self._features[instances, column]
        order = np.argsort(values)
        values, instances = values[order], instances[order]
        below = self._losses[instances].cumsum(axis=0)
        shares = self._shares[instances].cumsum()
        total, below = below[-1], below[:-1]
        gains = total.min() - below.min(axis=1) - (total - below).min(axis=1)
        counts = np.arange(1, len(values))
        allowed = (
            (values[1:] > values[:-1])
            & np.isfinite(values[1:])
            & (np.minimum(counts, len(values) - counts) >= _LEAST_INSTANCES)
            & (np.minimum(shares[:-1], shares[-1] - shares[:-1]) >= _LEAST_SHARE)
        )
        return values, np.concatenate([[0.0], np.where(allowed, gains, 0.0), [0.0]])

    def _split(self, leaf: _Leaf) -> _Split | None:
        cuts = {
            column: self._gains(leaf.instances, column) for column in self.columns[:_MOST_FEATURES]
        }
        column = max(cuts, key=lambda column: cuts[column][1].max(), default=None)
        if column is None or cuts[column][1].max() < _LEAST_GAIN:
            return None
        values, gains = cuts[column]
        threshold = next(
            number
            for number in _round_numbers(values[gains.argmax() - 1], values[gains.argmax()])
            if gains[np.searchsorted(values, number)] >= (1 - _ROUNDING_LOSS) * gains.max()
        )
        sides = self._divide(leaf, column, threshold)
        return _Split(gains.max(), sides) if self._is_confirmed(leaf, sides) else None

    def _divide(self, leaf: _Leaf, column: int, threshold: float) -> tuple[_Leaf, _Leaf]:
        sample = self._prices.sample
        name = sample.feature_names[column]
        values = self._features[leaf.instances, column]
        low, low_runs = values < threshold, sample.features[leaf.runs, column] < threshold
        former = next((c for c in leaf.when if c.feature == name), Condition(name))
        rest = tuple(condition for condition in leaf.when if condition is not former)
        under = Condition(name, former.at_least, threshold)
        over = Condition(name, threshold, former.below, bool(np.isnan(values).any()))
        return (
            _Leaf(leaf.instances[low], leaf.runs[low_runs], (*rest, under)),
            _Leaf(leaf.instances[~low], leaf.runs[~low_runs], (*rest, over)),
        )

    def _is_confirmed(self, leaf: _Leaf, sides: tuple[_Leaf, _Leaf]) -> bool:
        before, gains = self._choice(leaf), np.zeros(2)
        for side in sides:
            after = self._choice(side)
            tried = self._prices.sample.rows["algorithm"][side.runs] == self._contenders[after]
            if after != before and np.count_nonzero(tried) < _LEAST_RUNS:
                return False
            for half, losses in enumerate(self._half_losses):
                gains[half] += losses[side.instances, before].sum()
                gains[half] -= losses[side.instances, after].sum()
        return bool(gains.min() >= _LEAST_GAIN)

    def _choice(self, leaf: _Leaf) -> int:
        return int(self._losses[leaf.instances].sum(axis=0).argmin())

    def _rule(self, leaf: _Leaf) -> Rule:
        shares = self._shares[leaf.instances]
        costs, low = (
            shares @ table[leaf.instances][:, self._contenders] / shares.sum()
            for table in (self._prices.costs, self._prices.low)
        )
        choice = self._choice(leaf)
        second = next((int(other) for other in np.argsort(costs) if other != choice), None)
        return Rule(
            leaf.when,
            self._names[self._contenders[choice]],
            float(shares.sum()),
            float(costs[choice]),
            None if second is None else self._names[self._contenders[second]],
            None if second is None else float(costs[second]),
            second is not None and bool(low[second] < costs[choice]),
        )


def _round_numbers(below: float, above: float) -> Iterator[float]:
    """Thresholds near a gap between two values, the roundest first. The last lies in the gap."""
    middle = math.sqrt(below * above) if below > 0 else (max(below, -abs(above) - 1e38) + above) / 2
    for digits in range(1, 10):
        yield float(f"{middle:.{digits}g}")
    yield float(above)
