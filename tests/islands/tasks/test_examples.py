import shutil
from pathlib import Path

import pytest
from user_files import output_of, results

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_sat_solvers_answer_formulas_of_every_family(commands, tmp_path):
    pytest.importorskip("pysat")
    summary = commands.json("up", EXAMPLES / "sat.py", "--islands=1", "--episodes=25", "--out=out")
    assert (summary["episodes"], summary["unsolved"], len(summary["groups"])) == (25, 0, 5)
    assert {row["answer"] == "unsatisfiable" for row in results(tmp_path).values()} == {
        True,
        False,
    }


def test_islands_with_unlike_links_end_on_unlike_codecs(tmp_path):
    printed = output_of(EXAMPLES / "link_speeds.py", tmp_path)
    ends = [line.partition(",")[0] for line in printed.splitlines()]
    assert ends == ["satellite: bz2", "broadband: zlib", "datacentre: none"]


def test_the_service_leaves_a_slow_back_end_and_returns_to_it(tmp_path):
    lines = output_of(EXAMPLES / "service.py", tmp_path).splitlines()
    busiest = [line.split()[:2] for line in lines]
    assert busiest == [["healthy:", "cache"], ["degraded:", "replica"], ["recovered:", "cache"]]


def test_a_package_ships_what_it_learned(tmp_path, monkeypatch):
    root = shutil.copytree(EXAMPLES / "shipping", tmp_path / "shipping")
    with monkeypatch.context() as learning:
        learning.setenv("SMALLEST_LEARN", "1")
        output_of(root / "learn.py", tmp_path)
    (root / "smallest" / "learned.state.lock").unlink()
    shipped = {path: path.read_bytes() for path in root.glob("smallest/learned*")}
    (root / "use.py").write_text(
        "from smallest import smallest\n"
        "print(smallest([3.0, 1.0, 2.0], 2))\n"
        "for k in (10, 4000):\n"
        "    features = {'len(values)': 5000, 'k': k, 'by_minimum applies': 0}\n"
        "    print(smallest.ask(features).algorithm)\n"
    )
    assert output_of(root / "use.py", tmp_path).splitlines() == [
        "[1.0, 2.0]",
        "by_heap",
        "smallest",
    ]
    assert {path: path.read_bytes() for path in root.glob("smallest/learned*")} == shipped
