"""`yielory exec`, as scripts and Makefiles call it."""

import shlex
import shutil
import signal
import subprocess

import pytest
from formulas import needs
from processes import YIELORY, Commands
from strays import assert_all_end, recorded_pids, wait_until
from user_files import results, write

import yielory

SOLVER = """#!/bin/sh
case $1 in *.cnf) ;; *) exit 1 ;; esac
grep -q stall "$1" && echo $$ > pid && sleep 300
grep -q '^p' "$1" || exit 1
echo remark >&2; echo s SATISFIABLE; tail -1 "$1"; exit 10
"""
TASK = ("--algo=quits=sh -c 'echo s UNKNOWN'", "--algo=solves=./solver", "--timeout=100")
TASK += ("--islands=1", "--no-dashboard", "--out=out", "in")


def formula(number):
    return f"p cnf {number} 1\n{number} 0\n"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write(folder / "solver", SOLVER)
    (folder / "solver").chmod(0o755)
    for number in range(1, 13):
        write(folder / f"in/{number}.cnf", formula(number))
    with Commands(folder) as commands:
        commands.run("run", *TASK, env={"XDG_STATE_HOME": str(folder / ".state")})
    return folder


@pytest.fixture
def copied(finished, tmp_path):
    """Its programs still run in the first folder."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)


def execute(folder, *arguments, **options):
    command = [*YIELORY, "exec", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


def solved(folder):
    return list(yielory.load(folder / "out")["outcome"]).count("ok")


def test_the_winners_output_and_status_are_its_own(copied, tmp_path):
    write(tmp_path / "new.cnf", formula(77))
    answer = (10, "s SATISFIABLE\n77 0\n", "remark\n")
    assert execute(tmp_path, "out", "new.cnf") == answer
    assert execute(tmp_path, "out", "-", input=formula(77)) == answer
    assert execute(tmp_path, "--which", "out", "new.cnf") == (0, "solves\n", "")
    assert solved(tmp_path) == 14

    status, printed, error = execute(tmp_path, "out", "-", input="nothing")
    assert (status, printed) == (3, "")
    assert "gave up" in error and "status 1" in error


def test_a_folder_that_it_cannot_use_is_named(copied, tmp_path):
    assert "in has no portfolio.json" in execute(tmp_path, "in", "in/1.cnf")[2]
    write(tmp_path / "out/portfolio.json", "[]")
    assert "portfolio.json is damaged" in execute(tmp_path, "out", "in/1.cnf")[2]


@needs("make")
def test_every_episode_is_kept_under_make(copied, tmp_path):
    targets = " ".join(f"{number}.out" for number in range(1, 9))
    rule = f"%.out: in/%.cnf\n\t{shlex.join(YIELORY)} exec out $< > $@; test $$? = 10\n"
    (tmp_path / "Makefile").write_text(f"all: {targets}\n{rule}")
    subprocess.run(["make", "-j"], cwd=tmp_path, check=True, capture_output=True)
    for number in range(1, 9):
        assert (tmp_path / f"{number}.out").read_text() == f"s SATISFIABLE\n{number} 0\n"
    assert solved(tmp_path) == 20


def test_beside_a_live_run_whose_results_can_be_read(copied, commands, tmp_path):
    write(tmp_path / "in/new.cnf", formula(5))
    write(tmp_path / "in/stall.cnf", "c stall" + " and stall" * 9)
    launcher = commands.start("run", *TASK)
    recorded_pids(tmp_path / "pid", 1)
    wait_until(lambda: "in/new.cnf" in results(tmp_path))
    assert execute(tmp_path, "out", "in/1.cnf")[0] == 10
    launcher.process.send_signal(signal.SIGINT)
    launcher.wait()
    assert solved(tmp_path) == 14


def test_its_program_ends_with_it(copied, finished, commands, tmp_path):
    write(tmp_path / "stall.cnf", "c stall")
    (scratch := tmp_path / "scratch").mkdir()
    running = commands.start("exec", "out", "stall.cnf", env={"TMPDIR": str(scratch)})
    pids = recorded_pids(finished / "pid", 1)
    (finished / "pid").unlink()
    running.process.terminate()
    assert running.wait() == 128 + signal.SIGTERM
    assert_all_end(pids)
    assert not list(scratch.iterdir())
