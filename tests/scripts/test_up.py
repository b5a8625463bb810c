"""`yielory up`, as a user runs it."""

import csv
import json
import signal
import stat

import numpy as np
import psutil
import pytest
from strays import assert_all_end, wait_until

from yielory.protocol.transport import Listener

SQUARES = """
import os
from yielory import Task

def square(x):
    with open("ran", "a") as log:
        print(x, file=log)
    print("noise on stdout")
    if x == 13 and not os.path.exists("mended"):
        raise ValueError("unlucky")
    return x * x

print("noise at import")
task = Task({"square": square, "same": square}, list(range(COUNT)), handover=True)
"""
ENDLESS = """
import itertools, time
from yielory import Task

def nap(_):
    time.sleep(0.002)

task = Task({"a": nap, "b": nap}, lambda rng: itertools.count())
"""
QUICK = ("--islands", 2, "--policy", "paper", "--no-dashboard", "--out", "run")


def results(folder):
    with (folder / "run" / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def ran(folder):
    return sorted(map(int, (folder / "ran").read_text().split()))


def test_the_demonstration_can_be_watched_from_another_terminal(commands):
    # benchmarks/demonstration.py runs it at full length.
    shorter = "from yielory.scripts.commands import up; up._DEMONSTRATION_SECONDS = 1.5"
    up = commands.start("up", setup=shorter)
    up.expect("demonstration.*10 seconds")
    up.expect("joined")
    watch = commands.start("watch", "--kind=joined")  # switches would push it out of the history
    watch.expect("joined")
    assert (up.wait(), watch.wait(), up.stderr) == (0, 0, "")
    for part in ("long filter", "Always fft", "timed afterwards", "Results are in runs/"):
        assert part in up.stdout
    assert "until Ctrl-C" not in up.stdout
    (path,) = commands.folder.glob("runs/*/summary.json")
    summary = json.loads(path.read_text())
    assert 2 <= len(summary["islands"]) <= 4
    assert set(summary["fixed_costs"]["totals"]) == set(summary["algorithms"])
    (secret,) = commands.folder.glob("runs/*/secret")
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600


def test_the_demonstration_can_be_run_by_name_for_a_count(commands):
    summary = commands.json("up", "convolution", *QUICK, "--episodes", 10)
    assert (summary["episodes"], summary["unit"], summary["fixed_costs"]) == (20, "s", None)


def test_a_trace_is_replayed_once_across_the_islands_and_compared(commands):
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 100, 400)
    times = np.column_stack([size, 101 - size])
    lines = [f"{n},{a},{b}" for n, (a, b) in zip(size, times, strict=True)]
    (commands.folder / "times.csv").write_text("\n".join(["n,small,large", *lines]))
    summary = commands.json("up", "times.csv", "--features", "n", "--islands", 4, "--out", "run")
    assert summary["episodes"] == len({row["instance"] for row in results(commands.folder)}) == 400
    for parts in (summary["islands"], summary["algorithms"]):
        assert sum(part["episodes"] for part in parts.values()) == 400
    assert len({island["pid"] for island in summary["islands"].values()}) == 4
    baselines = summary["baselines"]
    assert baselines["oracle_cost"] == pytest.approx(times.min(axis=1).sum())
    assert baselines["best_single_cost"] == pytest.approx(times.sum(axis=0).min())
    assert baselines["oracle_cost"] <= summary["cost"] < baselines["best_single_cost"]

    learned = commands.json("up", "times.csv", "--features", "n", "--learn-from=run", "--islands=1")
    assert learned["episodes"] == 400
    assert learned["cost"] < summary["cost"]


def test_a_fixed_set_is_solved_once_and_resumed(commands):
    folder = commands.folder
    (folder / "squares.py").write_text(SQUARES.replace("COUNT", "30"))
    summary = commands.json("up", "squares.py", *QUICK, status=3)
    assert (summary["episodes"], summary["unsolved_instances"]) == (30, ["13"])
    assert ran(folder) == sorted([*range(30), 13])
    rows = results(folder)
    assert [row["answer"] for row in rows] == ["" if x == 13 else str(x * x) for x in range(30)]
    assert (rows[13]["attempts"], rows[13]["failures"].count("ValueError: unlucky")) == ("2", 2)

    (folder / "ran").unlink()
    (folder / "mended").touch()
    (folder / "squares.py").write_text(SQUARES.replace("COUNT", "32"))
    commands.run("up", "squares.py", *QUICK, "--retry-unsolved")
    assert ran(folder) == [13, 30, 31]
    assert [row["answer"] for row in results(folder)] == [str(x * x) for x in range(32)]

    refused = commands.run("up", "sorting", *QUICK, status=1)
    assert "holds a different task" in refused.stderr
    assert len(results(folder)) == 32


def test_a_stream_resumes_its_count(commands):
    counts = [commands.json("up", "sorting", *QUICK, "--episodes", n)["episodes"] for n in (20, 50)]
    assert counts == [40, 100]


def test_answers_of_every_kind_are_kept(commands):
    (commands.folder / "kinds.py").write_text("""
import numpy as np
from yielory import Task
answers = [np.arange(3), b"raw", "=1+1", {"long": list(range(500))}, {1j}, np.float32(0.5), "plain"]
task = Task({"look": answers.__getitem__}, range(len(answers)))
""")
    commands.run("up", "kinds.py", *QUICK, "--islands=1")
    rows = results(commands.folder)
    files = [commands.folder / "run" / row["answer_file"] for row in rows[:5]]
    assert np.load(files[0]).tolist() == [0, 1, 2]
    assert (files[1].read_bytes(), files[2].read_text()) == (b"raw", "=1+1")
    assert json.loads(files[3].read_text()) == {"long": list(range(500))}
    assert files[4].suffix == ".pickle"
    assert [row["answer"] for row in rows[5:]] == ["0.5", "plain"]


def test_ctrl_c_keeps_what_was_done_and_leaves_no_process(commands):
    (commands.folder / "endless.py").write_text(ENDLESS)
    up = commands.start("up", "endless.py", *QUICK, "--episodes", 10**6, "--json")
    up.expect("joined")
    seen = wait_until(lambda: commands.json("status")["episodes"])
    family = [child.pid for child in psutil.Process(up.pid).children(recursive=True)]
    assert len(family) == 4
    up.process.send_signal(signal.SIGINT)
    assert up.wait() == 130
    assert_all_end(family)
    summary = json.loads(up.stdout)
    assert summary["episodes"] >= seen
    assert {island["state"] for island in summary["islands"].values()} == {"finished"}
    assert "Traceback" not in up.stderr


def test_algorithms_are_added_and_retired_while_it_runs(commands):
    (commands.folder / "endless.py").write_text(ENDLESS)
    up = commands.start("up", "endless.py", "--islands", 2, "--no-dashboard")
    up.expect("joined")
    commands.run("repertoire", "add", "missing")
    up.expect("does not define it")
    (commands.folder / "endless.py").write_text(ENDLESS.replace('"b": nap', '"b": nap, "new": nap'))
    commands.run("repertoire", "add", "new")
    for name in "ab":
        commands.run("repertoire", "retire", name)

    def algorithms_in_use():
        return [island["algorithm"] for island in commands.json("status")["islands"].values()]

    wait_until(lambda: algorithms_in_use() == ["new", "new"], pause=0.25)
    up.process.terminate()
    assert up.wait() == 0


def test_islands_start_with_their_own_repertoires_and_import_a_better_algorithm(commands):
    (commands.folder / "subsets.py").write_text("""
import itertools, time
from yielory import Task
def costing(cost):
    return lambda _: time.sleep(0.002) or cost
task = Task(
    {"poor": costing(10.0), "good": costing(1.0)},
    lambda rng: itertools.count(),
    cost=lambda run: run.value,
    repertoires=[["poor"], ["good"]],
)
""")
    up = commands.start("up", "subsets.py", "--islands", 2, "--no-dashboard")
    up.expect("island-1 +imported +good")
    wait_until(lambda: commands.json("status")["islands"]["island-1"]["algorithm"] == "good")
    up.process.terminate()
    assert up.wait() == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import yielory\nimport not_installed", "failed to import at line 2: ModuleNotFoundError"),
        ("def oops(:", "SyntaxError"),
        ("x = 1", "has no Task"),
        (
            "from yielory import Task\ntask = Task({'a': abs}, [1, 0], features=lambda x: [1 / x])",
            "ZeroDivisionError: division by zero (mine.py, line 2",
        ),
    ],
)
def test_a_faulty_task_gives_one_message(commands, source, message):
    (commands.folder / "mine.py").write_text(source)
    (line,) = commands.run("up", "mine.py", *QUICK, "--islands=1", status=1).stderr.splitlines()
    assert message in line


def test_a_taken_port_gives_one_message(commands):
    with Listener("127.0.0.1:0", None) as squatter:
        for command in ("up", "cia", "kernels"):
            (line,) = commands.run(
                command, "--bind", squatter.address, status=1
            ).stderr.splitlines()
            assert "already in use" in line


def test_status_without_a_cia_gives_one_message(commands):
    (line,) = commands.run("status", status=1).stderr.splitlines()
    assert "no CIA is running" in line
    with Listener("127.0.0.1:0", None) as mute:
        (line,) = commands.run("status", "--cia", mute.address, status=1).stderr.splitlines()
    assert f"no CIA answers at {mute.address}" in line


def test_up_does_not_listen_beyond_loopback_without_a_secret(commands):
    assert "yielory secret" in commands.run("up", "--bind", "0.0.0.0:0", status=1).stderr
