"""The report on a state file."""

from pathlib import Path

import msgspec
import numpy as np

from yielory.cia.estimates.advice import MAPPED_FEATURES, Rule, WinnerMap
from yielory.cia.serving.dashboard.page import render
from yielory.cia.serving.dashboard.state_view import AlgorithmView, Credits, StateView
from yielory.islands.policies.beliefs import Beliefs, Floats
from yielory.islands.selector.learned.rules import (
    FULL,
    MAIN,
    Rules,
    current_algorithm,
    fit_rules,
    is_too_soon,
)
from yielory.islands.selector.learned.stored import read_state
from yielory.islands.selector.state_file import damaged
from yielory.protocol.limits import clip
from yielory.protocol.rules.cuts import is_flag
from yielory.protocol.rules.table import Leaf
from yielory.protocol.rules.tree import Condition


def build_state_report(path: Path) -> bytes:
    return render(state_view(path))


def state_view(path: Path) -> StateView:
    saved, policy, beliefs = read_state(path)
    # Costs that were told may be in any unit, unless there is a timeout.
    is_timed = saved.parameters is not None or (saved.algorithms and saved.timeout)
    unit = "s" if saved.cost_is_time and is_timed else ""
    algorithms = {name: AlgorithmView() for name in policy.held}
    view = StateView(clip(path.name), path.stat().st_mtime, saved.policy, unit, algorithms)
    if beliefs is None:
        try:
            view.credits = msgspec.convert(saved.knowledge, Credits)
        except msgspec.ValidationError:
            raise damaged(path) from None
        view.credits.current = current_algorithm(policy)
        return view
    view.episodes, view.is_too_soon = beliefs.episodes, is_too_soon(beliefs)
    rules = fit_rules(beliefs, saved.feature_names, FULL)
    view.algorithms = {name: _algorithm(name, beliefs, rules) for name in beliefs.records}
    if rules and (main := fit_rules(beliefs, saved.feature_names, MAIN)):
        view.rules, view.map = _rules(rules), _map(rules, saved.feature_names)
        is_short = len(view.rules) <= len(main_rules := _rules(main))
        view.main_rules = None if is_short else main_rules
    return view


def _algorithm(name: str, beliefs: Beliefs, rules: Rules | None) -> AlgorithmView:
    runs, remembered, failures, timeouts, _ = beliefs.records[name]
    view = AlgorithmView(runs, remembered, failures, timeouts)
    if rules and name in rules.algorithms:
        column = rules.algorithms.index(name)
        view.cost = _mean(rules.costs[:, column], rules.counts)
        view.always_applies = bool(np.isfinite(rules.costs[:, column]).all())
        view.wins = _mean(rules.costs.argmin(axis=1) == column, rules.counts)
    return view


def _rules(rules: Rules) -> list[Rule]:
    return [_rule(when, leaf, rules) for when, leaf in rules.tree.leaves()]


def _rule(when: tuple[Condition, ...], leaf: Leaf, rules: Rules) -> Rule:
    costs, counts = rules.costs[leaf.instances], rules.counts[leaf.instances]
    share = float(counts.sum() / rules.counts.sum())
    counts = counts if counts.any() else np.ones(len(counts))
    (name, cost), *others = (
        (rules.algorithms[column], _mean(costs[:, column], counts))
        for column in leaf.ranking
        if column == leaf.ranking[0] or np.isfinite(costs[:, column]).all()
    )
    runner_up = min(others, key=lambda other: other[1], default=(None, None))
    return Rule(when, name, share, cost, *runner_up)


def _mean(values: Floats, counts: Floats) -> float:
    """Over the instances on which it is finite."""
    kept = np.isfinite(values) & (counts > 0)
    return float(np.average(values[kept], weights=counts[kept])) if kept.any() else np.nan


def _map(rules: Rules, names: tuple[str, ...]) -> WinnerMap:
    features, costs = rules.features[rules.counts > 0], rules.costs[rules.counts > 0]
    values = dict(zip(names, features.T, strict=False))
    ranked = dict.fromkeys([*rules.tree.features(), *values])
    varied = [name for name in ranked if len(np.unique(values[name])) > 1][:MAPPED_FEATURES]
    # The first two are the axes, on which an instance that lacks either has no place.
    varied.sort(key=lambda name: is_flag(values[name]) or bool(np.isnan(values[name]).any()))
    return WinnerMap(
        varied,
        [values[name].tolist() for name in varied],
        rules.algorithms,
        costs.argmin(axis=1).tolist(),
        costs.min(axis=1).tolist(),
    )
