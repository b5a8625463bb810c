"""The advice drawn from a run: which algorithm to use when, and what selection saved."""

import msgspec
import numpy as np

from yielory.cia.estimates.ranking import Estimator, Ranking, estimator_for
from yielory.cia.estimates.regions import Region, TreeBuilder
from yielory.cia.estimates.verdict import Verdict, verdict_of
from yielory.cia.history.history import TaskSnapshot
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.rules.tree import Condition, Tree
from yielory.protocol.summary import Saving

MAPPED_FEATURES = 12
_CLEARLY = 0.05


class Rule(msgspec.Struct, frozen=True):
    when: tuple[Condition, ...]  # all of them; none means always
    algorithm: str
    share: float  # of the instances
    cost: float  # per instance
    runner_up: str | None = None
    runner_up_cost: float | None = None
    is_close: bool = False  # another may plausibly be the cheaper
    low: float | None = None  # the plausible range of `cost`
    high: float | None = None
    is_runner_up_known: bool = True
    always_applies: bool = True  # if not, no algorithm does to all these instances


class WinnerMap(msgspec.Struct, frozen=True):
    """Sampled instances: their most relevant features, and the cheapest algorithm on each."""

    feature_names: list[str]
    features: list[list[float]]  # one list per feature
    algorithms: list[str]
    winners: list[int]
    costs: list[float]


class Advice(msgspec.Struct, frozen=True):
    # The run as it stood when the advice was worked out.
    episodes: int
    cost: float
    rules: list[Rule]  # none if nothing was solved
    saving: Saving | None  # None if no algorithm is the best
    map: WinnerMap
    is_unproven: bool  # some fixed algorithm is more likely than not to beat the rules clearly


def advise(snapshot: TaskSnapshot) -> Advice | None:
    """None before the first episode."""
    return judge_and_advise(snapshot)[1]


def judge_and_advise(snapshot: TaskSnapshot) -> tuple[Verdict, Advice | None]:
    summary = snapshot.summary
    with np.errstate(all="ignore"):
        if (estimator := estimator_for(snapshot)) is None:
            return Verdict(), None
        verdict, builder = verdict_of(estimator), TreeBuilder(estimator)
        tree = builder.tree()
        leaves = list(tree.leaves()) if summary.unsolved < summary.episodes else []
        return verdict, Advice(
            summary.episodes,
            summary.cost,
            [_rule(estimator, when, region) for when, region in leaves],
            verdict.saving,
            _map(estimator, tree, builder.costs),
            _is_unproven(estimator.whole, [region for _, region in leaves]),
        )


def rankings(snapshot: TaskSnapshot) -> Tree[list[str]] | None:
    """The rules of `advise` as a tree. Each leaf has all the algorithms in use, the best first."""
    with np.errstate(all="ignore"):
        if (estimator := estimator_for(snapshot)) is None:
            return None
        names, tree = estimator.sample.algorithms, TreeBuilder(estimator).tree()
    entries = snapshot.summary.algorithms.items()
    rest = [name for name, entry in entries if not entry.retired and name not in names]
    return tree.map(lambda region: [names[a] for a in region.ranking.order] + rest)


def _is_unproven(whole: Ranking, regions: list[Region]) -> bool:
    followed = sum(r.share * r.ranking.draws[r.ranking.choice] for r in regions)
    fixed = whole.draws[[a for a in whole.order if whole.always_applies[a]]]
    return bool((followed > fixed + _CLEARLY * np.abs(fixed)).any(axis=0).mean() > 0.5)


def _rule(estimator: Estimator, when: tuple[Condition, ...], region: Region) -> Rule:
    sample, ranking = estimator.sample, region.ranking
    cost, low, high, _ = ranking.estimates[ranking.choice]
    applies = bool(ranking.always_applies[ranking.choice])
    name = sample.algorithms[ranking.choice]
    rule = Rule(when, name, region.share, cost, low=low, high=high, always_applies=applies)
    if not ranking.others:
        return rule
    second = ranking.others[0]
    return msgspec.structs.replace(
        rule,
        runner_up=sample.algorithms[second],
        runner_up_cost=ranking.estimates[second].cost,
        is_runner_up_known=ranking.estimates[second].is_known,
        is_close=bool(ranking.rivals),
    )


def _map(estimator: Estimator, tree: Tree[Region], costs: Floats) -> WinnerMap:
    sample, names = estimator.sample, estimator.snapshot.feature_names
    features = sample.all_features[sample.instances]
    ranked = dict.fromkeys(
        [*map(names.index, tree.features()), *sample.columns, *range(len(names))]
    )
    known = np.isfinite(features).sum(axis=0)
    columns = [column for column in ranked if known[column]][:MAPPED_FEATURES]
    return WinnerMap(
        [names[column] for column in columns],
        [features[:, column].tolist() for column in columns],
        list(sample.algorithms),
        costs.argmin(axis=1).tolist(),
        costs.min(axis=1).tolist(),
    )
