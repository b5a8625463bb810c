import json
import re
import time

import numpy as np
import pytest
from user_files import write

from yielory import Task
from yielory.protocol.errors import InputError
from yielory.scripts.audit.sample import TraceRecorder
from yielory.scripts.audit.text import render
from yielory.scripts.audit.verdict import audit


def audited(algorithms, count=200, **keywords):
    """Each algorithm returns its own cost. The instances are 0 and 1, at random."""
    keywords = {"cost": lambda run: run.value, "features": lambda x: [x]} | keywords
    task = Task(algorithms, lambda rng: rng.integers(0, 2, count).tolist(), **keywords)
    recorder = TraceRecorder(task, np.random.default_rng(0))
    recorder.run(count, lambda done: False)
    findings = audit(task, recorder.trace(), recorder.causes, 0)
    return findings, " ".join(render(findings).split())


OPPOSITES = {"zeros": lambda x: 1 + 8 * x, "ones": lambda x: 11 - 10 * x}


def test_it_pays_when_each_algorithm_has_its_own_instances():
    findings, text = audited(OPPOSITES)
    assert (findings.verdict, findings.best, findings.oracle_cost) == ("pays", "zeros", 1)
    assert findings.net_gain == pytest.approx(1 - 1 / findings.best_cost)
    assert findings.learned_cost < findings.best_cost
    assert "Selection pays" in text


def test_noise_is_not_counted_as_gain():
    rng = np.random.default_rng(1)
    findings, text = audited(dict.fromkeys("abc", lambda x: rng.uniform(1, 3)))
    assert findings.same_run_oracle_cost < 0.8 * findings.best_cost
    assert findings.verdict == "does not pay"
    assert "mostly noise" in text


def test_one_algorithm_that_always_wins():
    findings, text = audited({"good": lambda x: 1, "bad": lambda x: 2})
    assert (findings.net_gain, findings.algorithms["good"].wins) == (0, 200)
    assert "even an oracle would gain little. Use good." in text


def test_slow_features_count_against_it():
    quick = {name: lambda x, f=function: f(x) / 1e4 for name, function in OPPOSITES.items()}
    findings, text = audited(quick, 30, unit="s", features=lambda x: time.sleep(0.002) or [x])
    assert findings.oracle_cost < findings.best_cost < findings.net_cost
    assert "features and decisions take the time" in text


def test_a_gain_that_nothing_predicts_needs_features():
    assert audited(OPPOSITES, features=False)[0].verdict == "needs features"


def test_a_small_sample_is_not_trusted():
    assert audited(OPPOSITES, 4)[0].verdict == "unclear"


def test_a_failure_is_counted_against_its_algorithm_and_explained():
    findings, text = audited({"fragile": lambda x: 0.1 / x, "steady": lambda x: 1}, unit="s")
    assert findings.best == "steady"
    assert 0.3 < findings.algorithms["fragile"].solved < 0.7
    assert "ZeroDivisionError" in text


def test_an_algorithm_that_empties_its_input_does_not_spoil_the_next():
    task = Task(dict.fromkeys("ab", list.pop), [[5]], cost=lambda run: run.value)
    recorder = TraceRecorder(task, np.random.default_rng(0))
    recorder.run(1, lambda done: False)
    assert recorder.trace().costs.tolist() == [[5, 5]]


def test_a_fault_in_the_task_is_one_message():
    with pytest.raises(InputError, match="features or cost raised KeyError"):
        audited(OPPOSITES, features=lambda x: {}["size"])


def test_a_trace_with_repetitions_and_a_task_of_programs(commands, tmp_path):
    lucky = "".join(f"{n},a,{t}\n{n},b,{4 - t}\n" for n in range(20) for t in (1, 3))
    write(tmp_path / "runs.csv", "instance,algorithm,seconds\n" + lucky)
    findings = commands.json("audit", "runs.csv")
    costs = [findings[name] for name in ("same_run_oracle_cost", "best_cost", "oracle_cost")]
    assert (costs, findings["pays"], findings["instances"]) == ([1, 2, 3], False, 20)

    write(tmp_path / "job.toml", 'files = "*.csv"\n[algorithms]\nfine = "cat"\nbroken = "false"')
    assert "Use fine." in commands.run("audit", "job.toml").stdout


def test_audit_and_the_islands_of_up_read_a_table_alike(commands, tmp_path):
    times = np.random.default_rng(0).uniform(1, 50, (20, 2)).round(2)
    rows = [
        f"g{row},{name},{time},{'fine' if time < 40 else 'bad'}"
        for row, pair in enumerate(times)
        for name, time in zip("ab", pair, strict=True)
    ]
    write(tmp_path / "runs.csv", "\n".join(["graph,code,took,how", *rows]))
    options = "--instance=graph --algorithm=code --value=took --status=how --solved=fine"
    arguments = ["runs.csv", *options.split(), "--timeout=45"]
    costs = np.where(times < 40, times, 450)
    text = " ".join(commands.run("audit", *arguments).stdout.split())
    assert f"each instance's best {costs.min(axis=1).mean():.3g} oracle" in text
    assert "instance: graph; algorithm: code; value: took; status: how" in text
    assert not re.search(r"\d s\b", text)
    running = commands.start("up", *arguments, "--islands=1", "--json")
    running.wait()
    summary = json.loads(running.stdout)
    assert summary["baselines"]["best_single_cost"] == pytest.approx(costs.sum(axis=0).min())


def test_what_a_task_prints_stays_out_of_the_json(commands, tmp_path):
    write(
        tmp_path / "job.py",
        """
        from yielory import Task
        print("loading")
        task = Task({"a": print, "b": print}, range(9), timeout=60)
        """,
    )
    assert commands.json("audit", "job.py", "--instances=3")["instances"] == 3
