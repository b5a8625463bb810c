"""From a column's name to an expression that reads it, with the functions of `runtime`."""

import re
from collections.abc import Sequence

from yielory.scripts.shipping.source import literal

_PATH = re.compile(r"([^.\[]+)((?:\.\w+|\[\d{1,3}\])*)")
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


def from_row(column: str, is_category: bool) -> str:
    name = literal(column)
    return f"row.get({name}) == 1" if is_category else f"row.get({name}, math.nan)"


def from_arguments(column: str, is_category: bool, parameters: Sequence[str]) -> str:
    """For names such as `k`, `len(xs[0])`, `a.shape[1]` and `job.mode=fast`."""
    if is_category:
        path, _, category = column.partition("=")
        return f"is_category({_value(path, parameters)}, {literal(category)})"
    if found := re.fullmatch(r"len\((.+)\)", column):
        return f"length({_value(found[1], parameters)})"
    if found := re.fullmatch(r"(.+)\.shape\[(\d{1,3})\]", column):
        return f"axis({_value(found[1], parameters)}, {int(found[2])})"
    return f"number({_value(column, parameters)})"


def _value(path: str, parameters: Sequence[str]) -> str:
    found = _PATH.fullmatch(path)
    root, steps = (found[1], _STEP.findall(found[2])) if found else (path, [])
    if root in parameters:
        value = f"argument(args, kwargs, {parameters.index(root)}, {literal(root)})"
    elif root == "args" and steps and steps[0][1]:
        value = f'argument(args, kwargs, {int(steps.pop(0)[1])}, "")'
    elif re.fullmatch(r"~[0-9a-f]{4}", root):
        value = f"hidden_keyword(kwargs, {literal(root)})"
    else:
        value = f"argument(args, kwargs, None, {literal(root)})"
    for name, index in steps:
        value = f"field({value}, {literal(name)})" if name else f"item({value}, {int(index)})"
    return value
