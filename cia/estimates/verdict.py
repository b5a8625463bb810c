"""A summary with the estimates filled in: the leaderboard, `best` and the saving."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from yielory.cia.estimates.ranking import CostEstimate, Estimator, estimator_for
from yielory.cia.estimates.saving import estimate_saving
from yielory.cia.history.history import TaskSnapshot
from yielory.protocol.summary import AlgorithmSummary, Saving, Summary

_MIN_EPISODES = 10


@dataclass(frozen=True)
class Verdict:
    estimates: dict[str, CostEstimate] = field(default_factory=dict)
    partial: frozenset[str] = frozenset()  # they apply only to some instances
    best: str | None = None
    rivals: tuple[str, ...] = ()
    is_too_soon: bool = False
    saving: Saving | None = None

    def added_to(self, summary: Summary) -> Summary:
        return replace(
            summary,
            best=self.best,
            rivals=self.rivals,
            undecided=bool(self.rivals),
            too_soon=self.is_too_soon,
            saving=self.saving,
            algorithms={name: self._priced(name, a) for name, a in summary.algorithms.items()},
        )

    def _priced(self, name: str, algorithm: AlgorithmSummary) -> AlgorithmSummary:
        if (estimate := self.estimates.get(name)) is None:
            return algorithm
        return replace(
            algorithm,
            expected_cost=estimate.cost,
            expected_low=estimate.low,
            expected_high=estimate.high,
            known=estimate.is_known,
            always_applies=name not in self.partial,
        )


def judge(snapshot: TaskSnapshot) -> Verdict:
    with np.errstate(all="ignore"):
        estimator = estimator_for(snapshot)
        return verdict_of(estimator) if estimator else Verdict()


def verdict_of(estimator: Estimator) -> Verdict:
    snapshot, whole, names = estimator.snapshot, estimator.whole, estimator.sample.algorithms
    summary = snapshot.summary
    active = [name for name, algorithm in summary.algorithms.items() if not algorithm.retired]
    partial = frozenset(np.array(names, object)[~whole.always_applies])
    if snapshot.fixed_costs:
        means = {name: total / summary.episodes for name, total in snapshot.fixed_costs.items()}
        estimates = {name: CostEstimate(mean, mean, mean) for name, mean in means.items()}
        ranked, rivals = sorted(filter(means.__contains__, active), key=means.__getitem__), []
        is_too_soon = False
    elif summary.unsolved == summary.episodes:
        return Verdict()
    else:
        estimates = dict(zip(names, whole.estimates, strict=True))
        ranked = [names[a] for a in whole.order if names[a] in active and names[a] not in partial]
        is_too_soon = summary.episodes < _MIN_EPISODES and len(active) > 1
        rivals = [names[a] for a in (whole.others if is_too_soon else whole.rivals)]
        rivals += [name for name in active if name not in names and estimator.may_be_fixed(name)]
    if not ranked:
        return Verdict(estimates, partial)
    saving = estimate_saving(estimator, ranked[0], estimates[ranked[0]])
    return Verdict(estimates, partial, ranked[0], tuple(rivals), is_too_soon, saving)
