"""A selector's `repr`: what is used when, in a few short lines."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from yielory.islands.selector.chooser import Chooser
from yielory.islands.selector.learned.rules import (
    BRIEF,
    current_algorithm,
    fit_rules,
    is_too_soon,
)
from yielory.protocol.limits import clip
from yielory.protocol.rules.tree import Cut, Tree
from yielory.protocol.runs import condition_name

_LOCK_SECONDS = 0.2
_NAME_LENGTH, _LINE_LENGTH, _LISTED = 40, 100, 6
_ROUGH = 0.03  # of the cost: what the short rules may lose before they are called rough


def summarise(title: str, find_chooser: Callable[[], Chooser]) -> str:
    """Never raises: debuggers and error messages ask for it, whatever state the selector is in."""
    try:
        chooser = find_chooser()
        if not chooser.lock.acquire(timeout=_LOCK_SECONDS):
            return f"<{title}: busy in another thread>"
        try:
            clauses = _clauses(chooser)
        finally:
            chooser.lock.release()
    except Exception:
        return f"<{title}>"
    if len(line := f"<{title}: {', '.join(clauses)}>") <= _LINE_LENGTH:
        return line
    return f"<{title}:\n  " + ",\n  ".join(clauses) + ">"


def _clauses(chooser: Chooser) -> list[str]:
    policy, held = chooser.policy, chooser.repertoire.held
    if len(held) == 1 and not chooser.repertoire.importable:
        return [f"always {_shown(held[0])}"]
    if (beliefs := policy.beliefs()) is None:
        if current := current_algorithm(policy):
            return [f"{_shown(current)} for now, by the {_shown(policy.name)} policy"]
        return [f"{_listed(held)}, by the {_shown(policy.name)} policy"]
    if is_too_soon(beliefs) or not (rules := fit_rules(beliefs, chooser.columns.names, BRIEF)):
        return [f"too soon to tell when to use {_listed(held)}"]
    flags = {condition_name(name) for name in beliefs.records}
    *branches, (last, _) = (
        (name, " or ".join(" and ".join(tests) for _, tests in group))
        for name, group in groupby(_branches(rules.rankings(), (), flags), itemgetter(0))
    )
    clauses = [f"{name} if {tests}" for name, tests in branches] + [last]
    clauses[1:] = [f"else {clause}" for clause in clauses[1:]]
    is_rough = sum(leaf.regret for _, leaf in rules.tree.leaves()) > _ROUGH
    if not branches:
        clauses[0] = f"{'mostly' if is_rough else 'always'} {last}"
    elif is_rough:
        clauses[0] = f"roughly {clauses[0]}"
    if untried := [name for name in held if name not in beliefs.algorithms]:
        clauses.append(f"with no run yet of {_listed(untried)}")
    return clauses


def _branches(
    tree: Tree[list[str]], tests: tuple[str, ...], flags: set[str]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Of these, the first whose tests all hold is meant. So a failed test need not be repeated."""
    if (cut := tree.cut) is None:
        yield _shown(tree.value[0]), tests
        return
    # The side with fewer rules goes first, since each of them repeats the test.
    (first, test), (second, _) = sorted(
        zip(tree.sides, _tests(cut, flags), strict=True),
        key=lambda side: (not side[1], len(side[0].cuts())),
    )
    yield from _branches(first, (*tests, test), flags)
    yield from _branches(second, tests, flags)


def _tests(cut: Cut, flags: set[str]) -> tuple[str, str]:
    """For the low side and the high. Empty for one that is better left to an `else`."""
    factors, divisors = ([_feature(name) for name in part] for part in cut.term)
    term = " / ".join([" * ".join(factors), *divisors])
    if cut.is_category or cut.term.factors[0] in flags:
        return "", term
    if math.isinf(cut.threshold):
        return f"{term} is given", f"{term} is missing"
    low, high = (f"{term} {relation} {cut.threshold:.10g}" for relation in ("<", ">="))
    if cut.has_missing:
        return ("", high) if cut.missing_is_low else (low, "")
    return low, high


def _feature(name: str) -> str:
    return _shown(re.sub(r"^#(\d+)", r"features[\1]", name))


def _listed(names: Sequence[str]) -> str:
    shown = [_shown(name) for name in names[:_LISTED]]
    if len(names) > _LISTED:
        shown.append(f"{len(names) - _LISTED} more")
    return f"{', '.join(shown[:-1])} or {shown[-1]}" if shown[1:] else shown[0]


def _shown(name: str) -> str:
    name = clip(name, _NAME_LENGTH)
    return name if name.isprintable() else repr(name)
