import csv
import io

import numpy as np
import pandas as pd
import pytest
from batches import batch, hello
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from stores import crossover, serving

import yielory
from yielory.cia.storage import episodes
from yielory.cia.storage.export import write_csv
from yielory.protocol.client import CIAClient
from yielory.protocol.messages import Ack, TaskInfo
from yielory.protocol.runs import OK, TIMED_OUT


def stored(folder, *requests):
    with serving(folder) as address, CIAClient(address, None, timeout=30) as client:
        for request in requests:
            client.request(request, Ack)
    return folder


def exported(folder):
    text = io.StringIO(newline="")
    write_csv(folder, text)
    text.seek(0)
    return text


def test_the_columns_add_up_to_the_summary_while_the_cia_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "_CHUNK_BYTES", 1)
    with serving(tmp_path) as address, CIAClient(address, None, timeout=30) as client:
        for island, task in (("one", "job"), ("two", "job"), ("one", "job"), ("one", "other")):
            crossover(address, 50, island, task)
        (summary,) = client.status("job")
        frame = pd.DataFrame(yielory.load(tmp_path, task="job"))
        assert len(yielory.load(str(tmp_path))["task"]) == 200
    assert len(frame) == summary.episodes == 150
    assert frame.cost.sum() == pytest.approx(summary.cost)
    assert frame.switched.sum() == summary.switches
    assert frame.algorithm.value_counts().to_dict() == {
        name: algorithm.episodes for name, algorithm in summary.algorithms.items()
    }
    assert frame[frame.island == "one"].episode.tolist() == list(range(1, 101))
    handed_over = frame[frame.attempts == 2]
    assert len(handed_over) == 3 and (handed_over.algorithm != handed_over.solved_by).all()
    assert frame.feature_size.between(1, 10_000).all()


def test_an_unsolved_instance_has_its_name_the_penalty_and_no_solver(tmp_path):
    task = TaskInfo("job", timeout=6.0, penalty=60.0)
    sent = replace(batch(1, list("ab"), [1, 6], outcomes=[OK, TIMED_OUT]), instances=("x", "y"))
    columns = yielory.load(stored(tmp_path, hello(task=task), sent, batch(2, ["b"], [2])))
    assert columns["instance"].tolist() == ["x", "y", None]
    assert columns["cost"].tolist() == [1, 60, 2]
    assert columns["outcome"].tolist() == ["ok", "timed out", "ok"]
    assert columns["solved_by"].tolist() == ["a", None, "b"]


def test_a_run_with_no_episode_has_the_columns_and_no_rows(tmp_path):
    stored(tmp_path, hello())
    frame = pd.DataFrame(yielory.load(tmp_path))
    assert frame.empty and exported(tmp_path).read() == ",".join(frame.columns) + "\n"


def test_a_wrong_folder_or_task_is_named(tmp_path):
    with pytest.raises(yielory.YieloryError, match="holds no run"):
        yielory.load(tmp_path)
    with pytest.raises(yielory.YieloryError, match="no task 'jbo'; this run has: job"):
        yielory.load(stored(tmp_path, hello()), task="jbo")


@settings(max_examples=8)
@given(st.lists(st.floats(width=32), min_size=1, max_size=200))
def test_numbers_come_back_from_the_csv_unchanged(tmp_path_factory, values):
    rng = np.random.default_rng(0)
    features = np.float32([*values, 0.1, *10 ** rng.uniform(-40, 38, 500)])
    costs = rng.normal(size=len(features)) * 10 ** rng.uniform(-20, 20, len(features))
    sent = batch(1, ["a"] * len(costs), costs, features=features)
    folder = stored(tmp_path_factory.mktemp("run"), hello(), sent)
    rows = list(csv.DictReader(exported(folder)))
    assert [float(row["cost"]) for row in rows] == costs.tolist()
    found = np.float32([float(row["feature_0"] or "nan") for row in rows])
    np.testing.assert_array_equal(found, features)
    assert rows[len(values)]["feature_0"] == "0.1"


def test_text_stays_text_in_the_csv(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", 'a,"b"\nc', "d\re", "null", "naïve ☃"]
    sent = batch(1, names, [-1.5] * len(names), island="+cmd")
    rows = list(csv.DictReader(exported(stored(tmp_path, hello("+cmd"), sent))))
    assert [row["algorithm"] for row in rows] == [f"'{name}" for name in names[:3]] + names[3:]
    assert {(row["island"], row["cost"]) for row in rows} == {("'+cmd", "-1.5")}
