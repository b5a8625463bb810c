"""`yielory run`, from the command line to the answers on disk."""

import contextlib
import csv
import os
import signal

import pytest
from formulas import INSTANCES, needs
from strays import assert_all_end, descendants, recorded_pids, wait_until
from user_files import QUICK, results, stored_answers, take_seen, write

import yielory
from yielory.cia.storage.store import StoreReader
from yielory.protocol.runs import OK

# Notes each file that it is given, and refuses those that say "hard".
COPY = """copy=sh -c 'echo {} >> .seen; ! grep -q hard {} && cat {}'"""


@pytest.fixture
def six_files(tmp_path):
    for number in range(6):
        write(tmp_path / f"in/{number}.txt", f"answer {number}\n")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_file_gets_a_verified_answer_whatever_its_name(commands, tmp_path):
    names = ["a b", "-n", "$(touch hit)", "x;touch hit", "=1+1", "a\nb", "\x1b[2J", "é", "{}"]
    for number, name in enumerate([*names, os.fsdecode(b"\xff")]):
        write(tmp_path / name, f"{number}\n")
    done = commands.run(
        "run",
        *("--algo", "right=sh -c 'cat {}; exit 10'"),
        *("--algo", "wrong=sh -c 'echo 99; exit 20'"),
        *("--algo", "broken=false"),
        *("--success", "10,20", "--verify", "cmp {} {answer}", "--timeout", 60, "--out", "out"),
        ".",
    )
    found = stored_answers(tmp_path)
    assert sorted(found.values()) == [f"{number}\n" for number in range(10)]
    assert (found["a\nb"], found["'=1+1"]) == ("5\n", "4\n")
    assert {row["algorithm"] for row in results(tmp_path).values()} == {"right"}
    assert not (tmp_path / "hit").exists()
    assert "\x1b" not in done.stdout


def test_resuming_does_only_what_is_left_or_has_changed(commands, tmp_path, six_files):
    write(tmp_path / "in/5.txt", "hard")
    command = ("run", *QUICK, "--islands=1", "--algo", COPY, "--out=out")
    done = commands.run(*command, ".", status=3)
    assert "in/5.txt" in done.stdout
    assert len(take_seen(tmp_path)) == 6
    assert "exited with status 1" in results(tmp_path)["in/5.txt"]["failures"]

    write(tmp_path / "in/5.txt", "easy")
    write(tmp_path / "in/0.txt", "ANSWER 0\n")
    write(tmp_path / "in/new.txt", "new")
    # As a shell's * would now expand, with the run's own folder.
    commands.run(*command, "--algo", COPY.replace("copy=", "added="), "in", "out")
    assert take_seen(tmp_path) == ["in/0.txt", "in/5.txt", "in/new.txt"]
    assert stored_answers(tmp_path) == {
        name: (tmp_path / name).read_text() for name in results(tmp_path)
    }
    assert len(results(tmp_path)) == 7

    before = snapshot(tmp_path / "out")
    refused = commands.run("run", "--algo", "copy=wc {}", "--out=out", "in", status=1)
    assert "different task" in refused.stderr
    assert snapshot(tmp_path / "out") == before


def test_resuming_after_everything_is_killed(commands, tmp_path, six_files):
    write(tmp_path / "stall", "")
    stalls = "a=sh -c 'case {} in *3.txt) test -e stall && echo $$ > pid && sleep 300;; esac; "
    stalls += "echo {} >> .seen; cat {}'"
    command = ("run", *QUICK, "--islands=1", "--algo", stalls, "--out=out", "in")
    launcher = commands.start(*command)
    recorded_pids(tmp_path / "pid", 1)
    wait_until(lambda: commands.json("status")["episodes"])
    everyone = [launcher.pid, *descendants(launcher.pid)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in everyone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    assert_all_end(everyone)
    assert len(take_seen(tmp_path)) == 3
    (tmp_path / "stall").unlink()
    assert commands.json(*command)["episodes"] == 6
    # One finished in the last instant before the kill may be done again, but is counted once.
    assert {"in/3.txt", "in/4.txt", "in/5.txt"} <= (seen := set(take_seen(tmp_path)))
    assert "in/0.txt" not in seen
    assert stored_answers(tmp_path) == {f"in/{n}.txt": f"answer {n}\n" for n in range(6)}


def test_the_printed_toml_is_the_same_task_and_shards_split_it(commands, tmp_path, six_files):
    task = ("--algo", "cost=sed 's/answer/size: 1/'", "--cost", "size", "--features", "wc -c")
    write(tmp_path / "job.toml", commands.run("run", *task, "--print-toml", "in").stdout)
    shared = (*QUICK, "--islands=1", "--out=out")
    first = commands.json("run", *task, *shared, "--shard=1/2", "--files-from", os.devnull, "in")
    assert (first["episodes"], first["cost"]) == (3, 3)
    assert commands.json("up", "job.toml", *shared, "--shard=2/2")["episodes"] == 6
    assert len(stored_answers(tmp_path)) == 6


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--algo", "a=no-such-solver {}", "in"], 1, "'no-such-solver' of the algorithm 'a' was"),
        (["--algo", "a=cat", "absent"], 1, "'absent': No such file"),
        (["--algo", "a=cat", "--out", "in", "in"], 1, "choose an --out that holds none"),
        (["--algo", "cat {}", "in"], 2, "NAME=COMMAND"),
        (["--algo", "a=cat", "--algo", "a=wc", "in"], 2, "two algorithms"),
        (["--algo", "a=cat", "--success", "ten", "in"], 2, "10,20"),
        (["--algo", "a=cat"], 2, "name the files"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_nothing(
    commands, tmp_path, six_files, arguments, status, message
):
    before = set(tmp_path.rglob("[!.]*"))
    assert message in commands.run("run", *arguments, status=status).stderr
    assert set(tmp_path.rglob("[!.]*")) == before


@needs("z3")
def test_a_solver_that_gives_up_hands_over_and_is_not_named_best(commands, tmp_path):
    for number in range(6):
        write(tmp_path / f"in/{number}.smt2", INSTANCES["sat.smt2"])
    solvers = ("--algo", "quits=z3 rlimit=20 {}", "--algo", "z3=z3 {}")
    assert commands.json("run", *solvers, "--islands=1", "--out=out", "in")["best"] == "z3"
    rows = results(tmp_path).values()
    assert {(r["algorithm"], r["verdict"], r["exit_status"]) for r in rows} == {("z3", "sat", "0")}
    with (tmp_path / "out/attempts.csv").open(newline="") as file:
        attempts = list(csv.DictReader(file))
    for row in rows:
        own = [attempt for attempt in attempts if attempt["instance"] == row["instance"]]
        assert len(own) == int(row["attempts"])
        cpu = sum(float(attempt["cpu_seconds"]) for attempt in own)
        assert 0 < cpu == pytest.approx(float(row["cpu_seconds"]))
    assert max(int(row["peak_memory"] or 0) for row in rows) > 1 << 20


def test_resuming_after_mending_a_command_and_raising_the_timeout(commands, tmp_path, six_files):
    write(tmp_path / "in/4.txt", "hard")
    write(tmp_path / "in/5.txt", "slow")
    script = "a=sh -c 'echo {} $OPENBLAS_NUM_THREADS >> .seen; grep -q slow {} && sleep 0.6; %s'"

    def run(ending, timeout, status, *more):
        task = ("--algo", script % ending, "--algo=b=false", f"--timeout={timeout}", *more)
        done = commands.run("run", *task, "--islands=1", "--out=out", "in", status=status)
        return sorted(set(take_seen(tmp_path))), done

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OPENBLAS_NUM_THREADS")  # what Yielory sets for itself must not be passed on
        assert len(run("grep -v hard {}", 0.5, 3)[0]) == 6
    before = stored_answers(tmp_path)
    assert "different task" in run("cat {}", 0.4, 1)[1].stderr
    assert "different task" in run("cat {}", 0.5, 1, "--solved=a")[1].stderr
    seen, done = run("cat {}", 0.5, 3)
    assert seen[-2:] == ["in/4.txt", "in/5.txt"] and "in/3.txt" not in seen
    assert "the command of a has changed" in done.stdout
    assert "in/4.txt" not in run("cat {}", 60, 0)[0]
    assert stored_answers(tmp_path) == before | {"in/4.txt": "hard", "in/5.txt": "slow"}
    assert len(set(yielory.load(tmp_path / "out/earlier/1")["episode"])) == 6
    with StoreReader(tmp_path / "out") as store:
        pool = store.tasks()["programs"].pool
    runs = [pool.algorithms.names[row["algorithm"]] for row in pool.rows if row["outcome"] == OK]
    assert runs == ["a", "a"]  # those of the old command are forgotten
