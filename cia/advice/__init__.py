"""The answer that a run gives: which algorithm to use when, and what selection saved."""

import msgspec
import numpy as np

from yielory.cia.advice.prices import price
from yielory.cia.advice.rules import Rule, RuleFinder
from yielory.cia.advice.saving import Saving, find_saving
from yielory.cia.snapshot import Snapshot

_MAPPED_FEATURES = 12


class Map(msgspec.Struct, frozen=True):
    """Sampled instances: their most telling features, and the algorithm priced lowest on each."""

    feature_names: list[str]
    features: list[list[float]]  # one list per feature
    algorithms: tuple[str, ...]
    winners: list[int]
    costs: list[float]


class Advice(msgspec.Struct, frozen=True):
    # The run as it stood when the advice was worked out.
    episodes: int
    cost: float
    rules: list[Rule]
    saving: Saving
    map: Map


def advise(snapshot: Snapshot) -> Advice | None:
    """None before the first episode."""
    summary = snapshot.summary
    # Costs may be near the largest float, and features infinite.
    with np.errstate(all="ignore"):
        if (prices := price(snapshot)) is None:
            return None
        active = {name for name, algorithm in summary.algorithms.items() if not algorithm.retired}
        finder = RuleFinder(prices, active, has_penalty=summary.penalty is not None)
        rules, winners = finder.rules(), finder.winners()
        saving = find_saving(summary, prices)

    names, features = snapshot.feature_names, prices.features
    in_rules = [names.index(condition.feature) for rule in rules for condition in rule.when]
    known = [column for column in finder.columns if np.isfinite(features[:, column]).any()]
    columns = list(dict.fromkeys(in_rules + known))[:_MAPPED_FEATURES]
    chart = Map(
        [names[column] for column in columns],
        [features[:, column].tolist() for column in columns],
        prices.sample.algorithms,
        winners.tolist(),
        prices.costs[np.arange(len(winners)), winners].tolist(),
    )
    return Advice(summary.episodes, summary.cost, rules, saving, chart)
