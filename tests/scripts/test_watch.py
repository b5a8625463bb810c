import io
import json
import re
import signal
import time

import pytest
from batches import batch, hello
from rich.console import Console
from stores import HOSTILE, crossover, serving
from strays import wait_until
from terminal import Terminal

from yielory.cia.storage.store import StoreReader
from yielory.protocol.client import CIAClient
from yielory.protocol.messages import Ack, Event
from yielory.scripts.views.log import EventLog


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with serving(folder) as address:
        crossover(address, 30, "one")
        crossover(address, 30, "two")
        crossover(address, 30, text=HOSTILE)
    return folder


def json_lines(running):
    return [json.loads(line) for line in running.stdout.split("\n")[:-1]]


def stored_numbers(folder):
    with StoreReader(folder) as store:
        return list(range(1, store.latest_event() + 1))


def switch(moment, island="one", count=1):
    return Event(1, moment, "switch", "job", island, "b", "a", "a reason", 5, count)


def logged(events):
    output = io.StringIO()
    log = EventLog(Console(file=output))
    log.show(events)
    log.close()
    return output.getvalue().splitlines()


def test_a_few_switches_a_second_each_get_a_line_with_the_reason():
    lines = logged(switch(tick / 8) for tick in range(200))
    assert len(lines) == 200
    assert re.fullmatch(r"[\d:]{8} one +switched +a → b at episode 5: a reason", lines[0])


def test_a_flood_takes_a_line_a_second_and_hides_nothing_else():
    flood = [switch(tick / 2000, f"island-{tick % 4}", count=50) for tick in range(20_000)]
    flood.insert(9_000, Event(1, 4.5, "failure", "job", "one", "a", text="disk full"))
    flood.insert(15_000, Event(1, 7.5, "lost", "job", "two"))
    lines = logged(flood)
    assert len(lines) < 60 and " 4 islands " in lines[-1]
    counts = re.findall(r"switched +([\d,]+) times", "\n".join(lines))
    assert sum(int(count.replace(",", "")) for count in counts) == 1_000_000
    assert sum("disk full" in line or " lost " in line for line in lines) == 2


def test_a_burst_is_reported_though_nothing_follows_it():
    output = io.StringIO()
    log = EventLog(Console(file=output))
    log.show([switch(time.time())] * 100)
    wait_until(lambda: log.show([]) or "60 times" in output.getvalue())


def test_a_piped_replay_is_plain_lines(commands, finished):
    output = commands.run("watch", finished).stdout
    assert re.search(r"two +failure +\w+: out of memory\n", output)
    assert "\x1b" not in output and r"[/red]\x1b]0;owned\x07" in output


def test_a_terminal_without_unicode_still_gets_the_log(commands, finished):
    assert "switched" in commands.run("watch", finished, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_filters_and_history_combine(commands, finished):
    arguments = ["--island=one", "--island=two", "--task=job", "--kind=Joined,left", "--history=3"]
    events = json_lines(commands.run("watch", finished, "--json", *arguments))
    assert [(event["island"], event["kind"]) for event in events] == [
        ("one", "left"),
        ("two", "joined"),
        ("two", "left"),
    ]


def test_mistakes_get_a_clear_message(commands, finished):
    assert "there are: joined" in commands.run("watch", finished, "--kind=x", status=2).stderr
    assert "holds no run" in commands.run("watch", "nowhere", status=1).stderr
    with serving(commands.folder / "gone") as address:
        pass
    absent, alone = commands.start("watch", "--cia", address), commands.start("watch")
    assert absent.wait() == 1 and "no CIA answers" in absent.stderr
    assert alone.wait() == 1 and "no run on this machine" in alone.stderr


@pytest.mark.parametrize("view", [[], ["--table"]])
def test_a_terminal_gets_colour_and_hostile_names_cannot_drive_it(finished, view):
    with Terminal("watch", finished, *view, columns=200, lines=80) as terminal:
        assert r"[/red]\x1b]0;owned\x07" in terminal.finish()
        assert terminal.screen.title == "" and b"\x07" not in terminal.raw
        assert len(terminal.colours()) > 2


def test_no_color_is_honoured(finished):
    with Terminal("watch", finished, lines=80, env={"NO_COLOR": "1"}) as terminal:
        assert "switched" in terminal.finish() and terminal.colours() == {"default"}


def test_the_table_keeps_up_and_fits_a_small_terminal(tmp_path):
    with (
        serving(tmp_path) as address,
        CIAClient(address, None, timeout=30) as client,
        Terminal("watch", "--cia", address, "--table", columns=80, lines=24) as terminal,
    ):
        terminal.expect("No island has joined")
        for number in range(1, 31):
            client.request(hello(f"i{number}"), Ack)
        client.request(batch(1, list("aab"), [4, 4, 1], island="i1", yielons=75), Ack)
        terminal.expect("b undecided")
        terminal.expect("more; pick some with --island")
        assert terminal.text.startswith("job: 3 episodes, 1 switch")
        assert re.search(r"\ni1 +b +━{6}─{2} +75 +\S+ +3 +█ +1\n", terminal.text)
        terminal.process.send_signal(signal.SIGINT)
        terminal.finish()
        assert not terminal.screen.cursor.hidden


@pytest.mark.parametrize("same_port", [True, False])
def test_a_restart_of_the_cia_leaves_no_gap_and_no_repeat(commands, same_port):
    cia = commands.cia()
    crossover(cia.address, 20, "before")
    # One that is not in this user's list of runs is known by its address alone.
    remote = {"XDG_STATE_HOME": str(commands.folder / "elsewhere")}
    arguments = ["--cia", cia.address] if same_port else []
    watcher = commands.start("watch", "--json", *arguments, env=remote if same_port else None)
    watcher.expect('"left"')
    cia.process.kill()
    cia.wait()
    cia = commands.cia(bind=cia.address if same_port else "127.0.0.1:0")
    crossover(cia.address, 20, "after")
    watcher.expect('"left", "task": "job", "island": "after"')
    folder = commands.folder / "cia"
    wait_until(lambda: [event["number"] for event in json_lines(watcher)] == stored_numbers(folder))


def test_it_finds_a_local_run_and_ends_with_it(commands):
    up = commands.start("up", "sorting", "--policy=paper", "--islands=1", "--out=run")
    up.expect("joined")
    watcher = commands.start("watch", "--json")
    watcher.expect('"joined"')
    up.process.send_signal(signal.SIGINT)
    assert watcher.wait() == 0
    numbers = [event["number"] for event in json_lines(watcher)]
    assert numbers == stored_numbers(commands.folder / "run")
    assert "left" in [event["kind"] for event in json_lines(watcher)]
    replay = commands.run("watch", "--json")
    assert replay.stdout == watcher.stdout and "replaying" in replay.stderr
