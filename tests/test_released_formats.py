"""Files that an earlier release wrote open whole and resume. See fixtures/v1/make.sh."""

import csv
import gzip
import json
import os
import runpy
import tarfile
from collections import Counter
from pathlib import Path

import pytest

import yielory
from yielory import Selector
from yielory.kernels import table

V1 = Path(__file__).parent / "fixtures" / "v1"
RESUME = ("--islands=1", "--no-dashboard")
PROGRAMS = (
    *("--algo", "copy=sh -c 'echo {} >> .seen; ! grep -q hard {} && cat {}'"),
    *("--algo", "sed=sh -c 'echo {} >> .seen; ! grep -q hard {} && sed -n p {}'"),
)


def unpack(name, folder):
    with tarfile.open(V1 / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")


def answers(folder):
    """In the order of the instances; None for one that is unsolved."""
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return [
            (folder / row["answer_file"]).read_text("utf-8")
            if row["answer_file"]
            else row["answer"] or None
            for row in csv.DictReader(file)
        ]


def seen(folder):
    return sorted((folder / ".seen").read_text("utf-8").splitlines())


def test_an_adaptive_selector_still_knows_what_is_best_where(tmp_path, caplog):
    unpack("selectors", tmp_path)
    for _ in range(2):  # as it was released, and as this release saves it
        with Selector(["small", "large"], state=tmp_path / "adaptive.state", seed=1) as selector:
            for size, best in [(10, "small"), (10_000, "large")] * 5:
                choice = selector.ask({"depth": 1, "size": size})
                assert choice.algorithm == best
                selector.tell(choice, size if best == "small" else 300 + size / 100)
    assert not caplog.text


def test_a_paper_selector_goes_on_where_it_was(tmp_path, caplog):
    unpack("selectors", tmp_path)
    with Selector(["poor", "good"], policy="paper", state=tmp_path / "paper.state") as selector:
        beliefs = selector.explain()
        assert (beliefs["yielons"], beliefs["credits"]) == (pytest.approx(60.27054), [100] * 5)
        assert selector.ask().algorithm == "good"
    assert not caplog.text


@pytest.mark.parametrize(
    ("archive", "run", "unsolved", "cost", "chosen"),
    [
        ("programs", "out", 1, 0.023162, {"copy": 3, "sed": 1}),
        ("functions", "mixed", 0, 4.7107e-4, {"show": 2, "same": 2}),
        ("functions", "words", 0, 5.1538e-4, {"show": 3, "same": 1}),
    ],
)
def test_a_run_opens_whole(commands, tmp_path, archive, run, unsolved, cost, chosen):
    unpack(archive, tmp_path)
    episodes = yielory.load(tmp_path / run)
    assert Counter(episodes["algorithm"]) == chosen
    assert list(episodes["outcome"]).count("failed") == unsolved
    assert episodes["cost"].sum() == pytest.approx(cost, rel=1e-4)
    commands.run("report", run)
    assert f'"episodes":4,"unsolved":{unsolved}' in (tmp_path / run / "report.html").read_text(
        "utf-8"
    )


def test_a_run_of_programs_resumes(commands, tmp_path):
    unpack("programs", tmp_path)
    for path in (tmp_path / "in").iterdir():
        os.utime(path, (1_700_000_000, 1_700_000_000))
    summary = commands.json("run", *RESUME, *PROGRAMS, "--out=out", "in", status=3)
    assert answers(tmp_path / "out") == [None if n == 1 else f"answer {n}\n" for n in range(6)]
    assert summary["unsolved_instances"] == ["in/1.txt"]
    assert seen(tmp_path) == ["in/4.txt", "in/5.txt"]
    assert (summary["episodes"], summary["unsolved"]) == (6, 1)


@pytest.mark.parametrize("name", ["mixed", "words"])
def test_a_fixed_set_resumes(commands, tmp_path, name):
    unpack("functions", tmp_path)
    items = list(map(repr, runpy.run_path(tmp_path / "job.py")[name].instances))
    summary = commands.json("up", f"job.py:{name}", *RESUME, "--out", name)
    assert seen(tmp_path) == sorted(items[4:])
    assert answers(tmp_path / name) == items
    assert (summary["episodes"], summary["unsolved"]) == (6, 0)


def test_a_kernel_table_opens_whole(tmp_path, monkeypatch):
    content = gzip.decompress((V1 / "table.json.gz").read_bytes())
    (tmp_path / "table.json").write_bytes(content)
    monkeypatch.setattr(table, "MACHINE", "x86_64 generic, 128-bit vectors")
    entries = table.load_entries(tmp_path / "table.json")
    assert entries == list(map(tuple, json.loads(content)["entries"]))
