"""Selectors that are sent to other processes, or inherited by them."""

import pickle
import subprocess
import sys
import textwrap

import pytest
from deployed import SECRET, stored

from yielory import Selector

PROGRAM = """
import multiprocessing, os, sys
from yielory import Selector

def double(n):
    return 2 * n

def make():
    algorithms = {"double": double, "add": lambda n: n + n}
    return Selector(algorithms, features=lambda n: [n], cia=sys.argv[1], task="doubling")

def use_inherited(n):
    return selector(n)

if __name__ == "__main__":
    selector = make()
    assert selector(1) == 2
"""


@pytest.fixture
def run_program(commands, tmp_path):
    """Runs a body after the program above. Returns the episodes by island, most first."""

    def run(body, prefix=()):
        cia = commands.start(
            "cia", "--bind=127.0.0.1:0", "--out=cia", "--no-dashboard", prefix=prefix
        )
        address = cia.expect(r"listening on (\S+)\n")[1]
        text = PROGRAM + textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "program.py").write_text(text)
        command = [*prefix, sys.executable, "program.py", address]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return sorted(stored(tmp_path / "cia").values(), reverse=True)

    return run


@pytest.mark.parametrize(
    ("method", "function"),
    [("fork", "selector"), ("fork", "use_inherited"), ("spawn", "selector")],
)
def test_a_pool_that_is_terminated_at_once_loses_no_episode(run_program, method, function):
    episodes = run_program(f"""
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            assert pool.map({function}, range(300), 10) == list(range(0, 600, 2))
    """)
    assert sum(episodes) == 301
    assert len(episodes) in (2, 3)  # one for each process, and not for each chunk


def test_a_process_and_a_bare_fork_are_islands_of_their_own(run_program):
    episodes = run_program("""
        import warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")  # Python 3.12 on says so of any fork
        process = multiprocessing.get_context("forkserver").Process(target=selector, args=(4,))
        process.start()
        process.join()
        if not (child := os.fork()):
            sys.exit([selector(n) for n in range(5)] != [0, 2, 4, 6, 8])
        assert os.waitpid(child, 0)[1] == 0
        assert selector(2) == 4 and selector.sync()
    """)
    assert episodes == [5, 2, 1]


def test_a_worker_that_hangs_in_c_can_still_be_terminated(run_program):
    episodes = run_program("""
        import ctypes, signal

        def hang():
            selector(3), selector.sync()
            libc = ctypes.PyDLL(None)
            libc.write(ready, b"!", 1)
            libc.pause()
            # Spare the test the wait, once the signal is seen to have set the alarm.
            libc.alarm(1 if libc.alarm(0) else 0)
            libc.pause()

        waiting, ready = os.pipe()
        process = multiprocessing.get_context("fork").Process(target=hang)
        process.start()
        os.read(waiting, 1)
        while process.is_alive():
            process.terminate()
            process.join(1.5)
        assert process.exitcode == -signal.SIGALRM
    """)
    assert episodes == [1, 1]


def test_joblib_workers_are_islands(run_program):
    pytest.importorskip("joblib")
    episodes = run_program("""
        from joblib import Parallel, delayed

        assert Parallel(2)(delayed(selector)(n) for n in range(50)) == list(range(0, 100, 2))
    """)
    assert sum(episodes) == 51 and len(episodes) in (2, 3)


def test_dask_workers_are_islands(run_program, network):
    pytest.importorskip("distributed")
    body = """
        from distributed import Client, LocalCluster

        settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        with LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster:
            with Client(cluster) as client:
                assert client.gather(client.map(selector, range(40))) == list(range(0, 80, 2))
    """
    assert run_program(body, network.host("alone").prefix) == [40, 1]


def test_the_secret_never_travels(tmp_path, address):
    (tmp_path / "key").write_text("a secret that lives in a file")
    for secret_file in (None, tmp_path / "key"):
        selector = Selector(["a", "b"], cia=address, task="t", secret_file=secret_file)
        packed = pickle.dumps(selector)
        selector.close(patience=0)
        assert SECRET["YIELORY_SECRET"].encode() not in packed
        assert b"lives in a file" not in packed
