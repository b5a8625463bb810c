"""Pieces of Python source: literals, names for variables, and functions with all that they need."""

import ast
import inspect
import keyword
import re
import sys
from collections.abc import Collection, Iterable
from types import FunctionType, ModuleType
from typing import Any

WIDTH = 100
_LONGEST_NAME = 40


def literal(text: str) -> str:
    """Users' text enters a module only through this, or as `variable`'s letters and digits."""
    quoted = repr(text)
    return quoted if '"' in quoted else f'"{quoted[1:-1]}"'


def constant(name: str, texts: Iterable[str]) -> str:
    items = [literal(text) for text in texts]
    if len(line := f"{name} = ({', '.join(items)}{',' * (len(items) == 1)})") <= WIDTH:
        return line
    return "\n".join([f"{name} = (", *(f"    {item}," for item in items), ")"])


def variable(column: str, taken: Collection[str]) -> str:
    words = re.findall(r"[A-Za-z0-9]+", column.replace("=", " is "))
    stem = "_".join(words)[:_LONGEST_NAME].rstrip("_")
    if not stem[:1].isalpha():
        stem = f"feature_{stem}".rstrip("_")
    name, number = stem, 1
    while name in taken or keyword.iskeyword(name):
        number += 1
        name = f"{stem}_{number}"
    return name


def definitions(code: str, namespace: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The imports and the definitions that `code` needs, were it to run in this namespace."""
    modules: set[str] = set()
    members: dict[str, set[str]] = {}
    blocks: dict[str, str] = {}

    def collect(code: str, namespace: dict[str, Any]) -> None:
        for name in _globals_of(code):
            if name in blocks or name not in namespace:
                continue
            value = namespace[name]
            if isinstance(value, ModuleType):
                modules.add(value.__name__)
            elif isinstance(value, FunctionType):
                blocks[name] = inspect.getsource(value).rstrip()
                collect(blocks[name], value.__globals__)
            elif origin := _standard_origin(name, namespace["__name__"]):
                members.setdefault(origin, set()).add(name)
            elif isinstance(value, tuple):  # of classes
                blocks[name] = f"{name} = ({', '.join(cls.__name__ for cls in value)})"
                collect(blocks[name], namespace)
            else:
                blocks[name] = f"{name} = {value!r}"

    collect(code, namespace)
    imports = [f"import {module}" for module in sorted(modules)]
    imports += [f"from {m} import {', '.join(sorted(members[m]))}" for m in sorted(members)]
    constants = [block for block in blocks.values() if not block.startswith("def ")]
    functions = [block for block in blocks.values() if block.startswith("def ")]
    return imports, ["\n".join(constants)] * bool(constants) + functions


def _globals_of(code: str) -> list[str]:
    """The names that it reads and does not itself bind."""
    nodes = list(ast.walk(ast.parse(code)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return [node.id for node in names if node.id not in bound]


def _standard_origin(name: str, module: str) -> str | None:
    """The standard module from which this one imports the name."""
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            origin = node.module or ""
            return origin if origin.partition(".")[0] in sys.stdlib_module_names else None
    return None
