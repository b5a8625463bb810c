"""Writes rules as a Python module that needs only the standard library."""

import math
import textwrap
from collections.abc import Iterator, Mapping

from yielory.protocol.rules.tree import Cut, Tree
from yielory.protocol.runs import condition_name, positional_width
from yielory.scripts.shipping import readers, runtime
from yielory.scripts.shipping.ruleset import Ruleset
from yielory.scripts.shipping.source import WIDTH, constant, definitions, literal, variable

_NAMESPACE = vars(runtime)
_RESERVED = {*_NAMESPACE, "args", "kwargs", "features", "row", "among", "names", "ALGORITHMS"}

_FROM_ARGUMENTS = (
    "Give `choose` the call's arguments, by position or by keyword. One that is left out, or is "
    "of another kind, counts as missing."
)
_FROM_MAPPING = (
    "Give `choose` a mapping of features, as for `ask`. FEATURES has the names that were met: "
    "`name=value` is a category of `name`, and `name[0]` a part of a tuple. Any may be missing."
)
_FROM_SEQUENCE = "Give `choose` a sequence of {width} features, as for `ask`. Any may be None."
_FROM_FILES = (
    "The instances were files. Unless a `features` command gave others, `size` is in bytes, "
    "`folder` is the file's folder as it was given, and `extension` is in lower case, with its dot."
)
_WITHOUT_FEATURES = "No feature bears on the choice, so `choose` takes anything."
_AMONG = "Some algorithms do not always apply. `{keyword}` names those that do; by default all."


def write_module(rules: Ruleset) -> str:
    algorithms = sorted(rules.tree.value)
    conditional = {
        column: name for name in algorithms if (column := condition_name(name)) in rules.features
    }
    features = tuple(column for column in rules.features if column not in conditional)
    used = [column for column in rules.tree.features() if column not in conditional]
    categories = {cut.term.factors[0] for cut in rules.tree.cuts() if cut.is_category}
    constants, body = [constant("ALGORITHMS", algorithms)], []
    # As in a selector, named features may have been pooled with unnamed ones.
    width = positional_width(features) * all(column.startswith("#") for column in used)

    keyword = "among_" if "among" in (rules.parameters or ()) else "among"
    option = f"{keyword}: Collection[str] | None = None, " if conditional else ""
    if rules.parameters is not None or not features:
        signature = f"*args: Any, {option}**kwargs: Any"
        notes = [_FROM_ARGUMENTS if features else _WITHOUT_FEATURES]
    else:
        signature = f"features: Any = None{option and ', *, '}{option.removesuffix(', ')}"
        notes = [_FROM_SEQUENCE.format(width=width) if width else _FROM_MAPPING]
        notes += [_FROM_FILES] * rules.is_for_files
        constants += [constant("FEATURES", features)] * (not width)
        reader = f"from_sequence(features, {width})" if width else "from_mapping(features)"
        body += [f"row = {reader}"] * bool(used)
    if conditional:
        notes.append(_AMONG.format(keyword=keyword))
        body.insert(0, f"names = candidates({keyword}, ALGORITHMS)")

    values = {column: f"{literal(name)} in names" for column, name in conditional.items()}
    for column in used:
        values[column] = variable(column, {*_RESERVED, *values.values()})
        if rules.parameters is None:
            expression = readers.from_row(column, column in categories)
        else:
            expression = readers.from_arguments(column, column in categories, rules.parameters)
        body.append(f"{values[column]} = {expression}")
    if used:
        body += ["", "# A missing value is NaN, with which every comparison is false."]
    body += _statements(rules.tree, values, conditional)

    choose = f'def choose({signature}) -> str:\n    """The name of the algorithm to use."""\n'
    choose += textwrap.indent("\n".join(body), "    ")
    imports, helpers = definitions(choose, _NAMESPACE)
    paragraphs = [f"Which algorithm to use when. Written by `yielory export`, from {rules.origin}."]
    docstring = "\n\n".join(textwrap.fill(text, WIDTH - 4) for text in paragraphs + notes)
    head = "\n\n".join([f'"""{docstring}\n"""', "\n".join(imports), "\n".join(constants)])
    if helpers:
        helpers.insert(0, "# The rest reads the features as the selector did.")
    return "\n\n\n".join([head, choose, *helpers]) + "\n"


def _statements(
    tree: Tree[list[str]], values: Mapping[str, str], conditional: Mapping[str, str]
) -> Iterator[str]:
    while cut := tree.cut:
        test, is_low = _test(cut, values, conditional)
        yield f"if {test}:"
        for line in _statements(tree.sides[not is_low], values, conditional):
            yield f"    {line}"
        tree = tree.sides[is_low]
    if conditional:
        yield f"return first(names, {', '.join(map(literal, tree.value))})"
    else:
        yield f"return {literal(tree.value[0])}"


def _test(cut: Cut, values: Mapping[str, str], conditional: Mapping[str, str]) -> tuple[str, bool]:
    """And whether it holds on the low side."""
    factors, divisors = ([values[column] for column in part] for part in cut.term)
    if cut.is_category or cut.term.factors[0] in conditional:
        return factors[0], False
    if math.isinf(cut.threshold):
        return f"math.isnan({factors[0]})", False
    is_whole = cut.threshold.is_integer() and abs(cut.threshold) < 1e15
    threshold = f"{int(cut.threshold):_}" if is_whole else repr(cut.threshold)
    relation = ">=" if cut.missing_is_low else "<"
    test = f"{' * '.join(factors)} {relation} {' * '.join([threshold, *divisors])}"
    return test, not cut.missing_is_low
