import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strays import assert_all_end, recorded_pids

from yielory.islands.tasks.programs.command_line import CommandLine
from yielory.islands.tasks.programs.inputs import find_files
from yielory.islands.tasks.programs.parsing import read_features
from yielory.islands.tasks.programs.settings import Settings
from yielory.islands.tasks.programs.task import command_task
from yielory.islands.tasks.programs.toml_file import load_toml
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.errors import InputError
from yielory.protocol.messages import TaskInfo
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

PYTHON = f"{shlex.quote(sys.executable)} -S"
SHELL_PIECES = [" ", "a", "''", '""', r'"\$\`"', r'"\a\\\""', r"'\$'", r"\ ", r"\$", "'~/'", "'<'"]
SHELL_PIECES += ["\\\n", '"\\\n"', "\t"]
AWKWARD_NAMES = ["a b", "-n", "$(touch hit)", "x;touch hit", 'it\'s "so"', "a\nb", "{}", "é*"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in.txt").write_text("hello\n")
    return tmp_path


def attempt(folder, command, file="in.txt", limit=60, **more):
    task = command_task(Settings(algorithms={"a": command}, files=[file], **more), folder)
    run = task.algorithms["a"].run("a", (task.instances[0],), {}, limit)
    if run.outcome == OK:
        run.cause = task.store_answer(run, folder / "stored").read_text()
    task.algorithms["a"].close()
    return task, run


def answer(*arguments, **more):
    _, run = attempt(*arguments, **more)
    assert run.outcome == OK, run.cause
    return run.cause


@pytest.mark.parametrize(
    "command",
    [
        "cat {}",
        "cat",
        "cat < {}",
        ["cat", "{}"],
        "cp {} {answer}",
        "dd if={} status=none",
        "LC_ALL=C sort {}",
        "sh -c 'cat {} | cat'",
        """sh -c 'cat "{}" > {answer}'""",
        """sh -c "cat '{}'" """,
        """sh -c 'cat "$1"' sh {}""",
    ],
)
def test_a_files_name_stays_text(tmp_path, command):
    names = [*AWKWARD_NAMES, os.fsdecode(b"\xff")]
    for name in names:
        (tmp_path / name).write_text("hello\n")
    task = command_task(Settings(algorithms={"a": command}, files="."), tmp_path)
    assert sorted(task.instances) == sorted(names)
    for name in names:
        run = task.algorithms["a"].run("a", (name,), {}, 60)
        assert Path(run.value.answer).read_text() == "hello\n"
    assert not (tmp_path / "hit").exists()


def test_braces_in_code(folder):
    assert answer(folder, PYTHON + " -c 'print({})' {}") == "{}\n"
    inline = PYTHON + """ -c 'print(open("{}").read(2))'"""
    assert answer(folder, inline) == "he\n"
    (folder / '"+"').touch()
    assert "cannot safely be put inside code" in attempt(folder, inline, '"+"')[1].cause


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"algorithms": {"a": "no-such-solver {}"}}, "'no-such-solver' of the algorithm 'a' was"),
        ({"algorithms": {"a": "./in.txt {}"}}, "not executable"),
        ({"algorithms": {"a": "in.txt {}"}}, "write ./in.txt"),
        ({"algorithms": {"a": "cat {} | wc"}}, "no shell"),
        ({"algorithms": {"a": "cat {} >out"}}, "no shell"),
        ({"algorithms": {"a": "cat '{}"}}, "no closing quotation"),
        ({"algorithms": {"a": ""}}, "is empty"),
        ({"verify": "no-such-checker"}, "of verify was not found"),
        ({"verify": "grep -q sat < {}"}, "never sees the answer"),
        ({"features": "no-such-probe"}, "of features was not found"),
        ({"memory": "lots"}, "500M"),
        ({"cost": "("}, "regular expression"),
        ({"maximise": True}, "needs a cost"),
        ({"files": "absent"}, "No such file"),
        ({"files": "*.cnf"}, "no file matches"),
        ({"files": []}, "no files"),
        ({"files": os.devnull}, "not a regular file"),
    ],
)
def test_mistakes_are_reported_before_anything_runs(folder, fields, message):
    fields = {"algorithms": {"a": "cat"}, "files": "in.txt"} | fields
    with pytest.raises(InputError, match=message):
        command_task(Settings(**fields), folder)


def test_a_quoted_operator_is_an_argument(folder):
    assert answer(folder, "tr l '|' < {}") == "he||o\n"


def test_programs_are_not_given_the_secret(folder, monkeypatch):
    monkeypatch.setenv("YIELORY_SECRET", "private")
    monkeypatch.setenv("SOLVER_MODE", "fast")
    assert answer(folder, "sh -c 'echo $YIELORY_SECRET $SOLVER_MODE'") == "fast\n"


def test_exit_statuses(folder):
    command = "sh -c 'echo SAT; echo why >&2; exit 10'"
    _, run = attempt(folder, command)
    assert (run.outcome, run.cause) == (FAILED, "exited with status 10: why; printed: SAT")
    assert answer(folder, command, success=[10, 20]) == "SAT\n"
    assert (folder / "stored.log").read_text() == "why\n"
    assert "SIGSEGV" in attempt(folder, "sh -c 'kill -SEGV $$'")[1].cause
    assert "wrote no file" in attempt(folder, "true {answer}")[1].cause


@pytest.mark.parametrize(("ending", "outcome"), [("wait", TIMED_OUT), ("exit", OK)])
def test_descendants_end_with_the_attempt(folder, ending, outcome):
    script = f"sleep 300 & echo $! >> pids; timeout 300 sleep 300 & echo $! >> pids; {ending}"
    assert attempt(folder, ["sh", "-c", script], limit=1)[1].outcome == outcome
    assert_all_end(recorded_pids(folder / "pids", 2))


def test_the_memory_limit_counts_descendants(folder):
    hog = PYTHON + " -c 'import time; a = bytes(1).ljust(80 << 20); time.sleep(SECONDS)'"
    _, run = attempt(folder, ["sh", "-c", hog.replace("SECONDS", "300") + "; :"], memory="50M")
    assert (run.outcome, run.cause) == (FAILED, "went over the memory limit of 50 MiB")
    assert answer(folder, hog.replace("SECONDS", "0.1"), memory="1G") == ""


@pytest.mark.parametrize("verify", ["cmp {} {answer}", "cmp {} -"])
def test_verify_sees_the_file_and_the_answer(folder, verify):
    assert answer(folder, "cat", verify=verify) == "hello\n"
    _, run = attempt(folder, "echo wrong", verify=verify)
    assert (run.outcome, run.value) == (FAILED, None)
    assert "rejected" in run.cause


@pytest.mark.parametrize("verify", ["grep -q hello", "grep -q hello {answer}"])
def test_verify_is_not_given_the_input_to_check_in_place_of_the_answer(folder, verify):
    assert answer(folder, "cat", verify=verify) == "hello\n"
    assert "rejected" in attempt(folder, "echo unknown", verify=verify)[1].cause


@settings(max_examples=60)
@given(st.lists(st.sampled_from(SHELL_PIECES), min_size=1, max_size=8).map("".join))
def test_a_command_is_split_as_a_shell_splits_it(text):
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\0' first {text}"]).decode()
    line = CommandLine(f"cat {{}} {text}", Path(), "it")
    assert line.fill("first")[1:] == printed.split("\0")[:-1]


def test_a_script_in_double_quotes_sees_its_variable(folder, monkeypatch):
    monkeypatch.setenv("HOME", "/my/home")
    assert answer(folder, r'sh -c "echo \$HOME; cat {}"') == "/my/home\nhello\n"


@pytest.mark.parametrize("link", ["ln -s", "ln -sr", "ln"])
def test_an_answer_that_is_a_link_is_kept_as_a_copy(folder, monkeypatch, link):
    monkeypatch.setenv("YIELORY_SCRATCH", str(folder))
    assert answer(folder, link + " {} {answer}") == "hello\n"
    (folder / "in.txt").write_text("changed")
    assert (folder / "stored.out").read_text() == "hello\n"


def test_pages_that_forks_share_count_once(folder):
    script = "import os, time; a = bytes(1).ljust(100 << 20); os.fork(); os.fork(); time.sleep(1)"
    assert answer(folder, [sys.executable, "-S", "-c", script], memory="300M") == ""


@pytest.mark.parametrize("has_pidfd", [True, False])
def test_the_end_of_a_program_is_awaited_and_not_polled_for(folder, monkeypatch, has_pidfd):
    if not has_pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    naps, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (naps.append(seconds), sleep(seconds)))
    _, run = attempt(folder, "sh -c 'sleep 0.035'")
    assert (run.outcome, naps) == (OK, [])
    assert run.seconds >= 0.035


@pytest.mark.parametrize("pattern", [r"^o (\S+)", "^o"])
def test_the_cost_is_the_last_match_in_output_of_any_size(folder, pattern):
    command = "sh -c 'echo o 9; yes c | head -c 3000000; echo o -2.5e1; yes c | head -c 3000000'"
    task, run = attempt(folder, command, cost=pattern)
    assert (task.cost(run), len(run.cause)) == (-25, 6_000_013)
    task, run = attempt(folder, "sh -c 'echo o 7 >&2'", cost=pattern, maximise=True)
    assert task.cost(run) == -7
    assert "no number" in attempt(folder, "cat", cost=pattern)[1].cause


def test_attempts_leave_no_output_in_scratch(folder, monkeypatch):
    (scratch := folder / "scratch").mkdir()
    monkeypatch.setenv("YIELORY_SCRATCH", str(scratch))
    task = command_task(Settings(algorithms={"a": "cat"}, files="in.txt", verify="true"), folder)
    run = task.algorithms["a"].run("a", ("in.txt",), {}, 60)
    assert Path(run.value.answer).is_relative_to(scratch)
    del run
    assert not [path for path in scratch.rglob("*") if path.is_file() and path.read_bytes()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 4.5\n", {"#0": 3, "#1": 4.5}),
        ("[3, 4.5]", {"#0": 3, "#1": 4.5}),
        ("3 4.5 dir/in.txt\n", {"#0": 3, "#1": 4.5}),
        ("dir/in.txt: 3\n", {"#0": 3}),
        ("n=3\nm: 4.5\n", {"n": 3, "m": 4.5}),
        ("n,m\n3,4.5\n", {"n": 3, "m": 4.5}),
        ('{"n": 3, "m": true}', {"n": 3, "m": 1}),
    ],
)
def test_printed_features(tmp_path, text, expected):
    (tmp_path / "out").write_text(text)
    assert read_features(str(tmp_path / "out"), "dir/in.txt") == expected


def test_a_features_command_that_fails_costs_only_the_features(folder, caplog):
    task, _ = attempt(folder, "cat", features="wc -c")
    assert task.features("in.txt") == {"#0": 6}
    assert task.features("gone.txt") == {}
    assert "gone.txt has no features" in caplog.text


def test_default_features(tmp_path):
    for name in ("x/1.cnf", "x/2.cnf", "y/1.cnf", "y/2.cnf"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("abc")
    task = command_task(Settings(algorithms={"a": "cat"}, files=["x", "y"]), tmp_path)
    assert task.features("y/1.cnf").items() >= {"size": 3, "folder=x": 0, "folder=y": 1}.items()
    assert task.group("y/1.cnf") == "y"


def test_each_file_is_found_once_and_runs_are_left_out(tmp_path):
    RunFolder(tmp_path / "d/old").adopt(TaskInfo("old"), None)
    for name in ("d/a", "d/e/b", "d/.git/c", "d/old/answers/1", "d/out/2"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    (tmp_path / "d/e/loop").symlink_to(tmp_path / "d")
    places = ["./d/", "d/a", str(tmp_path / "d/e/b"), "d/*/*/1", "d/out/2"]
    assert find_files(places, tmp_path, tmp_path / "d/out") == ["d/a", "d/e/b"]


TOML = """
Timeout = 5
files = ["*.txt"]
success = [10]

[algorithms]
"café" = "./solve {}"
other = { command = ["cat", "{}"], success = 0 }
"""


def test_a_toml_file_works_from_its_own_folder(folder):
    (folder / "solve").write_text('#!/bin/sh\ncat "$1"; exit 10')
    (folder / "solve").chmod(0o755)
    (folder / "task.toml").write_text(TOML, encoding="utf-8-sig", newline="\r\n")
    task = load_toml(folder / "task.toml")
    assert (task.timeout, task.instances, list(task.algorithms)) == (
        5,
        ["in.txt"],
        ["café", "other"],
    )
    for name, runner in task.algorithms.items():
        assert runner.run(name, ("in.txt",), {}, 60).outcome == OK


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOML + "timeout = 3", r"move the line `timeout = ...` above"),
        ("timout = 3" + TOML, "did you mean 'timeout'"),
        (TOML.replace("5", '"soon"'), "timeout"),
        (TOML.replace("5", "5,5"), "line 2"),
        ('files = "."', r"needs a table \[algorithms\]"),
    ],
)
def test_a_bad_toml_file_names_the_cause(folder, text, message):
    (folder / "task.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_toml(folder / "task.toml")


@settings(max_examples=25)
@given(st.text("'\"`$(){}\\ ;*&\n-a", min_size=1, max_size=8), st.sampled_from(["", '"', "'"]))
def test_any_name_reaches_a_shell_script_unchanged(tmp_path_factory, name, quote):
    folder = tmp_path_factory.mktemp("names")
    (folder / name).touch()
    command = ["sh", "-c", f"printf %s {quote}{{}}{quote}"]
    assert answer(folder, command, name) in (name, f"./{name}")
