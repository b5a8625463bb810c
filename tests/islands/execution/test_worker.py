import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import psutil
import pytest
from strays import assert_all_end, is_alive, recorded_pids

from yielory.islands.execution.isolation.worker import Workers
from yielory.islands.tasks.loader import TaskSource
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT


@pytest.fixture(scope="module")
def workers():
    with contextlib.closing(Workers()) as workers:
        yield workers


def call(workers, function, *args, limit=60, **kwargs):
    return workers.runner(function).run("it", args, kwargs, limit)


def script(folder, text, *arguments):
    (folder / "main.py").write_text(textwrap.dedent(text))
    command = [sys.executable, *(arguments or ["main.py"])]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def spawner(path):
    """A function that starts a child in its group and one in a session of its own, then hangs."""

    def spawn():
        sleep = ["sleep", "300"]
        children = [subprocess.Popen(sleep), subprocess.Popen(sleep, start_new_session=True)]
        path.write_text(f"{os.getpid()} {children[0].pid} {children[1].pid}\n")
        time.sleep(300)

    return spawn


def test_a_closure_runs_in_one_lasting_process(workers):
    offset = 5
    runner = workers.runner(lambda x, scale: (x * scale + offset, os.getpid()))
    first, second = (runner.run("it", (x,), {"scale": 2}, None) for x in (1, 2))
    assert (first.value[0], second.value[0], first.outcome) == (7, 9, OK)
    assert first.value[1] == second.value[1] != os.getpid()


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_the_input_is_not_modified_and_arrays_come_back_whole(workers, size):
    data = np.asfortranarray(np.random.default_rng(0).random((size // 2, 2)))
    before = data.copy()
    run = call(workers, lambda a: (a.sort(axis=0), a, a[::2])[1:], data)
    assert (data == before).all()
    assert (run.value[0] == np.sort(before, axis=0)).all()
    assert (run.value[1] == run.value[0][::2]).all()
    assert run.value[0].flags.writeable


def test_an_exception_comes_back_with_its_cause_and_place(workers):
    run = call(workers, lambda: {}["absent"])
    assert (run.outcome, run.cause) == (FAILED, "KeyError: 'absent'")
    assert isinstance(run.error, KeyError)
    assert "in <lambda>" in run.error.__notes__[0]


def test_an_exception_that_cannot_be_rebuilt_still_gives_its_cause(workers):
    class Odd(Exception):
        def __init__(self, left, right):
            super().__init__(f"{left}/{right}")

    def fail():
        raise Odd(1, 2)

    run = call(workers, fail)
    assert run.outcome == FAILED
    assert run.cause.endswith("Odd: 1/2")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda: ctypes.string_at(0), "SIGSEGV"),
        (lambda: os._exit(7), "exited with status 7"),
        (lambda: sys.exit(4), "SystemExit: 4"),
        (lambda: threading.Lock(), "result cannot be sent back"),
    ],
)
def test_a_failure_has_a_cause_and_the_next_call_works(workers, function, cause):
    run = call(workers, function)
    assert (run.outcome, run.error) == (FAILED, None)
    assert cause in run.cause
    assert call(workers, abs, -1).value == 1


def test_what_cannot_be_pickled_is_named(workers):
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent to a worker.*lock"):
        workers.check(lambda: lock.locked())
    assert "input cannot be sent" in call(workers, id, lock).cause


def test_a_hang_inside_c_is_stopped_at_the_limit(workers):
    run = call(workers, lambda: ctypes.PyDLL(None).sleep(300), limit=0.05)
    assert (run.outcome, run.seconds) == (TIMED_OUT, 0.05)


def test_a_timeout_kills_grandchildren(workers, tmp_path):
    assert call(workers, spawner(tmp_path / "pids"), limit=1.5).outcome == TIMED_OUT
    assert_all_end(recorded_pids(tmp_path / "pids", 3))


def test_loading_the_function_or_the_input_is_not_charged(workers):
    class Slow:
        def __reduce__(self):
            return time.sleep, (0.7,)

    slow = Slow()
    run = call(workers, lambda x: [slow, x], slow, limit=0.5)
    assert (run.outcome, run.value) == (OK, [None, None])
    assert run.seconds < 0.5


def test_a_function_that_keeps_crashing_is_quarantined(workers):
    crash, pid = workers.runner(lambda: os._exit(1)), workers.runner(os.getpid)
    crash.run("crash", (), {}, 60)
    before = pid.run("pid", (), {}, 60).value
    crash.run("crash", (), {}, 60)
    assert pid.run("pid", (), {}, 60).value == before


def test_a_worker_that_died_while_idle_is_replaced_without_failing_the_call(workers):
    runner = workers.runner(os.getpid)
    pid = runner.run("it", (), {}, 60).value
    os.kill(pid, signal.SIGKILL)
    assert runner.run("it", (), {}, 60).value not in (pid, None)


def test_threads_get_their_own_answers(workers):
    runner = workers.runner(lambda x: x * x)
    with ThreadPoolExecutor(3) as pool:
        values = list(pool.map(lambda x: runner.run("it", (x,), {}, 60).value, range(600)))
    assert values == [x * x for x in range(600)]


def test_the_worker_follows_the_working_directory(workers, tmp_path, monkeypatch):
    call(workers, os.getcwd)
    monkeypatch.chdir(tmp_path)
    assert call(workers, os.getcwd).value == os.getcwd()  # noqa: PTH109


def test_a_copy_has_workers_of_its_own(workers):
    runner = workers.runner(os.getpid)
    with contextlib.closing(cloudpickle.loads(cloudpickle.dumps(runner))) as copy:
        assert copy.run("it", (), {}, 60).value != runner.run("it", (), {}, 60).value


def test_closing_leaves_no_process():
    before = set(psutil.Process().children())
    workers = Workers()
    assert is_alive(call(workers, os.getpid).value)
    workers.close()
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize("name", ["select.py", "my-task.py", "isolated_job.py"])
def test_functions_of_a_task_file_and_of_modules_beside_it(workers, tmp_path, monkeypatch, name):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "beside_the_task.py").write_text("def double(x): return 2 * x")
    (tmp_path / name).write_text(
        "import threading, beside_the_task\n"
        "from yielory.islands.tasks.task import Task\n"
        "lock = threading.Lock()\n"
        "def locked(x):\n"
        "    with lock: return beside_the_task.double(x)\n"
        "task = Task({'a': locked, 'b': beside_the_task.double}, [1])\n"
    )
    task = TaskSource(str(tmp_path / name)).load()
    assert [call(workers, function, 4).value for function in task.algorithms.values()] == [8, 8]


def test_a_function_added_to_a_task_file_that_the_worker_has_loaded(workers, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    text = "from yielory import Task\ndef {0}(x): return '{0}'\ntask = Task({{'a': {0}}}, [1])"
    for name in ("old", "newer"):
        (tmp_path / "growing_job.py").write_text(text.format(name))
        task = TaskSource(str(tmp_path / "growing_job.py")).load()
        assert call(workers, task.algorithms["a"], 0).value == name


@pytest.mark.parametrize("arguments", [["-P", "main.py"], ["-c", "import main"]])
def test_a_script_needs_no_guard_and_its_folder_does_no_harm(tmp_path, arguments):
    for name in ["kernels", "protocol"] + ["select", "socket"] * ("-P" in arguments):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported by mistake')")
    text = """
        from yielory.islands.execution.isolation.worker import Workers
        print("started", flush=True)
        class Point:
            x = 1
        def move(point):
            point.x += STEP
            print("moved")
            return point
        runner = Workers().runner(move)
        STEP = 2
        moved = runner.run("move", (Point(),), {}, 60).value if __name__ == "__main__" else None
        local = Workers().runner(lambda: STEP).run("step", (), {}, 60).value
        print(moved is None or (type(moved) is Point and moved.x == 3), local)
    """
    lines = script(tmp_path, text, *arguments).communicate()[0].splitlines()
    assert (lines.count("started"), lines[-1]) == (1, "True 2")
    assert ("moved" in lines) == ("-P" in arguments)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_a_caller_that_is_stopped_in_mid_run(tmp_path, number):
    (tmp_path / "spawn.pickle").write_bytes(cloudpickle.dumps(spawner(tmp_path / "pids")))
    text = """
        import pickle, signal, time
        from yielory.islands.execution.isolation.worker import Workers
        signal.signal(signal.SIGINT, signal.default_int_handler)
        runner = Workers().runner(pickle.load(open("spawn.pickle", "rb")))
        try:
            runner.run("it", (), {}, None)
        except KeyboardInterrupt:
            time.sleep(300)
    """
    with script(tmp_path, text) as caller:
        try:
            pids = recorded_pids(tmp_path / "pids", 3)
            everyone = [child.pid for child in psutil.Process(caller.pid).children(recursive=True)]
            caller.send_signal(number)
            assert_all_end(pids)
        finally:
            caller.kill()
    assert_all_end(everyone)


def test_a_fork_does_not_share_or_end_its_parents_worker(tmp_path):
    text = """
        import os, sys
        from yielory.islands.execution.isolation.worker import Workers
        runner = Workers().runner(os.getpid)
        pid = lambda: runner.run("it", (), {}, 60).value
        first = pid()
        if not os.fork():
            print(pid() not in (first, None))
            sys.exit()
        os.wait()
        print(pid() == first)
    """
    assert script(tmp_path, text).communicate()[0].split() == ["True", "True"]
