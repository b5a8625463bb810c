"""Simple rules that describe which algorithm an island chose for which instances.

They are fitted to its choices, not to costs: they say what it does, not what it should do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from yielory.protocol.rules.cuts import Floats, cut_gains, is_flag, round_threshold
from yielory.protocol.rules.tree import Condition, Cut, Split, Term, grow

Indices = NDArray[np.intp]

_MAX_RULES = 8
_MIN_CHOICES = 3  # on each side of a cut
_MIN_GAIN = 3.0  # in Gini impurity: about two choices explained
_ROUNDING_LOSS = 0.1  # of a cut's gain, for a rounder threshold
_MAX_CLASSES = 12


class Choices(NamedTuple):
    feature_names: Sequence[str]
    features: Floats
    algorithms: NDArray[np.object_]


class ChoiceRule(msgspec.Struct, frozen=True):
    when: tuple[Condition, ...]
    algorithm: str

    def covers(self, choices: Choices) -> NDArray[np.bool_]:
        covered = np.ones(len(choices.features), bool)
        for condition in self.when:
            if condition.feature not in choices.feature_names:
                covered &= condition.or_missing
                continue
            values = choices.features[:, choices.feature_names.index(condition.feature)]
            if condition.at_least is not None:
                covered &= ~(values < condition.at_least)
            if condition.below is not None:
                covered &= ~(values >= condition.below)
            if not condition.or_missing:
                covered &= ~np.isnan(values)
        return covered

    def __str__(self) -> str:
        return " and ".join(map(_condition_text, self.when))


def predict(rules: Sequence[ChoiceRule], choices: Choices) -> NDArray[np.object_]:
    """The algorithm of the first rule that covers each instance, or an empty name."""
    predicted = np.full(len(choices.features), "", object)
    for rule in reversed(rules):
        predicted[rule.covers(choices)] = rule.algorithm
    return predicted


def fit_rules(choices: Choices) -> list[ChoiceRule]:
    """A classification tree, without the cuts that have one algorithm on both sides."""
    names, labels, counts = np.unique(choices.algorithms, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MAX_CLASSES]
    chosen = (labels[:, None] == common).astype(np.float64)

    def split(rows: Indices) -> Split[Indices] | None:
        if len(rows) < 2 * _MIN_CHOICES or (labels[rows] == labels[rows[0]]).all():
            return None
        features = choices.features[rows].T
        ordered, gains = cut_gains(
            features, chosen[rows], np.ones(len(rows)), _MIN_CHOICES, impurity=_gini
        )
        column = int(gains.max(axis=1).argmax())
        if (gain := float(gains[column].max())) < _MIN_GAIN:
            return None
        values = features[column]
        cut = Cut(
            Term((choices.feature_names[column],)),
            round_threshold(ordered[column], gains[column], (1 - _ROUNDING_LOSS) * gain),
            has_missing=bool(np.isnan(values).any()),
            is_category=is_flag(choices.features[:, column]),
        )
        return Split(gain, cut, rows[values < cut.threshold], rows[~(values < cut.threshold)])

    with np.errstate(all="ignore"):
        tree = grow(np.arange(len(labels)), split, _MAX_RULES)
    usual = tree.map(lambda rows: str(names[np.bincount(labels[rows], minlength=1).argmax()]))
    pending = [usual]
    while pending:
        node = pending.pop()
        if len(below := {algorithm for _, algorithm in node.leaves()}) == 1:
            node.value, node.cut, node.sides = below.pop(), None, ()
        pending += node.sides
    return [ChoiceRule(when, algorithm) for when, algorithm in usual.leaves()]


def value_text(feature: str, value: float) -> str:
    if np.isnan(value):
        return f"{_feature_text(feature)} is missing"
    if value in (0, 1) and "=" in feature[1:]:
        return _feature_text(feature).replace("=", " is " if value else " is not ", 1)
    return f"{_feature_text(feature)} = {_number_text(float(f'{value:.6g}'))}"


def _gini(counts: Floats) -> Floats:
    total = counts.sum(axis=0)
    impurity: Floats = total - (counts**2).sum(axis=0) / np.maximum(total, 1)
    return impurity


def _condition_text(condition: Condition) -> str:
    name, low, high = _feature_text(condition.feature), condition.at_least, condition.below
    if condition.is_category:
        text = value_text(condition.feature, low is not None)
    elif high is None:
        text = f"{name} ≥ {_number_text(low or 0.0)}"
    else:
        text = f"{'' if low is None else f'{_number_text(low)} ≤ '}{name} < {_number_text(high)}"
    return f"{text} (or missing)" if condition.or_missing else text


def _feature_text(name: str) -> str:
    return f"features[{name[1:]}]" if name[0] == "#" and name[1:].isdecimal() else name


def _number_text(number: float) -> str:
    return f"{number:,.9g}"
