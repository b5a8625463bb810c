"""The advice drawn from a run: which algorithm to use when, and what selection saved."""

from collections.abc import Sequence

import msgspec
import numpy as np

from yielory.cia.estimates.predictions import Predictions
from yielory.cia.estimates.regions import Region, TreeBuilder
from yielory.cia.estimates.relevance import Indices
from yielory.cia.estimates.sample import WeightedSample
from yielory.cia.estimates.saving import Saving, estimate_saving
from yielory.cia.history.history import TaskSnapshot
from yielory.protocol.rules.tree import Condition, Tree

MAPPED_FEATURES = 12


class Rule(msgspec.Struct, frozen=True):
    when: tuple[Condition, ...]  # all of them; none means always
    algorithm: str
    share: float  # of the instances
    cost: float  # per instance
    runner_up: str | None = None
    runner_up_cost: float | None = None
    is_close: bool = False  # the runner-up may plausibly be the cheaper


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
    rules: list[Rule]
    saving: Saving
    map: WinnerMap


def advise(snapshot: TaskSnapshot) -> Advice | None:
    """None before the first episode."""
    summary = snapshot.summary
    # Costs may be near the largest float, and features infinite.
    with np.errstate(all="ignore"):
        if (fitted := _fit(snapshot)) is None:
            return None
        sample, candidates, tree = fitted
        regions = [region for _, region in tree.leaves()]
        names = [sample.algorithms[algorithm] for algorithm in candidates]
        instances = np.concatenate([region.instances for region in regions])
        tables = np.concatenate([region.predictions for region in regions], axis=1)
        return Advice(
            summary.episodes,
            summary.cost,
            [_rule(when, region, names, summary.episodes) for when, region in tree.leaves()],
            estimate_saving(summary, sample, instances, candidates, Predictions(*tables)),
            _map(snapshot, sample, tree, instances, names),
        )


def rankings(snapshot: TaskSnapshot) -> Tree[list[str]] | None:
    """The rules of `advise` as a tree. Each leaf has all the algorithms in use, the best first."""
    with np.errstate(all="ignore"):
        if (fitted := _fit(snapshot)) is None:
            return None
        sample, candidates, tree = fitted
        names = [sample.algorithms[algorithm] for algorithm in candidates]
        rest = [name for name in _active(snapshot) if name not in names]
        return tree.map(lambda region: [names[column] for column in region.ranking] + rest)


def _fit(snapshot: TaskSnapshot) -> tuple[WeightedSample, Indices, Tree[Region]] | None:
    if not snapshot.sampled_runs or not (sample := WeightedSample(snapshot)).weights.any():
        return None
    builder = TreeBuilder(sample, set(_active(snapshot)), snapshot.fixed_costs)
    return sample, builder.candidates, builder.tree()


def _active(snapshot: TaskSnapshot) -> list[str]:
    return [name for name, summary in snapshot.summary.algorithms.items() if not summary.retired]


def _rule(when: tuple[Condition, ...], region: Region, names: Sequence[str], episodes: int) -> Rule:
    costs, choice = region.mean(region.predictions.costs).tolist(), region.choice
    rule = Rule(when, names[choice], float(region.weights.sum()) / episodes, costs[choice])
    others = [column for column in range(len(names)) if column != choice and region.tried[column]]
    if not others:
        return rule
    second = min(others, key=costs.__getitem__)
    margin = 2 * np.hypot(*region.mean(region.predictions.noise)[[choice, second]])
    return msgspec.structs.replace(
        rule,
        runner_up=names[second],
        runner_up_cost=costs[second],
        is_close=bool(costs[second] - costs[choice] <= margin),
    )


def _map(
    snapshot: TaskSnapshot,
    sample: WeightedSample,
    tree: Tree[Region],
    instances: Indices,
    names: list[str],
) -> WinnerMap:
    features = sample.all_features[instances]
    regions = [region for _, region in tree.leaves()]
    in_rules = map(snapshot.feature_names.index, tree.features())
    ranked = dict.fromkeys([*in_rules, *sample.columns, *range(features.shape[1])])
    known = np.isfinite(features).sum(axis=0)
    columns = [column for column in ranked if known[column]][:MAPPED_FEATURES]
    costs = np.concatenate([region.predictions.costs for region in regions])
    # Pessimistic costs keep an algorithm from winning where it has never run.
    winners = np.concatenate([region.predictions.pessimistic for region in regions]).argmin(axis=1)
    return WinnerMap(
        [snapshot.feature_names[column] for column in columns],
        [features[:, column].tolist() for column in columns],
        names,
        winners.tolist(),
        costs[np.arange(len(winners)), winners].tolist(),
    )
