"""`choose`, lists of functions and methods."""

import inspect
import json
import pickle
import subprocess
import sys
from functools import partial

import pytest

import yielory
from yielory import Selector
from yielory.protocol.errors import InputError


@yielory.choose
def scaled(value: int, *, by: int = 2) -> int:
    """Multiplies."""
    return value * by


@scaled.register
def by_adding(value, *, by=2):
    return sum([value] * by)


def test_it_looks_like_the_first_function():
    assert isinstance(scaled, Selector)
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Multiplies.")
    assert str(inspect.signature(scaled)) == "(value: int, *, by: int = 2) -> int"
    assert scaled.algorithms == ["scaled", "by_adding"]
    assert inspect.isfunction(by_adding)
    assert [scaled(n, by=3) for n in range(60)] == list(range(0, 180, 3))
    assert all(belief["runs"] for belief in scaled.explain({"value": 5})["algorithms"].values())
    copy = pickle.loads(pickle.dumps(scaled))
    assert (copy(4), copy.__doc__) == (8, "Multiplies.")


def test_nothing_is_opened_before_the_first_use(tmp_path):
    square = yielory.choose(state=tmp_path / "new" / "state")(lambda x: x * x)
    square.register(name="power")(lambda x: x**2)
    assert not list(tmp_path.iterdir())
    with square:
        assert [square(3) for _ in range(40)] == [9] * 40
    again = yielory.choose(state=tmp_path / "new" / "state")(lambda x: x * x)
    again.register(name="power")(lambda x: x**2)
    assert "too soon" not in repr(again)
    assert again.explain()["algorithms"]["<lambda>"]["runs"] > 0


def test_decorated_functions_can_be_isolated():
    @yielory.choose(timeout=20)
    def halve(n):
        raise ValueError("never")

    @halve.register(when=lambda n: n > 1)
    def by_shifting(n):
        return n >> 1

    @halve.register
    def only_small(n):
        return 0 if n < 2 else NotImplemented

    with halve:
        assert [halve(n) for n in range(12)] == [n // 2 for n in range(12)]


def test_methods_bind_but_a_mapping_stays_an_attribute():
    class Bag:
        plain = Selector({"abs": abs})

        def __init__(self, items):
            self.items = items

        @yielory.choose
        def count(self, item):
            return self.items.count(item)

        @count.register
        def by_loop(self, item):
            return sum(it == item for it in self.items)

    bag = Bag([1, 2, 1])
    assert [bag.count(1) for _ in range(30)] == [2] * 30
    assert Bag.count(Bag([5]), 5) == 1
    assert str(inspect.signature(bag.count)) == "(item)"
    assert bag.count.algorithms == ["count", "by_loop"]
    assert bag.plain(-1) == 1


def test_a_run_has_the_keyword_arguments():
    seen = []
    selector = Selector([by_adding], cost=lambda run: seen.append((run.args, run.kwargs)) or 1)
    selector(3, by=4)
    assert seen == [((3,), {"by": 4})]


@pytest.mark.parametrize(
    ("functions", "message"),
    [([lambda: 1, lambda: 2], "listed twice; give a mapping"), ([partial(abs)], "no __name__")],
)
def test_listed_functions_need_names_of_their_own(functions, message):
    with pytest.raises(InputError, match=message):
        Selector(functions)


def test_an_unknown_feature_is_named_with_the_known_ones():
    selector = Selector(["a", "b"])
    assert selector.explain({"anything": 1})["best"] is None
    selector.tell(selector.ask({"n": 3, "mode": "x", "pair": (1, 2)}), 1.0)
    assert selector.explain({"n": 4, "mode": "new", "pair": (0, 0)})["best"] == "a"
    for features in ({"size": 3}, {"size": None}):
        with pytest.raises(InputError, match=r"'size'.*n, mode=x, pair\[0\], pair\[1\]$"):
            selector.explain(features)


TYPED = """
import yielory

@yielory.choose
def plain(a: int, b: str = "") -> float: return 0.0

@yielory.choose(timeout=5)
async def fetch(url: str) -> bytes: return b""

@plain.register(when=lambda a, b="": a > 0)
def other(a: int, b: str = "") -> float: return 1.0

class Bag:
    @yielory.choose
    def count(self, item: int) -> int: return 0

names: yielory.Selector = yielory.Selector(["a", "b"])
mixed = yielory.Selector({"one": other, "two": lambda *args: 2.0})
listed = yielory.Selector([other])
overloaded = yielory.Selector([sum, max])

async def main() -> None:
    fine: tuple[float, bytes, int] = plain(1, b="x"), await fetch("u"), Bag().count(3)
    print(fine, listed(1) + mixed(1), names.ask().algorithm)
    plain("1")  # wrong
    print(len(plain(1)))  # wrong
    await fetch(3)  # wrong
    Bag().count("x")  # wrong
    listed("1")  # wrong
"""


def test_type_checkers_see_the_arguments_and_the_result(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--output=json", "typed.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    found = [json.loads(line) for line in done.stdout.splitlines()]
    wrong = {number for number, line in enumerate(TYPED.split("\n"), 1) if "# wrong" in line}
    assert {error["line"] for error in found if error["file"] == "typed.py"} == wrong, found
