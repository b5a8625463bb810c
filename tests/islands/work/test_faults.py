"""Signals, full disks and power cuts never leave a wrong answer behind."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import psutil
import pytest
from strays import assert_all_end, descendants, recorded_pids, wait_until
from user_files import QUICK, answer_files, results, stored_answers, write

RUN = ("run", *QUICK, "--islands=1")


def send(number, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def lines_in(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


@pytest.mark.parametrize("ending", ["exit 0", "exit 1"])
def test_an_attempt_that_ends_as_the_job_is_stopped_is_done_again(commands, tmp_path, ending):
    write(tmp_path / "in", "s SATISFIABLE\n")
    write(
        tmp_path / "solver",
        f"""
        trap 'echo s UNKNOWN; {ending}' TERM
        if ! test -e pid; then sleep 0.3; echo $$ > pid; sleep 300 & wait; fi
        cat "$1"
        """,
    )
    command = (*RUN, "--algo=a=sh solver", "--no-handover", "--out=out", "in")
    launcher = commands.start(*command)
    (solver,) = recorded_pids(tmp_path / "pid", 1)
    others = [launcher.pid, *descendants(launcher.pid)]
    # The worst order: the solver has ended before anyone else is told.
    began = time.monotonic()
    os.kill(solver, signal.SIGTERM)
    assert_all_end([solver])
    send(signal.SIGTERM, reversed(others))
    if time.monotonic() - began > 0.15:
        pytest.skip("this machine was too busy to signal the job within the time a result is held")
    assert launcher.wait() == 130
    assert (results(tmp_path), answer_files(tmp_path)) == ({}, [])
    commands.run(*command)
    assert stored_answers(tmp_path) == {"in": "s SATISFIABLE\n"}


@pytest.mark.parametrize("kind", ["programs", "functions"])
def test_ctrl_z_stops_the_job_and_counts_against_no_limit(commands, tmp_path, kind):
    # Only built-ins: a shell that is stopped during a vfork shows as asleep, and never as stopped.
    waits = "exec 3<> go; echo $$ > pid; read line <&3"
    os.mkfifo(tmp_path / "go")
    task = f"""Task({{"a": lambda x: os.system({waits!r})}}, [1])"""
    write(tmp_path / "job.py", f"import os\nfrom yielory import Task\ntask = {task}")
    job = ["run", f"--algo=a=sh -c '{waits}'"] if kind == "programs" else ["up"]
    launcher = commands.start(
        *job,
        "job.py",
        *RUN[1:],
        "--timeout=2",
        "--no-handover" if kind == "programs" else "--isolate",
        "--out=out",
    )
    pids = [*recorded_pids(tmp_path / "pid", 1), launcher.pid]
    launcher.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: {psutil.Process(pid).status() for pid in pids} == {psutil.STATUS_STOPPED})
    time.sleep(2.5)  # the pause itself, which is longer than the timeout
    (tmp_path / "go").write_text("\n")
    launcher.process.send_signal(signal.SIGCONT)
    assert launcher.wait() == 0
    (row,) = results(tmp_path).values()
    assert row["attempts"] == "1"
    assert float(row["seconds"]) < 2


def test_killing_a_suspended_launcher_leaves_no_process(commands, tmp_path):
    write(tmp_path / "in", "")
    launcher = commands.start(*RUN, "--algo=a=sh -c 'echo $$ > pid; exec sleep 300'", "in")
    pids = [*recorded_pids(tmp_path / "pid", 1), launcher.pid]
    launcher.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: {psutil.Process(pid).status() for pid in pids} == {psutil.STATUS_STOPPED})
    everyone = descendants(launcher.pid)
    launcher.process.kill()
    assert_all_end(everyone)


@pytest.mark.parametrize(
    "script",
    [
        "$FILL; cat {}; $FREE",
        "$FILL; cat {} > {answer}; sleep 0.5; $FREE",
        "$FILL; cat {} > {answer} || exit 1",
        "$FILL; cat {}",
    ],
)
def test_a_full_disk_gives_whole_answers_or_one_error(commands, tmp_path, small_disk, script):
    write(tmp_path / "in", content := "line\n" * 100_000)
    write(tmp_path / "fill", "cat /dev/zero 2>&- > small/filler; true")
    command = (*RUN, f"--algo=a=sh -c '{script}'", "--out=small/out", "in")
    faults = {"FILL": "sh fill", "FREE": "rm small/filler"}
    first = commands.start(*command, prefix=small_disk.prefix, env=faults)
    if first.wait():
        (error,) = [line for line in first.stderr.splitlines() if not line.startswith("Warning")]
        assert "No space left on device" in error
    small_disk.run("rm", "-f", tmp_path / "small/filler")
    resumed = commands.start(*command, prefix=small_disk.prefix, env=dict.fromkeys(faults, "true"))
    assert resumed.wait() == 0, resumed.stderr
    small_disk.rescue("out")
    assert stored_answers(tmp_path) == {"in": content}


@pytest.fixture
def mount(tmp_path):
    """Mounts a disk image on a new folder."""
    with contextlib.ExitStack() as stack:

        def mount(image, name):
            (tmp_path / name).mkdir()
            if subprocess.run(["mount", "-o", "loop", image, tmp_path / name]).returncode:
                pytest.skip("disk images cannot be mounted here")
            stack.callback(subprocess.run, ["umount", "--lazy", tmp_path / name])

        yield mount


@pytest.mark.skipif(not shutil.which("mkfs.ext4"), reason="needs mkfs.ext4")
def test_results_that_survive_a_power_cut_have_their_answers(commands, tmp_path, mount):
    subprocess.run(["mkfs.ext4", "-q", tmp_path / "image", "32M"], check=True)
    mount(tmp_path / "image", "before")
    for number in range(20):
        write(tmp_path / f"in/{number}", f"answer {number}\n")
    command = (*RUN, "--algo=a=sh -c 'echo >> .seen; cat {}'", "in")
    commands.run(*command, "--out=before/out")
    shutil.copyfile(tmp_path / "image", tmp_path / "cut")  # what has reached the disk by now
    mount(tmp_path / "cut", "after")
    commands.run(*command, "--out=after/out")
    assert stored_answers(tmp_path / "after") == {f"in/{n}": f"answer {n}\n" for n in range(20)}
    assert lines_in(tmp_path / ".seen") == 20


def test_every_answer_is_right_after_random_faults(commands, tmp_path, small_disk):
    luck = random.Random(int(os.environ.get("FAULT_SEED", 1)))
    contents = {f"in/{n}": luck.randbytes(luck.randrange(9000)).hex() for n in range(60)}
    for name, content in contents.items():
        write(tmp_path / name, content)
    # It writes in two parts and checks neither. Told to stop, it ends as if it had finished.
    write(
        tmp_path / "solver",
        """
        trap 'exit 0' TERM
        test -z "$2" || exec > "$2"
        echo >> started; head -c 99 "$1"; sleep 0.1 & wait; tail -c +100 "$1"; exit 0
        """,
    )
    command = ("run", *QUICK, "--islands=2", "--retry-unsolved", "--out=small/out", "in")
    command += ("--algo=prints=sh solver {}", "--algo=writes=sh solver {} {answer}")

    def everyone():
        with contextlib.suppress(psutil.Error):
            pids = [launcher.pid, *descendants(launcher.pid)]
            return luck.sample(pids, len(pids))
        return []

    def fill_disk():
        small_disk.fill()
        time.sleep(0.3)  # the fault's own length
        small_disk.free()

    def truncate_files():
        send(signal.SIGKILL, victims := everyone())
        assert_all_end(victims)
        files = small_disk.run("find", tmp_path / "small/out", "-type", "f").split()
        files = sorted(f for f in files if f.endswith((".out", ".json", ".csv", "secret")))
        for file in luck.sample(files, min(len(files), 4)):
            small_disk.run("truncate", f"--size=<{luck.randrange(9)}", file)

    def has_reached(goal):
        """False if the run ends first, and must be resumed."""
        wait_until(
            lambda: lines_in(tmp_path / "started") >= goal or launcher.process.poll() is not None
        )
        return launcher.process.poll() in (None, 0)

    faults = [
        lambda: send(signal.SIGTERM, everyone()),
        lambda: send(signal.SIGKILL, everyone()),
        lambda: send(signal.SIGKILL, everyone()[:1]),
        lambda: send(signal.SIGINT, [launcher.pid]),
        fill_disk,
        truncate_files,
    ]
    launcher = commands.start(*command, prefix=small_disk.prefix)
    for fault in luck.sample(faults, len(faults)):
        goal = lines_in(tmp_path / "started") + luck.randint(5, 8)
        while not has_reached(goal):
            assert "Traceback" not in launcher.stderr
            launcher = commands.start(*command, prefix=small_disk.prefix)
        fault()
    launcher.wait()
    last = commands.start(*command, prefix=small_disk.prefix)
    assert last.wait() == 0, last.stderr
    small_disk.rescue("out")
    assert stored_answers(tmp_path) == contents
