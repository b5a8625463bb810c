"""Fits a tree to a table of costs that is taken as true, such as a model's.

Costs tend to be products of powers of sizes, so the border between two algorithms is seldom level
in any one of them. A cut may therefore test a product or a ratio of features.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.protocol.rules.cuts import (
    Floats,
    cut_gains,
    is_category,
    is_flag,
    losses_from,
    round_threshold,
    shortlist,
)
from yielory.protocol.rules.tree import Cut, Split, Term, Tree, grow

Indices = NDArray[np.intp]

_MAX_CANDIDATES, _MAX_COLUMNS, _MAX_SIZES = 12, 64, 12
_MIN_INSTANCES = 2
_BEAM = 3  # terms that are tried with one more feature
_LONGER_TERM = 1.1  # times the gain, for each feature that a term adds
# Cuts across kinds fit the sample's accidents, so such a tree must be this much the better.
_ACROSS_KINDS = 1.3


class Limits(NamedTuple):
    leaves: int
    longest_term: int  # in features
    price: float  # what a rule must save, as a share of the cost


class Leaf(NamedTuple):
    instances: Indices
    ranking: list[int]  # all the algorithms, the best first
    regret: float  # what it adds to the whole table's cost, as a share of that


class _Candidate(NamedTuple):
    gain: float
    cut: Cut  # with no threshold yet
    values: Floats  # sorted
    gains: Floats


def fit_tree(
    names: Sequence[str], features: Floats, costs: Floats, weights: Floats, limits: Limits
) -> Tree[Leaf]:
    """The tables have a row per instance. Costs are positive, and infinite where an algorithm does
    not apply; on each instance one must."""
    with np.errstate(all="ignore"):
        fitter, found = _Fitter(names, features, costs, weights, limits), []
        # Where each kind of instance has a border of its own, the cut that gains most is a poor
        # start: it serves them all badly. Where they share one, it is the best.
        for kinds_first in (False, True)[: 1 + fitter.has_kinds]:
            split = partial(fitter.split, kinds_first=kinds_first)
            # More are grown than kept, since a cut may pay only through those below it.
            tree = grow(np.arange(len(costs)), split, 2 * limits.leaves).map(fitter.leaf)
            price = limits.price
            while len((pruned := _pruned(tree, price)[0]).cuts()) >= limits.leaves:
                price *= 1.2
            total = _pruned(pruned, limits.price)[1]
            found.append((pruned, total if kinds_first else total * _ACROSS_KINDS))
        return min(found, key=lambda pair: pair[1])[0]


class _Fitter:
    def __init__(
        self, names: Sequence[str], features: Floats, costs: Floats, weights: Floats, limits: Limits
    ) -> None:
        self._longest_term, self._price = limits.longest_term, limits.price
        self._applies = np.isfinite(costs)
        self._shares = shares = weights / weights.sum()
        losses = losses_from(costs / (shares @ costs.min(axis=1)), shares, by_ratio=True)
        regrets = losses - losses.min(axis=1, keepdims=True)
        # Where an algorithm does not apply another is used, which is at most the worst.
        worst = np.where(self._applies, regrets, 0.0).max(axis=1) + shares
        self._all_regrets = np.where(self._applies, regrets, worst[:, None])
        candidates = shortlist(self._all_regrets, np.ones(len(costs)), _MAX_CANDIDATES)
        self._regrets = self._all_regrets[:, candidates]
        self._regrets -= self._regrets.min(axis=1, keepdims=True)

        columns = dict(zip(names, features.T, strict=False))
        self._flags = {name for name, values in columns.items() if is_flag(values)}
        # A flag that is missing is off, as it is to the policy.
        columns |= {name: np.nan_to_num(columns[name]) for name in self._flags}
        distinct = {values.tobytes(): name for name, values in reversed(columns.items())}.values()
        self._columns = {name: columns[name] for name in reversed(distinct)}
        if len(self._columns) > _MAX_COLUMNS:
            every = np.arange(len(costs))
            ranked = self._rate([Term((name,)) for name in self._columns], every)
            kept = list(dict.fromkeys(candidate.cut.term.factors[0] for candidate in ranked))
            self._columns = {name: columns[name] for name in kept[:_MAX_COLUMNS]}
        self.has_kinds = any(
            0 < (values if name in self._flags else np.isnan(values)).mean() < 1
            for name, values in self._columns.items()
        )

    def leaf(self, instances: Indices) -> Leaf:
        regrets, applies = self._all_regrets[instances], self._applies[instances]
        choice = int(regrets.sum(axis=0).argmin())
        # The others are judged where they apply. One that never does comes last.
        means = (regrets * applies).sum(axis=0) / (self._shares[instances] @ applies)
        means[choice] = -1.0
        ranking = np.argsort(means, kind="stable").tolist()
        return Leaf(instances, ranking, float(regrets[:, choice].sum()))

    def split(self, instances: Indices, kinds_first: bool) -> Split[Indices] | None:
        if self._regrets[instances].sum(axis=0).min() <= self._price:
            return None
        ranked = self._rate([Term((name,)) for name in self._columns], instances)
        if not ranked:
            return None
        kinds = (c for c in ranked if self._divides_kinds(c.cut) and c.gain > self._price / 2)
        best = (kinds_first and next(kinds, None)) or self._best_term(ranked, instances)
        if best.gain <= self._price / 2:
            return None
        cut, values = best.cut, self._values(best.cut.term, instances)
        if math.isfinite(cut.threshold):
            threshold = round_threshold(best.values, best.gains, best.gain - self._price / 2)
            cut = cut._replace(threshold=threshold)
        low = np.where(np.isnan(values), cut.missing_is_low, values < cut.threshold)
        if not cut.has_missing:  # should one come, it is taken for a typical instance
            is_typical = 2 * self._shares[instances][low].sum() > self._shares[instances].sum()
            is_off = cut.term.factors[0] in self._flags
            cut = cut._replace(missing_is_low=bool(is_typical or is_off))
        return Split(max(best.gain, ranked[0].gain), cut, instances[low], instances[~low])

    def _divides_kinds(self, cut: Cut) -> bool:
        return math.isinf(cut.threshold) or cut.term.factors[0] in self._flags

    def _best_term(self, ranked: Sequence[_Candidate], instances: Indices) -> _Candidate:
        """A beam search over terms of more and more features, from those of one."""
        names = dict.fromkeys(candidate.cut.term.factors[0] for candidate in ranked)
        sizes = [
            name
            for name in names
            if name not in self._flags and np.nanmin(self._columns[name][instances]) >= 0
        ][:_MAX_SIZES]
        best, margin, beam = ranked[0], 1.0, [Term((name,)) for name in sizes[:_BEAM]]
        for _ in range(self._longest_term - 1):
            terms = dict.fromkeys(longer for term in beam for longer in _longer(term, sizes))
            if not (ranked := self._rate(list(terms), instances)):
                break
            beam = list(dict.fromkeys(candidate.cut.term for candidate in ranked))[:_BEAM]
            margin *= _LONGER_TERM
            if ranked[0].gain > margin * best.gain + self._price:
                best, margin = ranked[0], 1.0
        factors, divisors = best.cut.term
        if divisors and best.values[best.gains.argmax()] < 1:  # 200 reads better than 0.005
            inverse = self._rate([Term(divisors, factors)], instances)
            best = next((c for c in inverse if c.gain >= best.gain - self._price / 2), best)
        return best

    def _rate(self, terms: Sequence[Term], instances: Indices) -> list[_Candidate]:
        """The ways to cut these terms, in order of gain."""
        cuts: list[Cut] = []
        rows: list[Floats] = []
        for term in terms:
            values, name = self._values(term, instances), term.factors[0]
            if not (missing := np.isnan(values)).any():
                if values.min() < values.max():
                    category = name in self._flags and is_category(name, values)
                    cuts.append(Cut(term, 0.0, is_category=category))
                    rows.append(values)
            elif not missing.all():
                if term == Term((name,)):
                    cuts.append(Cut(term, math.inf, has_missing=True))
                    rows.append(missing.astype(float))
                cuts += [Cut(term, 0.0, True, missing_is_low) for missing_is_low in (False, True)]
                rows += [values, np.where(missing, -np.inf, values)]
        found: list[_Candidate] = []
        regrets, shares = self._regrets[instances], self._shares[instances]
        for start in range(0, len(rows), _MAX_COLUMNS):
            part = slice(start, start + _MAX_COLUMNS)
            values, gains = cut_gains(
                np.array(rows[part]), regrets, shares, _MIN_INSTANCES, impurity=_impurity
            )
            found += map(_Candidate, gains.max(axis=1).tolist(), cuts[part], values, gains)
        return sorted(found, key=lambda candidate: -candidate.gain)

    def _values(self, term: Term, instances: Indices) -> Floats:
        above, below = (math.prod(self._columns[n][instances] for n in part) for part in term)
        # As in `above < threshold * below`, which is how an export avoids dividing by zero.
        values: Floats = np.where((above == 0) & (below == 0), np.inf, above / below)
        return values


def _impurity(regrets: Floats) -> Floats:
    """The least regret, and as much of a harmonic sum, which is Gini's index for two algorithms.

    The least alone is blind to a cut after which both sides still choose the same.
    """
    regrets = np.maximum(regrets, 1e-30)
    impurity: Floats = (regrets.min(axis=0) + 1 / (1 / regrets).sum(axis=0)) / 2
    return impurity


def _longer(term: Term, sizes: Sequence[str]) -> list[Term]:
    factors, divisors = term
    terms = [Term(tuple(sorted((*factors, n))), divisors) for n in sizes if n not in divisors]
    terms += [Term(factors, tuple(sorted((*divisors, n)))) for n in sizes if n not in factors]
    # A power of one feature cuts as the feature itself does.
    return [term for term in terms if len({*term.factors, *term.divisors}) > 1]


def _pruned(tree: Tree[Leaf], price: float) -> tuple[Tree[Leaf], float]:
    """The subtree of least regret, with a price on each leaf, and that total."""
    alone = tree.value.regret + price
    if tree.cut:
        sides, totals = zip(*(_pruned(side, price) for side in tree.sides), strict=True)
        if sum(totals) < alone:
            return Tree(tree.value, tree.cut, sides), sum(totals)
    return Tree(tree.value), alone
