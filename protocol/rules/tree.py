"""A binary decision tree, how it is grown, and its leaves as lists of conditions."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")
U = TypeVar("U")


class Term(NamedTuple):
    """The product of some features, divided by the product of others."""

    factors: tuple[str, ...]
    divisors: tuple[str, ...] = ()


class Cut(NamedTuple):
    """On the low side the term is below the threshold. An infinite one asks if it is known."""

    term: Term
    threshold: float
    has_missing: bool = False  # the term was missing for some of the instances that it divided
    missing_is_low: bool = False
    is_category: bool = False  # the term is one column called NAME=VALUE, of ones and zeros


class Condition(msgspec.Struct, frozen=True):
    """With neither bound, it says only whether the feature is missing."""

    feature: str
    at_least: float | None = None
    below: float | None = None
    or_missing: bool = False
    times: tuple[str, ...] = ()  # other features, by which it is first multiplied
    over: tuple[str, ...] = ()  # and divided
    is_category: bool = False


class Split(NamedTuple, Generic[T]):
    gain: float
    cut: Cut
    low: T
    high: T


@dataclass
class Tree(Generic[T]):
    value: T
    cut: Cut | None = None
    sides: "tuple[Tree[T], ...]" = ()  # low and high, if there is a cut

    def map(self, function: Callable[[T], U]) -> "Tree[U]":
        return Tree(function(self.value), self.cut, tuple(s.map(function) for s in self.sides))

    def cuts(self) -> list[Cut]:
        return [self.cut, *self.sides[0].cuts(), *self.sides[1].cuts()] if self.cut else []

    def features(self) -> list[str]:
        """Those that it tests, each once."""
        terms = [cut.term for cut in self.cuts()]
        return list(dict.fromkeys(name for term in terms for part in term for name in part))

    def leaves(self, when: tuple[Condition, ...] = ()) -> Iterator[tuple[tuple[Condition, ...], T]]:
        """Each leaf's value, after the conditions that lead to it."""
        if self.cut is None:
            yield when, self.value
        else:
            for is_low, side in zip((True, False), self.sides, strict=True):
                yield from side.leaves(_narrowed(when, self.cut, is_low))


def grow(root: T, split: Callable[[T], Split[T] | None], most_leaves: int) -> Tree[T]:
    """Always splits the leaf that gains most."""
    tree = Tree(root)
    splits: list[tuple[Tree[T], Split[T]]] = []
    fresh: tuple[Tree[T], ...] = (tree,)
    for _ in range(most_leaves - 1):
        splits += [(leaf, found) for leaf in fresh if (found := split(leaf.value))]
        if not splits:
            break
        leaf, best = splits.pop(max(range(len(splits)), key=lambda place: splits[place][1].gain))
        leaf.cut, leaf.sides = best.cut, (Tree(best.low), Tree(best.high))
        fresh = leaf.sides
    return tree


def _narrowed(when: tuple[Condition, ...], cut: Cut, is_low: bool) -> tuple[Condition, ...]:
    """Bounds on the same term are merged into one condition."""
    (feature, *times), over = cut.term
    blank = Condition(feature, times=tuple(times), over=over, is_category=cut.is_category)
    former = next((c for c in when if Term((c.feature, *c.times), c.over) == cut.term), blank)
    condition = former if is_low else blank
    if math.isfinite(cut.threshold):
        bound = {"below" if is_low else "at_least": cut.threshold}
        condition = msgspec.structs.replace(former, **bound)
    or_missing = cut.has_missing and cut.missing_is_low == is_low
    rest = (other for other in when if other is not former)
    return *rest, msgspec.structs.replace(condition, or_missing=or_missing)
