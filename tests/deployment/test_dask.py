"""A real scheduler and real workers. In a private network, since Dask may look for a route."""

import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import psutil
import pytest
from deployed import (
    assert_each_square_once,
    await_episodes,
    hurry,
    results,
    stored,
    stored_events,
    stored_instances,
    write_task,
)
from processes import Running
from strays import assert_all_end, descendants, wait_until

from yielory.protocol.errors import InputError
from yielory.scripts.launch.dask.scheduler import connect

pytest.importorskip("distributed")


class Cluster:
    def __init__(self, commands, host, address="127.0.0.1"):
        self._commands, self._running, self.host = commands, [], host
        self.address = f"tcp://{address}:8786"
        self.scheduler = self._start(host, "scheduler", "--host", address, "--port", "8786")

    def worker(self, name, host=None, env=None):
        host, address = (host, host.ipv4) if host else (self.host, "127.0.0.1")
        # A folder of its own shows that nothing depends on where a worker was started.
        options = ["--name", name, "--host", address, "--nthreads", "1", "--no-nanny"]
        return self._start(
            host, "worker", self.address, *options, "--local-directory", ".", env=env
        )

    def launch(self, *arguments, env=None):
        arguments = (*arguments, "--dask", self.address, "--no-dashboard", "--json")
        return self._commands.start(*arguments, prefix=self.host.prefix, env=env)

    def summary(self, *arguments, env=None):
        return summary_of(self.launch(*arguments, env=env))

    def _start(self, host, role, *arguments, env=None):
        folder = self._commands.folder / f"dask-{len(self._running)}"
        folder.mkdir()
        command = [
            *host.within(folder),
            sys.executable,
            "-m",
            f"distributed.cli.dask_{role}",
            *arguments,
        ]
        running = Running([*command, "--no-dashboard"], folder, role, os.environ | (env or {}))
        self._running.append(running)
        return running

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self._running:
            running.process.kill()
            running.wait()


def summary_of(launcher):
    assert launcher.wait() == 0, launcher.stderr
    return json.loads(launcher.stdout)


def registered(*workers):
    for worker in workers:
        worker.expect("Registered to")
    return workers


@pytest.fixture
def cluster(commands, network, monkeypatch):
    monkeypatch.delenv("YIELORY_SECRET")  # on one machine, the run's own secret will do
    with Cluster(commands, network.host("head")) as started:
        yield started


def test_each_instance_is_recorded_once_through_kills_and_a_resume(cluster, tmp_path):
    task, out = write_task(tmp_path, instances="range(400)", pause=0.05), tmp_path / "out"
    first, second = registered(cluster.worker("a"), cluster.worker("b"))

    launcher = cluster.launch("up", task, "--out", out)
    await_episodes(out, 5, "worker-a")
    await_episodes(out, 1, "worker-b")
    islands = descendants(first.pid) + descendants(second.pid)
    first.process.kill()
    await_episodes(out, 5, "worker-b")
    launcher.process.send_signal(signal.SIGINT)
    assert launcher.wait() == 130
    assert_all_end(islands)
    assert 0 < len(results(out)) == stored(out).total() < 400

    launcher = cluster.launch("up", task, "--out", out)
    late = cluster.worker("c")
    await_episodes(out, 1, "worker-b")
    psutil.Process(second.pid).children()[0].kill()  # the island, and not its worker
    launcher.expect("worker-b ended abruptly")
    await_episodes(out, 1, "worker-c")
    hurry(tmp_path)
    summary = summary_of(launcher)
    assert summary["episodes"] == 400
    assert set(summary["islands"]) == {"worker-a", "worker-b", "worker-c"}
    assert ("worker-b", "killed by SIGKILL") in [(e.island, e.text) for e in stored_events(out)]
    assert_each_square_once(out, out, 400)
    assert not descendants(second.pid) + descendants(late.pid)


def test_streams_reach_their_count_although_a_worker_dies(cluster, tmp_path):
    task, out = write_task(tmp_path, pause=0.02), tmp_path / "out"
    first, second = registered(cluster.worker("a"), cluster.worker("b"))
    summary = cluster.summary("up", task, "--episodes", 5, "--out", out)
    assert {name: i["episodes"] for name, i in summary["islands"].items()} == {
        "worker-a": 5,
        "worker-b": 5,
    }

    launcher = cluster.launch("up", task, "--episodes", 200, "--out", out)
    await_episodes(out, 1, "worker-a")
    first.process.kill()
    hurry(tmp_path)
    assert summary_of(launcher)["episodes"] == 400
    (tmp_path / "hurry").unlink()

    # A launcher that is killed leaves nothing on the workers, even in the middle of an instance.
    task = write_task(
        tmp_path, "slow", extra="square = lambda n: (open('busy', 'w'), time.sleep(99))"
    )
    launcher = cluster.launch("up", task)
    wait_until((tmp_path / "busy").exists)
    island = descendants(second.pid)
    launcher.process.kill()
    assert island
    assert_all_end(island)

    launcher = cluster.launch("up", write_task(tmp_path), "--out", out, "--islands", 1)
    await_episodes(out)
    cluster.scheduler.process.kill()
    assert launcher.wait() == 1
    assert "the Dask scheduler is gone" in launcher.stderr


def test_run_brings_answers_back_from_another_host(commands, network, tmp_path):
    head, node = network.host("head"), network.host("node")
    for folder in ("files", "private"):
        (tmp_path / folder).mkdir()
    for number in range(12):
        (tmp_path / "files" / f"{number}.txt").write_text(f"text {number}\n" * 100)
    (tmp_path / "out").mkdir()
    # The worker sees the inputs, but neither the launcher's folder nor its temporary files.
    for folder in ("out", "private"):
        node.run("mount", "-t", "tmpfs", "tmpfs", tmp_path / folder)
    job = ["run", "--algo", "cat=cat {}", "--algo", "tee=tail -n +1 {}", "files", "--out", "out"]
    private = {"TMPDIR": str(tmp_path / "private")}

    with Cluster(commands, head, head.ipv4) as cluster:
        (stranger,) = registered(cluster.worker("stranger", node, env={"YIELORY_SECRET": ""}))
        refused = cluster.launch(*job, "--bind", "0.0.0.0:0", env=private)
        assert refused.wait() == 1
        assert f"Error: worker-stranger: tcp://{head.ipv4}:" in refused.stderr
        assert "requires a secret; set YIELORY_SECRET" in refused.stderr
        stranger.process.kill()

        cluster.worker("node", node)
        summary = cluster.summary(*job, "--bind", "0.0.0.0:0", env=private)

    assert summary["islands"]["worker-node"]["host"] == "node"
    assert summary["islands"]["worker-node"]["state"] == "finished"
    rows = results(tmp_path / "out")
    assert len(rows) == len(set(stored_instances(tmp_path / "out"))) == summary["episodes"] == 12
    for row in rows:
        answer = tmp_path / "out" / row["answer_file"]
        assert answer.read_text() == (tmp_path / row["instance"]).read_text()


def test_a_large_answer_travels_in_pieces(cluster, tmp_path):
    (tmp_path / "in").write_bytes(content := os.urandom(1 << 20))
    (worker,) = registered(cluster.worker("a"))
    repeat = "a=sh -c 'for i in $(seq 300); do cat {}; done'"
    cluster.summary("run", "--algo", repeat, "--out", "out", "in")
    (row,) = results(tmp_path / "out")
    with (tmp_path / "out" / row["answer_file"]).open("rb") as answer:
        assert [block == content for block in iter(lambda: answer.read(1 << 20), b"")] == [
            True
        ] * 300
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]
    assert int(peak) << 10 < 300 << 20


def test_a_workers_own_list_or_file_is_not_taken_for_the_launchers(commands, network, tmp_path):
    head, node = network.host("head"), network.host("node")
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "a").write_text("ours")
    node.run("mount", "-t", "tmpfs", "tmpfs", tmp_path / "files")
    node.run("sh", "-c", 'printf else > "$0"', tmp_path / "files" / "a")
    shuffled = write_task(tmp_path, instances="__import__('random').sample(range(99), 99)")
    with Cluster(commands, head, head.ipv4) as cluster:
        registered(cluster.worker("node", node))
        cat = ("run", "--algo", "cat=cat", "files")
        node.run("touch", "--date=@1000", tmp_path / "files" / "a")
        for job, date, cause in [
            (cat, 2000, "its copy of 'files/a' is not the same"),
            (cat, 1000, "its copy of 'files/a' is not the same"),  # alike in size and date
            (("up", shuffled), 1000, "a different list of instances in each process"),
        ]:
            os.utime(tmp_path / "files" / "a", (date, date))
            refused = cluster.launch(*job, "--bind", "0.0.0.0:0")
            assert refused.wait() == 1
            assert cause in refused.stderr


@pytest.mark.parametrize(
    ("scheduler", "cause"),
    [("absent.json", "does not exist"), ("foo://x:1", "scheme"), ("localhost", "port")],
)
def test_a_mistyped_scheduler_is_named(scheduler, cause):
    with pytest.raises(InputError, match=cause), connect(scheduler):
        pass


def test_the_manuals_slurm_script_works(network, tmp_path):
    pytest.importorskip("dask_jobqueue")
    manual = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    script = re.search(r"### SLURM.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    login, node = network.host("login"), network.host("node")
    # The first job meets its time limit in the middle of the set.
    extra = """
        def square(n):
            if n == 10 and not os.path.exists("first job"):
                os.rename("job", "first job")
                os.system('kill -s KILL -- "-$(cat "first job")"')
                time.sleep(60)
            return n * n
    """
    write_task(tmp_path, "task", instances="range(20)", extra=extra)
    # From one host to another: they are in the same user namespace already.
    hop = shlex.join(word for word in node.prefix if word != "--user")
    stand_ins = {
        "sbatch": f'setsid {hop} bash -c "$(cat "$1")" >job.log 2>&1 &\necho $! | tee job',
        "scancel": 'kill -s KILL -- "-$1"',
    }
    for name, text in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [*login.prefix, "sh", "-ec", script]
    running = Running(command, tmp_path, "slurm", os.environ | {"PATH": path})
    assert running.wait() == 0, running.stdout + running.stderr
    assert "on node" in running.stdout and "learns alone" not in running.stderr
    assert "no Dask worker is left" in running.stderr
    assert_each_square_once(tmp_path / "solved", tmp_path / "solved", 20)
    assert_all_end([int((tmp_path / "job").read_text())])
