"""Trees fitted to tables of costs."""

import math

import numpy as np
import pytest

from yielory.protocol.rules.table import Limits, fit_tree
from yielory.protocol.rules.tree import Term

LIMITS = Limits(leaves=12, longest_term=3, price=0.001)


def fitted(features, first_wins):
    costs = np.column_stack([np.where(first_wins, 1.0, 4.0), np.full(len(features), 2.0)])
    return fit_tree("abc", features, costs, np.ones(len(features)), LIMITS)


def holds(condition, row):
    value = math.prod(row[name] for name in (condition.feature, *condition.times))
    value /= math.prod(row[name] for name in condition.over)
    if math.isnan(value):
        return condition.or_missing
    if condition.at_least is None and condition.below is None:
        return not condition.or_missing
    return (condition.at_least or 0) <= value < (condition.below or math.inf)


def test_a_ratio_of_products_takes_one_cut():
    features = 10 ** np.random.default_rng(0).uniform(0, 3, (2000, 3))
    a, b, c = features.T
    (cut,) = fitted(features, a * b < 50 * c).cuts()
    assert (cut.term, cut.threshold) in [
        (Term(("a", "b"), ("c",)), 50),
        (Term(("c",), ("a", "b")), 0.02),
    ]


def test_a_narrow_band_is_found_though_no_one_cut_pays():
    features = np.arange(1000.0)[:, None]
    tree = fitted(features, (features[:, 0] >= 400) & (features[:, 0] < 500))
    bands = [(c.at_least, c.below) for (c,), leaf in tree.leaves() if leaf.ranking[0] == 0]
    assert bands == [(400, 500)]


@pytest.mark.parametrize("seed", range(8))
def test_each_instance_meets_the_conditions_of_its_leaf_alone(seed):
    rng = np.random.default_rng(seed)
    features = np.where(rng.random((300, 3)) < 0.2, np.nan, 10 ** rng.uniform(0, 3, (300, 3)))
    a, b, c = features.T
    leaves = list(fitted(features, (a * b > 900) ^ np.isnan(c) | (c < rng.uniform(1, 50))).leaves())
    assert 3 <= len(leaves) <= LIMITS.leaves
    rows = [dict(zip("abc", row, strict=True)) for row in features]
    for when, leaf in leaves:
        met = [i for i, row in enumerate(rows) if all(holds(part, row) for part in when)]
        assert met == leaf.instances.tolist()
