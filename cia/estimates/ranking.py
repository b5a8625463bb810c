"""What each algorithm would cost if it alone ran, which is the best, and how sure that is.

A raw mean rewards whichever algorithm was given the easy instances. So all are priced on one
sample of the whole run's instances, and compared draw by draw.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from yielory.cia.estimates.attempts import Mask
from yielory.cia.estimates.predictions import Predictions, predict
from yielory.cia.estimates.sample import DRAWS, WeightedSample
from yielory.cia.history.history import TaskSnapshot
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import OK

_TAIL = 0.025  # of the draws, left out of a range at each end
_TRIMMED = 0.1  # and out of an expected cost
_WIDEST_KNOWN = 10.0  # the ratio of a range's ends
_WIDEST_KNOWN_UNSOLVED = 1.5  # for an algorithm that has solved nothing
_MIN_SOLVED = 3


class CostEstimate(NamedTuple):
    cost: float
    low: float
    high: float
    is_known: bool = True


def typical(draws: Floats) -> Floats:
    """A trimmed mean over axis 1. Doubt about a cost raises it, but no wild draw does."""
    cut = int(_TRIMMED * DRAWS)
    means: Floats = np.sort(draws, axis=1)[:, cut:-cut].mean(axis=1)
    return means


@dataclass(frozen=True)
class Ranking:
    """The algorithms on some of the instances. They are numbered as in the sample."""

    draws: Floats  # of each one's cost per instance, where it applies
    estimates: list[CostEstimate]
    order: list[int]  # those in use, the best first
    always_applies: Mask

    @property
    def choice(self) -> int:
        return self.order[0]

    @property
    def others(self) -> list[int]:
        """Those that could be used instead."""
        return [other for other in self.order[1:] if self.always_applies[other]]

    @property
    def rivals(self) -> list[int]:
        """The others that may be the cheaper."""
        chances = (self.draws < self.draws[self.choice]).mean(axis=1)
        is_cheaper = [e.cost < self.estimates[self.choice].cost for e in self.estimates]
        return [other for other in self.others if chances[other] > _TAIL or is_cheaper[other]]


class Estimator:
    """The one source of `best`, the leaderboard, the rules and the saving."""

    def __init__(self, snapshot: TaskSnapshot, sample: WeightedSample) -> None:
        self.snapshot, self.sample = snapshot, sample
        summary, names = snapshot.summary, sample.algorithms
        self.predictions = predict(sample)
        active = np.array([not summary.algorithms[name].retired for name in names])
        self.active: Mask = active if active.any() else ~active
        means = {name: total / summary.episodes for name, total in snapshot.fixed_costs.items()}
        if means:
            self.predictions = _anchored(self.predictions, means)
        self.whole = self.rank(np.ones(len(sample.rows), np.bool_), means)

    def may_be_fixed(self, name: str) -> bool:
        """Of an algorithm that has not run: whether it applies to every sampled instance."""
        return bool(self.sample.where_applies(name).all())

    def rank(self, inside: Mask, exact: Mapping[str, float] | None = None) -> Ranking:
        """On the instances of these runs. `exact` has the costs that need no estimate."""
        sample = self.sample
        draws = self.predictions.means(inside[sample.instances])
        owner, is_solved = sample.rows["algorithm"], sample.rows["outcome"] == OK
        solved = np.bincount(owner[inside & is_solved], minlength=len(draws))
        always_applies = np.asarray(sample.applies[:, inside].all(axis=1))
        is_unproven = solved < min(_MIN_SOLVED, solved[self.active & always_applies].max(initial=0))
        for algorithm, name in enumerate(sample.algorithms):
            if exact and name in exact:
                draws[algorithm], is_unproven[algorithm] = exact[name], False
        lows, highs = np.quantile(draws, [_TAIL, 1 - _TAIL], axis=1)
        costs = np.clip(typical(draws), lows, highs)
        # On so few runs, an algorithm is not taken to beat those that were seen to work.
        if (is_proven := self.active & always_applies & ~is_unproven).any():
            costs = np.where(is_unproven, np.maximum(costs, costs[is_proven].min()), costs)
        order = np.lexsort((is_unproven, costs, ~always_applies))
        # However briefly it ran, one that has never finished may never finish.
        never = is_unproven & (np.bincount(owner, is_solved) == 0)
        highs = np.maximum(highs, np.where(never, self.predictions.unsolved_cost, costs))
        is_known = (lows <= 0) | (
            highs <= np.where(never, _WIDEST_KNOWN_UNSOLVED, _WIDEST_KNOWN) * lows
        )
        figures = (costs, lows, np.maximum(highs, costs), is_known)
        estimates = list(map(CostEstimate, *(column.tolist() for column in figures)))
        return Ranking(draws, estimates, order[self.active[order]].tolist(), always_applies)


def estimator_for(snapshot: TaskSnapshot) -> Estimator | None:
    """None before the first episode. Use it under `np.errstate`: costs and features may be huge."""
    if not any(snapshot.sampled.values()):
        return None
    sample = WeightedSample(snapshot)
    return Estimator(snapshot, sample) if len(sample.instances) else None


def _anchored(predictions: Predictions, means: Mapping[str, float]) -> Predictions:
    """A replayed trace records each algorithm's true mean, which corrects its draws.

    It does not say where an algorithm is cheap. So only the best one's are lowered: otherwise the
    rules would send instances to algorithms that never ran on their like.
    """
    sample, draws = predictions.sample, predictions.draws
    truth = np.array([means.get(name, np.nan) for name in sample.algorithms])[:, None]
    estimated = draws @ (sample.weights / sample.weights.sum())
    is_low = truth > estimated
    factors = np.where(is_low | (truth == min(means.values())), truth / estimated, 1.0)
    scaled = draws * np.where(np.isfinite(factors) & (factors > 0), factors, 1.0)[:, :, None]
    if (ceiling := sample.task.penalty) is not None:  # more timeouts, not slower ones
        raised = (
            ceiling - (ceiling - draws) * ((ceiling - truth) / (ceiling - estimated))[:, :, None]
        )
        scaled = np.where(is_low[:, :, None], raised, scaled)
    return replace(predictions, draws=scaled)
