"""Starting, stopping, dying and learning, with real processes."""

import itertools
import json
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from strays import wait_until

from yielory.kernels import KernelClient
from yielory.kernels.learner import Learner
from yielory.kernels.service import server
from yielory.kernels.service.trainer import OnlineTrainer
from yielory.kernels.table import load_entries, save_table, tuned_path
from yielory.protocol.errors import RefusedError, SecretError, UnreachableError
from yielory.protocol.kernel_messages import REPLIES, REQUESTS, Accepted, Layout, Put
from yielory.protocol.security import Secret
from yielory.protocol.transport import Connection

VALUES = np.random.default_rng(0).random(50_000)


def test_it_listens_without_numba_and_stops_on_sigterm(serve, tmp_path, monkeypatch):
    running = serve(env={"PYTHONPROFILEIMPORTTIME": "1"})
    monkeypatch.setenv("YIELORY_KERNELS", running.address)
    with KernelClient() as client:
        assert client.put(VALUES).shape == VALUES.shape
    running.process.terminate()
    assert running.wait() == 0
    assert "numpy" in running.stderr and "numba" not in running.stderr


def test_a_dead_client_frees_its_arrays_and_a_paused_one_keeps_them(service, client):
    program = f"""
from yielory.kernels import KernelClient
client = KernelClient({service.address!r}, timeout=60)
handle = client.put([1.0] * 100_000)
print(flush=True)
input()
assert client.select(handle, 0) == 1
"""
    command = [sys.executable, "-P", "-c", program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as paused, subprocess.Popen(command, **pipes) as doomed:
        try:
            assert paused.stdout.readline() and doomed.stdout.readline()
            assert client.usage().bytes == 1_600_000
            paused.send_signal(signal.SIGSTOP)
            doomed.kill()
            wait_until(lambda: client.usage().bytes < 1_600_000)
        finally:
            paused.send_signal(signal.SIGCONT)
        paused.communicate(b"\n")
    assert paused.returncode == 0


def test_a_compile_outlasts_the_deadline_but_a_death_does_not(serve, tmp_path):
    address = f"ipc://{tmp_path}/k" if len(str(tmp_path)) < 90 else "127.0.0.1:0"
    running = serve(bind=address, env={"NUMBA_CACHE_DIR": str(tmp_path / "cold")})
    with KernelClient(running.address, timeout=2.5) as client, ThreadPoolExecutor(1) as pool:
        handle = client.put(VALUES)
        assert client.select(handle, 0) == VALUES.min()
        # This dtype has yet to be compiled. Meanwhile the service goes on with other requests.
        compiling = pool.submit(client.select, VALUES.astype(np.float32), 0)
        wait_until(lambda: client.usage().queries == 2)
        assert client.select(handle, -1) == VALUES.max()
        running.process.kill()
        with pytest.raises(UnreachableError, match=r"no kernel service answers at .* after 2\.5 s"):
            compiling.result()

        serve(bind=running.address)
        with pytest.raises(RefusedError, match="restarted; put it again"):
            client.select(handle, 0)
        assert client.select(VALUES, 0) == VALUES.min()


def test_a_late_answer_is_not_taken_for_the_next(service, client):
    handle = client.put(VALUES)
    client.select(handle, 0)
    process = psutil.Process(service.pid)
    process.suspend()
    interrupt = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupt.start() or client.select(handle, 0)
    finally:
        signal.signal(signal.SIGUSR1, previous)
        process.resume()
    assert client.select(handle, -1) == VALUES.max()


def test_a_client_is_answered_after_hours_of_liveness_probes(monkeypatch):
    monkeypatch.setattr(server, "_LIVENESS_SECONDS", 0)  # one for each request from anybody
    layout = Layout("<f8", (1,))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ThreadPoolExecutor(1) as pool:
        service = server.KernelServer(f"ipc://{folder}/k", None, 1 << 20, 1, None)
        serving = pool.submit(service.serve)
        try:
            with Connection(service.address, None) as idle, KernelClient(service.address) as busy:
                for number, probes in ((1, 3_000), (2, 1)):
                    idle.send(REQUESTS.encode(Put("a" * 32, number, f"{number}" * 32, layout)))
                    wait_until(lambda held=number: busy.usage().arrays == held)
                    for _ in range(probes):
                        busy.usage()
                replies = map(REPLIES.decode, iter(lambda: idle.receive(5), None))
                assert Accepted(2, mapped=False) in itertools.islice(replies, 3_100)
        finally:
            service.stop()
        serving.result()


def test_only_a_client_with_the_secret_is_admitted(serve, tmp_path):
    for name in ("right", "wrong"):
        Secret.generate().write(tmp_path / name)
    address = serve("--secret-file", "right").address
    for secret_file in (tmp_path / "wrong", None):
        with KernelClient(address, secret_file=secret_file) as client, pytest.raises(SecretError):
            client.usage()
    with KernelClient(address, secret_file=tmp_path / "right") as client:
        assert client.usage().memory == 2 << 30


def test_wrong_options_get_one_clear_message(commands, service):
    assert "512M" in commands.run("kernels", "--memory", "lots", status=2).stderr
    assert "already in use" in commands.run("kernels", "--bind", service.address, status=1).stderr


def test_it_learns_into_its_own_table(serve, tmp_path):
    table, tuned = tmp_path / "own.json", tmp_path / "tuned.json"
    table.write_text("{ damaged")
    running = serve("--table", table, env={"YIELORY_TABLE": str(tuned)})
    with KernelClient(running.address, timeout=60) as client:
        handle, ordered = client.put(VALUES), np.sort(VALUES)
        client.select(handle, 5, algorithm="heap")
        assert client.usage().learned_from == 0
        ranks = iter(np.random.default_rng(0).integers(0, VALUES.size, 100_000))
        while client.usage().learned_from < 30:
            assert client.select(handle, k := next(ranks)) == ordered[k]
    running.process.terminate()
    assert running.wait() == 0
    assert "own.json cannot be read" in running.stderr
    visits = sum(entry[3] for entry in json.loads(table.read_text())["entries"])
    assert visits > sum(entry[3] for entry in load_entries(tuned))
    assert not tuned.exists()


def test_a_truncated_table_of_its_own_gives_way_to_the_tuned_one(tmp_path):
    tuned, own = Learner(entries=load_entries()[::7]), tmp_path / "own.json"
    save_table(tuned, tuned_path())
    own.write_bytes(tuned_path().read_bytes()[:100])
    with OnlineTrainer(own).measure("learned") as plan:
        assert plan.greedy.tobytes() == tuned.plan.greedy.tobytes()


def test_a_timing_beside_another_query_is_discounted(tmp_path):
    from yielory.kernels import select

    trainer = OnlineTrainer(tmp_path / "table.json")
    with trainer.measure("learned") as timed, trainer.measure("learned") as beside:
        assert timed is not beside
        select(VALUES, 100, algorithm=timed)
    trainer.update()
    assert trainer.discounted == 1

    def an_undisturbed_timing_counts_in_full():
        learned_from, discounted = trainer.learned_from, trainer.discounted
        with trainer.measure("learned") as plan:
            select(VALUES, 100, algorithm=plan)
        trainer.update()
        return (trainer.learned_from, trainer.discounted) == (learned_from + 1, discounted)

    wait_until(an_undisturbed_timing_counts_in_full)
