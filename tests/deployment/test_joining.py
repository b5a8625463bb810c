"""Starting a CIA and its islands by hand."""

import json
import logging

import msgpack
import pytest
from deployed import await_episodes, finish, stored, stored_events, write_task

from yielory import Selector
from yielory.protocol.codec import VERSION
from yielory.protocol.errors import SecretError
from yielory.protocol.transport import Listener


def test_islands_of_two_tasks_may_start_before_or_after_their_cia(commands, tmp_path, address):
    secret = commands.run("secret").stdout
    (tmp_path / "key").write_text(secret)
    by_name = address.replace("127.0.0.1", "localhost")
    early = commands.start(
        "island", write_task(tmp_path, "early"), "--cia", by_name, "--secret-file", "key"
    )
    early.expect("no CIA answers .* working on")
    commands.cia("--no-dashboard", "--secret-file", "key", bind=address)
    env = {"YIELORY_SECRET": secret}
    commands.run("island", write_task(tmp_path, "late"), "--cia", address, "--episodes", 7, env=env)
    early.expect("is back")
    episodes = finish(tmp_path, early)

    for task, expected in (("early", episodes), ("late", 7)):
        status = commands.json("status", "--cia", address, "--task", task, env=env)
        assert status["episodes"] == expected
        assert [island["state"] for island in status["islands"].values()] == ["finished"]


def test_each_refusal_has_its_own_message(commands, tmp_path):
    cia, task = commands.cia("--no-dashboard"), write_task(tmp_path)
    join = ("island", task, "--cia", cia.address)
    holder = commands.start(*join, "--name", "twin")
    await_episodes(tmp_path / "cia")
    attempts = {
        "wrong secret": commands.start(*join, env={"YIELORY_SECRET": "another secret altogether"}),
        "requires a secret": commands.start(*join, env={"YIELORY_SECRET": ""}),
        "'twin' is already running this task": commands.start(*join, "--name=twin", "--out=other"),
        "'twin' is already running in": commands.start(*join, "--name", "twin"),
        "its timeout is 5.0, not None": commands.start(*join, "--timeout", 5, "--name", "timed"),
    }
    for message, attempt in attempts.items():
        assert attempt.wait() == 1
        (line,) = attempt.stderr.splitlines()
        assert line.startswith("Error: ") and message in line

    # A refusal leaves nothing behind that would trouble the next start.
    assert not commands.run(*join, "--name", "timed", "--episodes", 3).stderr
    assert stored(tmp_path / "cia").keys() == {"twin", "timed"}
    assert finish(tmp_path, holder) + 3 == stored(tmp_path / "cia").total()
    refusals = [e.island for e in stored_events(tmp_path / "cia") if e.kind == "refused"]
    assert sorted(refusals) == ["timed", "twin"]
    assert "does not hold the same secret" in cia.stderr


def test_another_version_is_named(commands, tmp_path):
    with Listener("127.0.0.1:0", None) as newer:
        island = commands.start(
            "island", write_task(tmp_path), "--cia", newer.address, env={"YIELORY_SECRET": ""}
        )
        peer, _ = newer.receive(60)
        newer.send(peer, msgpack.packb([VERSION + 1, {}]))
        assert island.wait() == 1
    assert f"speaks protocol {VERSION + 1} and this side speaks {VERSION}" in island.stderr


def test_a_second_cia_on_a_store_is_refused(commands, tmp_path):
    first = commands.cia("--no-dashboard")
    second = commands.run("cia", "--bind", "127.0.0.1:0", "--out", "cia", status=1)
    assert "another CIA is using cia" in second.stderr
    commands.run("island", write_task(tmp_path), "--cia", first.address, "--episodes", 3)
    assert stored(tmp_path / "cia").total() == 3


@pytest.mark.parametrize("bind", ["[::]:7460", "[fd77::1]:7460"])
def test_hosts_join_by_name_and_by_either_kind_of_address(commands, network, tmp_path, bind):
    server, client = network.host("server", listed=False), network.host("client")
    server.enable_ipv6()
    client.enable_ipv6()
    task = write_task(tmp_path)
    # A container's name resolves only once the container runs.
    named = commands.start("island", task, "--cia=server:7460", "--name=name", prefix=client.prefix)
    both = bind == "[::]:7460"
    if both:
        named.expect("cannot resolve the host name 'server'")
    network.list_name("server", server.ipv4)
    network.list_name("server", server.ipv6)
    commands.start("cia", "--bind", bind, "--out", "cia", "--no-dashboard", prefix=server.prefix)
    places = {"six": f"[{server.ipv6}]:7460"} | ({"four": f"{server.ipv4}:7460"} if both else {})
    for name, place in places.items():
        arguments = ("--cia", place, "--name", name, "--episodes", 5)
        assert commands.start("island", task, *arguments, prefix=client.prefix).wait() == 0
    await_episodes(tmp_path / "cia", island="name")
    expected = dict.fromkeys(places, 5) | {"name": finish(tmp_path, named)}

    status = commands.start("status", "--cia", "server:7460", "--json", prefix=client.prefix)
    assert status.wait() == 0, status.stderr
    islands = json.loads(status.stdout)["islands"]
    assert {name: island["episodes"] for name, island in islands.items()} == expected
    assert {island["host"] for island in islands.values()} == {"client"}


def test_a_selector_with_the_wrong_secret_says_so_and_works_on(commands, monkeypatch, caplog):
    cia = commands.cia("--no-dashboard")
    monkeypatch.setenv("YIELORY_SECRET", "another secret altogether")
    monkeypatch.setattr(logging.getLogger("yielory"), "propagate", True)
    with Selector({"abs": abs}, cia=cia.address, task="t") as selector:
        with pytest.raises(SecretError, match="wrong secret"):
            selector.sync(60)
        assert selector(-1) == 1
    assert "works without its CIA: wrong secret" in caplog.text
