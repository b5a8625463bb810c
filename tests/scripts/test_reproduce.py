import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from yielory.scripts.cli import main
from yielory.scripts.reproduce.results import Claim, ResultTable, SampleMean


def without(package, *arguments, cwd, setup="pass"):
    """Run the command where a package cannot be imported."""
    program = (
        f"import sys; sys.modules[{package!r}] = None; {setup}; "
        "import yielory.scripts.cli as c; c.main()"
    )
    command = [sys.executable, "-c", program, "reproduce", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def reproduced(name, folder, figures):
    image = pytest.importorskip("matplotlib.image")
    arguments = ["reproduce", name, "--quick", "--seeds", "2", "--json", "--out", str(folder)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    record = json.loads(result.stdout)
    assert record == json.loads((folder / f"{name}.json").read_text())
    assert [Path(path).stem for path in record["figures"]] == figures
    for path in record["figures"]:
        assert (image.imread(path)[..., :3] < 0.9).any(axis=-1).mean() > 0.03
    return record["tables"]


@pytest.mark.parametrize("seeds", [2, 3, 6, 9, 16, 40, 100])
def test_intervals_are_students(seeds):
    stats = pytest.importorskip("scipy.stats")
    samples = np.random.default_rng(seeds).normal(size=seeds)
    low, high = stats.ttest_1samp(samples, 0).confidence_interval()
    estimate = SampleMean.of(samples)
    assert (estimate.mean, estimate.margin) == pytest.approx(
        ((low + high) / 2, (high - low) / 2), 5e-3
    )


@pytest.mark.parametrize(
    ("less", "verdict"),
    [([0, 9, 99], "holds"), ([2, 11, 101], "contradicted"), ([0, 11, 99], "no clear difference")],
)
def test_a_verdict_follows_from_paired_differences(less, verdict):
    assert Claim.exceeds("", "", [1, 10, 100], less).verdict == verdict


def test_a_table_is_markdown():
    rows = {"a": {"x": SampleMean(1234.5, 20.4), "y": "so"}, "b": {"x": 0.5, "y": "no", "z": 1000}}
    assert ResultTable("Title", "name", rows).markdown().splitlines()[2:] == [
        "| name |          x | y   |     z |",
        "| ---- | ---------: | --- | ----: |",
        "| a    | 1,234 ± 20 | so  |     - |",
        "| b    |       0.50 | no  | 1,000 |",
    ]


def test_sorting(tmp_path, monkeypatch):
    monkeypatch.setattr("yielory.scripts.reproduce.sorting.EPISODES", 150)
    tables = reproduced("sorting", tmp_path, ["sorting-figure-3", "sorting-figure-4"])
    credit, cost = (
        {name: row[column]["mean"] for name, row in tables["overall"].items()}
        for column in ("credit per episode", "cost / oracle")
    )
    assert credit["paper"] > credit["greedy"]
    assert min(cost.values()) >= 1
    assert cost["adaptive"] < cost["paper"] < cost["always counting"]
    switches = tables["switches"]
    assert (
        switches["greedy, G-Island"]["I2"]["mean"] > 10 * switches["paper, G-Island"]["I2"]["mean"]
    )
    assert tables["credits"]["paper"]["I1 published"] == 16019


def test_robot(tmp_path, monkeypatch):
    pytest.importorskip("pymunk")
    monkeypatch.setattr("yielory.scripts.reproduce.robot.QUICK_EPISODES", 30)
    monkeypatch.setattr("yielory.scripts.reproduce.robot.LATE", 20)
    figures = ["robot-figure-5", "robot-paths", "robot-collisions"]
    rows = reproduced("robot", tmp_path, figures)["overall"]
    aimless = rows.pop("random driver")
    assert len(rows) == 11
    for row in rows.values():
        assert row["credit"]["mean"] > 3 * aimless["credit"]["mean"]
        assert row["collisions, last 20"]["mean"] < aimless["collisions, last 20"]["mean"]


def test_without_matplotlib_it_still_gives_tables(tmp_path):
    shorter = "from yielory.scripts.reproduce import sorting; sorting.EPISODES = 20"
    result = without("matplotlib", "sorting", "--seeds", "2", cwd=tmp_path, setup=shorter)
    assert result.returncode == 0
    assert "pip install 'yielory[plots]'" in result.stderr
    assert "| paper, G-Island" in result.stdout
    assert result.stdout == (tmp_path / "runs/papers/sorting.md").read_text(encoding="utf-8")


def test_without_pymunk_the_robot_says_what_to_install(tmp_path):
    result = without("pymunk", "robot", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "Error: the simulated robot needs pymunk: pip install 'yielory[robot]'"
    ]
    assert not list(tmp_path.iterdir())
