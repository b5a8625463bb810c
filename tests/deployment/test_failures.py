"""Outages, kills, a bad network and full disks."""

import contextlib
import random
import re
import signal

import psutil
import pytest
from deployed import (
    assert_each_square_once,
    await_episodes,
    finish,
    hurry,
    stored,
    stored_events,
    write_task,
)
from strays import wait_until

from yielory.cia.storage.store import StoreReader
from yielory.protocol.client import CIAClient
from yielory.protocol.security import find_secret


def lines_in(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


def kill(running):
    running.process.kill()
    assert running.wait() == -signal.SIGKILL, running.stderr


def test_each_instance_is_recorded_once_through_many_kills(commands, network, tmp_path):
    count, luck = 600, random.Random(7)
    hosts = {name: network.host(name) for name in ("cia", "east", "west")}
    task = write_task(tmp_path, instances=f"range({count})", pause=0.04)

    def start(name):
        arguments = ("island", task, "--cia", "cia:7460", "--out", "work", "--wait", 60)
        if name == "cia":
            arguments = ("cia", "--bind", "0.0.0.0:7460", "--out", "cia", "--no-dashboard")
        return commands.start(*arguments, prefix=hosts[name].prefix)

    running = {name: start(name) for name in hosts}
    victims = [*hosts] * 4
    luck.shuffle(victims)
    for victim in victims:
        await_episodes(tmp_path / "cia", luck.randint(1, 6))
        kill(running[victim])
        running[victim] = start(victim)
    hurry(tmp_path)
    for name in ("east", "west"):
        assert running[name].wait() == 0, running[name].stderr
    assert_each_square_once(tmp_path / "work", tmp_path / "cia", count)


def stored_state(folder, island):
    with StoreReader(folder) as store:
        (task,) = store.tasks().values()
    return task.summary(0.0).islands[island].state


def test_a_partition_heals_and_lost_packets_lose_nothing(commands, network, tmp_path):
    server, near, far = map(network.host, ("server", "near", "far"))
    store, task = tmp_path / "cia", write_task(tmp_path)
    commands.start(
        "cia", "--bind=0.0.0.0:7460", "--out=cia", "--no-dashboard", prefix=server.prefix
    )
    islands = [
        commands.start("island", task, "--cia=server:7460", "--wait=60", prefix=host.prefix)
        for host in (near, far)
    ]
    await_episodes(store, island="far")

    far.drop()
    islands[1].expect("no CIA answers")
    wait_until(lambda: ("lost", "far") in [(e.kind, e.island) for e in stored_events(store)])
    assert stored_state(store, "far") == "lost"
    cut_off = stored(store)["far"]
    await_episodes(store, island="near")
    assert far.heal()
    islands[1].expect("is back")
    wait_until(lambda: stored(store)["far"] > cut_off + 100)
    assert stored_state(store, "far") == "running"

    far.drop(percent=15)
    await_episodes(store, 200, island="far")
    assert finish(tmp_path, *islands) == stored(store).total()
    assert far.heal()
    assert not islands[0].stderr


def test_what_an_absent_cia_missed_comes_with_the_next_start(commands, tmp_path, address):
    join = ("island", write_task(tmp_path), "--cia", address)
    alone = commands.run(*join, "--episodes", 30, "--wait", 0.2)
    assert "the CIA stayed away" in alone.stderr and "next start delivers" in alone.stderr
    cia = commands.cia("--no-dashboard", bind=address)
    commands.run(*join, "--episodes", 5)
    commands.run(*join, "--episodes", 1)
    kill(cia)
    commands.cia("--no-dashboard", bind=address)
    assert commands.json("status", "--cia", address)["episodes"] == 36


def test_a_cia_that_comes_back_empty_is_taken_in_stride(commands, tmp_path, address):
    cia = commands.cia("--no-dashboard", bind=address, out="old")
    island = commands.start("island", write_task(tmp_path), "--cia", address)
    await_episodes(tmp_path / "old", 20)
    kill(cia)
    commands.cia("--no-dashboard", bind=address, out="new")
    await_episodes(tmp_path / "new", 20)
    done, old, new = finish(tmp_path, island), stored(tmp_path / "old"), stored(tmp_path / "new")
    # A batch that the old one stored but never acknowledged is in both.
    assert new.total() < done <= old.total() + new.total()


@pytest.mark.parametrize(
    "work",
    [
        "libc.usleep(250_000)",  # holds the interpreter's lock, as much C code does
        "while time.monotonic() < started + 0.25: pass",
    ],
)
def test_a_killed_island_loses_at_most_its_last_second(commands, tmp_path, address, work):
    extra = f"""
        import ctypes
        libc = ctypes.PyDLL(None)
        tally_file = os.open("tally", os.O_WRONLY | os.O_CREAT)
        def square(n):
            started = time.monotonic()
            {work}
            libc.write(tally_file, b"done\\n", 5)
    """
    join = ("island", write_task(tmp_path, extra=extra), "--cia", address)
    commands.cia("--no-dashboard", bind=address)
    island = commands.start(*join)
    wait_until(lambda: lines_in(tmp_path / "tally") >= 7)
    kill(island)
    commands.run(*join, "--episodes", 0)
    assert 0 <= lines_in(tmp_path / "tally") - stored(tmp_path / "cia").total() <= 4


def test_a_cia_with_a_full_disk_refuses_and_recovers(commands, tmp_path, address, small_disk):
    cia = commands.start(
        "cia", "--bind", address, "--out", "small/cia", "--no-dashboard", prefix=small_disk.prefix
    )
    island = commands.start("island", write_task(tmp_path), "--cia", address, "--wait", 60)
    cia.expect("listening")
    with CIAClient(address, find_secret()) as client:
        wait_until(lambda: sum(task.episodes for task in client.status()))
        small_disk.fill()
        cia.expect("disk is full")
        island.expect("the CIA cannot use .*disk is full; working on")
        assert client.status()[0].episodes
        small_disk.free()
        assert finish(tmp_path, island) == client.status()[0].episodes
    kill(cia)
    small_disk.rescue("cia")
    assert stored(tmp_path / "cia").total() == finish(tmp_path, island)


def test_an_island_with_a_full_disk_delivers_from_memory(commands, tmp_path, small_disk):
    cia = commands.cia("--no-dashboard")
    join = ("island", write_task(tmp_path), "--cia", cia.address, "--out", "small/work")
    island = commands.start(*join, prefix=small_disk.prefix)
    await_episodes(tmp_path / "cia")
    small_disk.fill()
    island.expect("disk is full; until there is room")
    await_episodes(tmp_path / "cia", 20)
    small_disk.free()
    assert finish(tmp_path, island) == stored(tmp_path / "cia").total()


def test_an_island_that_cannot_store_results_stops_and_resumes(commands, tmp_path, small_disk):
    cia, task = commands.cia("--no-dashboard"), write_task(tmp_path, instances="range(200)")
    join = ("island", task, "--cia", cia.address, "--out", "small/work")
    island = commands.start(*join, prefix=small_disk.prefix)
    await_episodes(tmp_path / "cia")
    small_disk.fill()
    assert island.wait() == 1
    assert re.search("small/work/.*(disk is full|No space left)", island.stderr)
    assert "Traceback" not in island.stderr
    small_disk.free()
    hurry(tmp_path)
    assert commands.start(*join, prefix=small_disk.prefix).wait() == 0
    small_disk.rescue("work")
    assert_each_square_once(tmp_path / "work", tmp_path / "cia", 200)


def test_up_outlives_kills_of_its_cia_and_resumes_right_after_its_own(commands, tmp_path):
    out, task = tmp_path / "out", write_task(tmp_path, instances="range(500)", pause=0.03)
    arguments = ("up", task, "--islands", 2, "--out", out, "--no-dashboard")
    launcher = commands.start(*arguments)

    def kill_cia(other_than=None):
        def find():
            with contextlib.suppress(psutil.Error):
                children = psutil.Process(launcher.pid).children()
                return next((c for c in children if "cia" in c.cmdline() and c != other_than), None)

        (cia := wait_until(find)).kill()
        return cia

    await_episodes(out)
    kill_cia(other_than=kill_cia())  # the second as it starts
    await_episodes(out)
    kill(launcher)
    hurry(tmp_path)
    commands.run(*arguments)
    assert_each_square_once(out, out, 500)
