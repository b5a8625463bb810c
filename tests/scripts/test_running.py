"""Algorithms that hang or crash, processes that are killed, and folders that get in the way."""

import os
import signal

import pytest
from strays import assert_all_end, descendants, recorded_pids, wait_until
from user_files import QUICK, output_of, results, write

# Starts a child in its own process group and another outside it, then waits.
SPAWNS = "sleep 300 & echo $! >> pids; timeout 300 sleep 300 & echo $! >> pids; wait"


@pytest.mark.parametrize(
    ("fault", "timeout", "cause"),
    [
        ("ctypes.PyDLL(None).sleep(300)", 1, "stopped after"),
        ("ctypes.string_at(0)", 60, "SIGSEGV"),
    ],
)
def test_a_hang_in_c_or_a_segfault_is_handed_over(commands, tmp_path, fault, timeout, cause):
    write(
        tmp_path / "job.py",
        f"""
        import ctypes, os
        from yielory import Task

        def solve(x):
            # Whichever algorithm is first to meet this instance goes wrong.
            if x == 20 and not os.path.exists("met"):
                open("met", "w").close()
                {fault}
            return 2 * x

        task = Task({{"a": solve, "b": solve}}, range(20, 24), timeout={timeout})
        """,
    )
    summary = commands.json("up", "job.py", "--islands=1", "--no-dashboard", "--out=out")
    rows = list(results(tmp_path).values())
    assert [row["answer"] for row in rows] == ["40", "42", "44", "46"]
    assert cause in rows[0]["failures"]
    assert (summary["episodes"], rows[0]["attempts"]) == (4, "2")


def test_a_segfault_without_a_timeout_does_not_end_the_run(commands, tmp_path):
    write(
        tmp_path / "job.py",
        """
        import ctypes
        from yielory import Task
        task = Task({"a": lambda x: ctypes.string_at(0) if x == 1 else x}, range(3))
        """,
    )
    commands.run("up", "job.py", *QUICK, "--islands=1", "--out=out", status=3)
    assert [row["status"] for row in results(tmp_path).values()] == [
        "solved",
        "unsolved",
        "solved",
    ]


def test_a_killed_island_is_shown_as_lost_and_its_programs_end(commands, tmp_path):
    write(tmp_path / "in/a", "")
    write(tmp_path / "in/b", "")
    algorithm = f"a=sh -c '{SPAWNS}'"
    launcher = commands.start("run", *QUICK, "--islands=2", "--algo", algorithm, "in")
    recorded_pids(tmp_path / "pids", 4)
    victim = commands.json("status")["islands"]["island-1"]["pid"]
    programs = descendants(victim)
    os.kill(victim, signal.SIGKILL)
    assert_all_end(programs)

    def states():
        islands = commands.json("status")["islands"]
        return {name: island["state"] for name, island in islands.items()}

    wait_until(lambda: states() == {"island-1": "lost", "island-2": "running"}, pause=1)
    everyone = descendants(launcher.pid)
    launcher.process.terminate()
    assert_all_end(everyone)


@pytest.mark.parametrize(
    ("kind", "number"),
    [
        ("programs", signal.SIGINT),
        ("functions", signal.SIGTERM),  # which has the same handler
        ("programs", signal.SIGKILL),
        ("functions", signal.SIGKILL),
    ],
)
def test_stopping_the_launcher_leaves_no_process(commands, tmp_path, number, kind):
    write(
        tmp_path / "job.py",
        f"""
        import os
        from yielory import Task
        task = Task({{"a": lambda x: os.system({SPAWNS!r})}}, [1], timeout=300)
        """,
    )
    task = ["run", "--algo", f"a=sh -c '{SPAWNS}'"] if kind == "programs" else ["up"]
    launcher = commands.start(*task, "job.py", *QUICK, "--islands=1")
    pids = recorded_pids(tmp_path / "pids", 2)
    everyone = descendants(launcher.pid)
    assert set(pids) < set(everyone)
    launcher.process.send_signal(number)
    assert launcher.wait() == (-number if number == signal.SIGKILL else 130)
    assert_all_end(everyone)
    assert "Traceback" not in launcher.stderr


def test_a_script_without_a_main_guard_beside_modules_with_our_names(commands, tmp_path):
    write(tmp_path / "kernels.py", "SCALE = 2")
    write(tmp_path / "protocol.py", "def shift(x): return x + 1")
    write(
        tmp_path / "script.py",
        """
        import kernels, protocol
        from yielory import Selector
        print("started")
        double = lambda x: protocol.shift(x) * kernels.SCALE
        with Selector({"a": double, "b": double}, timeout=60, policy="paper") as selector:
            print([selector(x) for x in range(3)])
        """,
    )
    assert output_of("script.py", tmp_path) == "started\n[2, 4, 6]\n"


def test_up_in_a_folder_with_modules_that_have_our_names(commands, tmp_path):
    for name in ("protocol", "islands", "cia", "scripts", "select", "socket"):
        write(tmp_path / f"{name}.py", "raise SystemExit('imported by mistake')")
    write(tmp_path / "kernels.py", "def square(x): return x * x")
    write(
        tmp_path / "job.py",
        """
        import kernels
        from yielory import Task
        task = Task({"a": kernels.square}, [2, 3], timeout=60)
        """,
    )
    done = commands.run("up", "job.py", *QUICK, "--islands=1", "--out=out")
    assert [row["answer"] for row in results(tmp_path).values()] == ["4", "9"]
    assert "Warning" not in done.stderr
