"""`yielory export`, and the view of a state that `yielory report` draws."""

import collections
import dataclasses
import enum
import math
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from stores import HOSTILE, BySize, crossover, serving, teach

from yielory import Selector
from yielory.islands.policies import Policy
from yielory.islands.selector.features.columns import FeatureColumns
from yielory.protocol.rules.table import Limits, fit_tree
from yielory.scripts.cli import main
from yielory.scripts.shipping import readers, runtime
from yielory.scripts.shipping.module import write_module
from yielory.scripts.shipping.ruleset import Ruleset
from yielory.scripts.shipping.state_report import state_view

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def exported(path, *options):
    result = invoke("export", path, *options)
    assert result.exit_code == 0, result.output
    module = {}
    exec(result.stdout, module)
    return module


def sizes(rng, count=None):
    return np.round(10 ** rng.uniform(0, 4, count))


def test_a_diagonal_border_is_followed_and_the_state_is_left_alone(tmp_path):
    def costs(features):
        n, k = features["n"], features["k"]
        return {"direct": 100 + n * k, "fft": 20_000 + 5 * (n + k)}

    def draw(rng):
        return {"n": sizes(rng), "k": sizes(rng)}

    with Selector(["direct", "fft"], state=tmp_path / "state", seed=0) as selector:
        teach(selector, draw, costs, 1500)
    (tmp_path / "state.lock").unlink()
    before = (tmp_path / "state").read_bytes()
    choose = exported(tmp_path / "state")["choose"]
    assert invoke("report", tmp_path / "state", "--html", "-").exit_code == 0
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("state", before)]

    rng = np.random.default_rng(1)
    fresh = [draw(rng) for _ in range(300)]
    with Selector(["direct", "fft"], state=tmp_path / "state") as frozen:
        theirs = sum(costs(x)[frozen.policy.explain([*x.values()])["best"]] for x in fresh)
        # Also while it is in use, and by its folder.
        rules = state_view(tmp_path / "state").rules
        assert exported(tmp_path)["choose"]({"n": 2, "k": 2}) == "direct"
    assert sum(costs(x)[choose(x)] for x in fresh) < 1.02 * theirs
    assert sum(rule.share for rule in rules) == pytest.approx(1)
    assert rules[0].when[0].times, "the first cut is on n * k"
    with pytest.raises(TypeError, match="must be a mapping, not list"):
        choose([1, 2])


def test_sequences_with_categories_tuples_and_missing_values(tmp_path):
    def draw(rng):
        hint = None if rng.random() < 0.3 else rng.uniform(1, 2)
        return [str(rng.choice(["rows", "columns"])), (sizes(rng), 3), hint]

    def costs(features):
        order, (size, _), _ = features
        return {"a": size * (1 if order == "rows" else 10), "b": 300}

    with Selector(["a", "b"], state=tmp_path / "state", seed=0) as selector:
        teach(selector, draw, costs, 800)
    choose = exported(tmp_path / "state")["choose"]
    assert choose(["rows", (90, 3), None]) == choose(("rows", ("90", 3), 1.5)) == "a"
    assert choose(["rows", (5000, 3), math.nan]) == choose(["columns", (90, 3), 1.5]) == "b"
    assert {choose(), choose([None] * 3), choose(["new", None, math.inf])} <= {"a", "b"}
    with pytest.raises(ValueError, match="got 2 features, not 3"):
        choose(["rows", 5])


@pytest.mark.parametrize("seed", range(6))
def test_the_module_sends_each_instance_to_its_leaf_despite_zeros_and_missing_values(seed):
    rng, names, module = np.random.default_rng(seed), ("a", "b", "c"), {}
    features = np.where(rng.random((400, 3)) < 0.15, np.nan, rng.integers(0, 12, (400, 3)))
    a, b, c = features.T
    wins = (a < rng.uniform(0.3, 3) * b) ^ (np.isnan(c) | (c * a > 40))
    costs = np.column_stack([np.where(wins, 1.0, 4.0), np.full(400, 2.0)])
    tree = fit_tree(names, features, costs, np.ones(400), Limits(20, 3, 0.001))
    numbered = tree.map(lambda leaf: [str(leaf.instances.tolist())])
    exec(write_module(Ruleset(numbered, "a table", names)), module)
    assert any(cut.term.divisors for cut in tree.cuts())
    for _, leaf in tree.leaves():
        rows = (dict(zip(names, row, strict=True)) for row in features[leaf.instances].tolist())
        assert set(map(module["choose"], rows)) == {str(leaf.instances.tolist())}


def small(a, b, mode="full"):
    return "small", len(b) * (1 if mode == "full" else 1e4)


def large(a, b, mode="full"):
    return "large", 100


def test_choose_takes_the_calls_arguments_and_needs_no_package(tmp_path):
    functions, state = {"small": small, "large": large}, tmp_path / "state"
    with Selector(functions, cost=lambda run: run.value[1], state=state, seed=0) as selector:
        rng = np.random.default_rng(0)
        for size in sizes(rng, 600):
            selector([1.0], np.empty(int(size)), mode=str(rng.choice(["full", "my secret"])))
    Selector(functions, cost=lambda run: run.value[1], state=state).close()  # makes no call
    choose, few, many = exported(state)["choose"], np.empty(5), np.empty(5000)
    assert choose([1.0], few, "full") == choose(mode="full", b=few, a=[1.0]) == "small"
    assert choose([1.0], many, "full") == choose([1.0], b=few, mode="my secret") == "large"
    assert choose(object(), None) in functions
    (tmp_path / "rules.py").write_text(source := invoke("export", state).stdout)
    assert "my secret" not in source
    program = "import rules; print(rules.choose([1.0], memoryview(bytes(5)), 'full'))"
    printed = subprocess.check_output([sys.executable, "-SE", "-c", program], cwd=tmp_path)
    assert printed == b"small\n"


class Order(enum.IntEnum):
    ROWS = 1


@dataclasses.dataclass
class Job:
    size: int
    data: object


Pair = collections.namedtuple("Pair", "left right")
VALUES = [
    *(3, 2.5, True, np.True_, np.float32(4), 10**400, math.inf, None, Order.ROWS, object()),
    *("3", "full", "private", "long" * 20, b"ab", {1: 2}, range(4), iter([])),
    *([], [1, 2], [[1, 2, 3]], [np.ones(2)], (1, "full"), ((1, 2), [3]), tuple(range(9))),
    *(np.ones((2, 3)), np.array(["a"]), np.dtype("f4"), np.int8, float, dict),
    *(sparse.eye(3, format="csr"), sparse.eye(3, format="lil"), Job(5, [1]), Pair(1, (2, 3))),
    *(pd.DataFrame({"dtype": [1]}), pd.Series([1], dtype="category")),
]


@pytest.mark.parametrize("place", ["x", "args[1]", "keyword"])
def test_every_column_is_read_from_arguments_as_the_selector_reads_it(place):
    def function(x=None, *args, mode="full", **kwargs): ...

    def call(value):
        calls = {"x": ((value,), {}), "args[1]": ((0, value), {}), "keyword": ((), {"k": value})}
        return calls[place]

    for taught in VALUES:
        columns = FeatureColumns([function])
        columns.read_call(*call(taught))
        expressions = [readers.from_arguments(name, "=" in name, ["x"]) for name in columns.names]
        for args, kwargs in map(call, VALUES):
            row, scope = columns.read_call(args, kwargs), {"args": args, "kwargs": kwargs}
            for name, expected, expression in zip(columns.names, row, expressions, strict=False):
                wanted = expected == 1 if "=" in name else expected
                found = eval(expression, vars(runtime), scope)
                assert found == pytest.approx(wanted, nan_ok=True), (name, args, kwargs)


def test_every_column_is_read_from_a_mapping_as_the_selector_reads_it():
    values = [3, "4", None, math.inf, Order.ROWS, "a=b", "x" * 500, np.int8, (1, ("rows", None))]
    for key in ("n", 7, "", "#0", "n=1", "y" * 500):
        columns = FeatureColumns()
        for value in values:
            row, ours = columns.read({key: value}), runtime.from_mapping({key: value})
            theirs = {name: x for name, x in zip(columns.names, row, strict=True) if x > 0}
            assert {name: x for name, x in ours.items() if x > 0} == theirs


@pytest.mark.parametrize("text", [HOSTILE, '"""\'\nraise SystemExit #\\', "if", "\u202e\0é"])
def test_users_text_stays_text(tmp_path, text):
    low, high = f"low{text}", f"{text}high"

    def costs(features):
        return {low: features[text] if features["row"] == text else 1e5, high: 100}

    with Selector([low, high], state=tmp_path / "state", seed=0) as selector:
        teach(selector, lambda r: {text: sizes(r), "row": (text, "b")[r.integers(2)]}, costs, 400)
        assert repr(selector).replace("\n  ", "").isprintable()
    choose = exported(tmp_path / "state")["choose"]
    assert choose({text: 3, "row": text}) == low
    assert choose({text: 3000, "row": text}) == choose({text: 3, "row": "b"}) == high
    assert invoke("export", tmp_path / "state").stdout.replace("\n", "").isprintable()


def test_among_gives_the_best_of_those_that_apply(tmp_path):
    def draw(rng):
        return {"size": sizes(rng), "special applies": rng.integers(2)}

    def costs(features):
        # The model is told that it is cheap everywhere, so only the column can rule it out.
        return {"special": 1, "small": 3 + features["size"], "large": 100}

    with Selector(["small", "large", "special"], state=tmp_path / "state", seed=0) as selector:
        selector.remove("special")
        teach(selector, draw, costs, 300)
        selector.add("special")
        teach(selector, draw, costs, 100)
        assert "special if special applies" in repr(selector)
    choose = exported(tmp_path / "state")["choose"]
    assert choose({"size": 70}) == choose({"size": 70}, among=["large", "special"]) == "special"
    assert [choose({"size": n}, among={"small", "large"}) for n in (5, 5000)] == ["small", "large"]
    assert choose({"size": 5}, among=["large"]) == "large"
    for wrong in ([], ["smal"], "small"):
        with pytest.raises(ValueError, match="among must list"):
            choose({"size": 5}, among=wrong)


def test_a_removed_algorithm_is_never_chosen(tmp_path):
    with Selector(["best", "next", "last"], state=tmp_path / "state", seed=0) as selector:
        teach(selector, lambda _: None, lambda _: {"best": -3, "next": 0, "last": 9}, 100)
        selector.remove("best")
    assert exported(tmp_path / "state")["choose"]() == "next"
    assert state_view(tmp_path / "state").algorithms["next"].cost == pytest.approx(0, abs=1)


def test_released_states_are_read(tmp_path):
    with tarfile.open(FIXTURES / "selectors.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    choose = exported(tmp_path / "adaptive.state")["choose"]
    assert [choose({"size": size, "depth": 1}) for size in (10, 10_000)] == ["small", "large"]
    view = state_view(tmp_path / "adaptive.state")
    assert (view.unit, set(view.algorithms)) == ("", {"small", "large"})
    assert exported(tmp_path / "paper.state")["choose"]() == "good"
    assert state_view(tmp_path / "paper.state").credits.records == {"good": 1.0}


def test_a_runs_export_has_its_reports_rules(tmp_path):
    with serving(tmp_path) as address:
        crossover(address)
        functions = {"small": lambda xs, k: len(xs), "large": lambda xs, k: 100}
        options = {"policy": BySize("suits its size"), "cia": address, "task": "calls", "seed": 0}
        with Selector(functions, cost=lambda run: run.value, **options) as selector:
            for size in sizes(np.random.default_rng(0), 400):
                selector(range(int(size)), k=1)
    assert "--task: job, calls" in invoke("export", tmp_path).output
    module = exported(tmp_path, "--task", "job")
    assert module["FEATURES"] == ("size",)
    assert [module["choose"]({"size": size}) for size in (99, 100)] == ["small", "large"]
    choose = exported(tmp_path, "--task", "calls")["choose"]
    assert (choose(range(5), 1), choose(k=1, xs=range(5000))) == ("small", "large")


def test_the_export_of_programs_names_their_features(tmp_path):
    with tarfile.open(FIXTURES / "programs.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    module = exported(tmp_path / "out")
    assert module["FEATURES"] == ("size",) and "The instances were files" in module["__doc__"]
    assert module["choose"]({"size": 9}) in ("copy", "sed")


class Mine(Policy):
    def choose(self, features): ...
    def observe(self, features, attempts, credit): ...


def test_what_cannot_be_used_is_refused_with_the_cause(tmp_path):
    Selector(["a", "b"], state=(fresh := tmp_path / "fresh")).close()
    Selector(["a", "b"], state=tmp_path / "custom", policy=Mine()).close()
    (tmp_path / "cut").write_bytes(fresh.read_bytes()[:-1])
    for cause, *arguments in [
        ("no run yet", "export", fresh),
        ("no such file", "export", tmp_path / "absent"),
        ("holds no run", "export", tmp_path),
        ("is damaged", "export", tmp_path / "cut"),
        ("custom policy", "report", tmp_path / "custom"),
        ("--task is for a run", "export", fresh, "--task", "job"),
        ("keeps no episodes", "report", fresh, "--csv", "-"),
        ("the state file itself", "report", fresh, "--html", fresh),
    ]:
        result = invoke(*arguments)
        assert result.exit_code and cause in result.stderr and not result.stdout
