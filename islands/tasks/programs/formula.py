"""A cost that is arithmetic over what was measured of an attempt."""

import ast
import math
from collections.abc import Mapping

from simpleeval import InvalidExpression, SimpleEval

from yielory.protocol.errors import InputError

NAMES = ("seconds", "cpu_seconds", "input_bytes", "output_bytes", "value")
FUNCTIONS = {"min": min, "max": max, "abs": abs, "log": math.log, "sqrt": math.sqrt}
MAX_LENGTH = 500
_ARITHMETIC = (
    ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load,
    ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd,
)  # fmt: skip


class CostFormula:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        try:
            self._tree = self._parse()
            self._evaluate(dict.fromkeys(NAMES, 1.0))
        except ArithmeticError:
            pass  # perhaps only with these numbers
        except (SyntaxError, TypeError, RecursionError) as error:
            raise InputError(
                f"cannot use the cost formula {text!r}: {error.args[0]}. It may have numbers, "
                f"+ - * / **, {', '.join(NAMES)}, and the functions {', '.join(FUNCTIONS)}"
            ) from None
        self.has_value = any(getattr(node, "id", "") == "value" for node in ast.walk(self._tree))

    def __call__(self, values: Mapping[str, float]) -> float:
        """NaN where it has no value, as after a division by zero."""
        try:
            return self._evaluate(values)
        except (ArithmeticError, TypeError):
            return math.nan

    def _evaluate(self, values: Mapping[str, float]) -> float:
        try:
            evaluator = SimpleEval(functions=FUNCTIONS, names=values)
            result = evaluator.eval(self.text, self._tree)
        except (InvalidExpression, ValueError) as error:
            raise ArithmeticError from error
        return math.nan if isinstance(result, complex) else float(result)

    def _parse(self) -> ast.expr:
        if len(self.text) > MAX_LENGTH or "\0" in self.text:
            raise SyntaxError(f"it is not text of at most {MAX_LENGTH} characters")
        tree = ast.parse(self.text, mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and type(node.value) in (int, float):
                node.value = float(str(node.value))  # a power of integers could take for ever
            elif not isinstance(node, _ARITHMETIC):
                raise SyntaxError("it is not arithmetic")
            elif isinstance(node, ast.Name) and node.id not in (*NAMES, *FUNCTIONS):
                raise SyntaxError(f"there is no {node.id!r}")
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") not in FUNCTIONS:
                raise SyntaxError(f"{ast.unparse(node.func)} is no function")
        return tree
