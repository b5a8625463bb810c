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
