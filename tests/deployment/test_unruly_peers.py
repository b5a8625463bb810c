"""Peers that hold the secret and misbehave. A well-behaved island works beside each of them."""

import itertools
import random
import threading
from pathlib import Path

import psutil
import pytest
import zmq
from batches import batch, hello
from deployed import stored
from strays import wait_until
from zmq.utils import z85

from yielory import Selector
from yielory.protocol import size_guard
from yielory.protocol.client import CIAClient
from yielory.protocol.limits import MAX_FRAME_BYTES
from yielory.protocol.messages import (
    REPLIES,
    REQUESTS,
    Ack,
    Batch,
    Follow,
    Goodbye,
    Hindsight,
    Notice,
    Poll,
    StatusQuery,
)
from yielory.protocol.runs import Runs
from yielory.protocol.security import find_secret

MIB = 1 << 20
needs_guard = pytest.mark.skipif(not size_guard.IS_AVAILABLE, reason="needs Linux's TCP statistics")


def peak_memory(pid):
    try:
        with Path(f"/proc/{pid}/status").open() as status:
            return 1024 * next(int(line.split()[1]) for line in status if "VmHWM" in line)
    except FileNotFoundError:
        return psutil.Process(pid).memory_info().rss


@pytest.fixture
def cia(commands, tmp_path):
    running = commands.cia("--no-dashboard")
    with Selector(["a", "b"], cia=running.address, task="honest", policy="greedy") as island:
        episodes = []

        def serves_others():
            island.tell(island.ask(), 1.0)
            episodes.append(1)
            assert island.sync(30)

        serves_others()
        running.serves_others, before = serves_others, peak_memory(running.pid)
        yield running
        serves_others()
        assert peak_memory(running.pid) - before < 250 * MIB
        assert stored(tmp_path / "cia")[island.name] == len(episodes)
    assert "Traceback" not in running.stderr
    assert len(running.stderr.splitlines()) < 20


@pytest.fixture
def peer(cia):
    """A bare socket with the right keys."""
    server, client = (z85.encode(find_secret().derive(side)) for side in ("server", "client"))
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo, socket.sndhwm, socket.rcvhwm = 0, 60_000, 16, 1
        socket.curve_serverkey = zmq.curve_public(server)
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_public(client), client
        socket.connect(cia.address)
        yield socket


def ask(peer, *frames):
    peer.send_multipart([f if isinstance(f, bytes) else REQUESTS.encode(f) for f in frames])
    return REPLIES.decode(peer.recv())


def test_malformed_and_oversize_messages_are_refused_by_name(cia, peer):
    valid = REQUESTS.encode(hello())
    for frames in ([b""], [b"\x91" * MIB], [b"\xdd\x00\x10\x00\x00" + b"\x80" * MIB], [valid] * 2):
        assert ask(peer, *frames).code == "malformed"
    assert "over the limit of 8,388,608" in ask(peer, bytes(MAX_FRAME_BYTES + 1)).text
    assert ask(peer, b"\x92\x63\x80").code == "version"
    cia.expect("refused a request: malformed")

    luck, sound = random.Random(3), REQUESTS.encode(batch(1, ["a", "b"] * 3, 1.0, features=[1] * 6))
    ask(peer, valid)
    for original in (valid, sound) * 150:
        damaged = bytearray(original)
        damaged[luck.randrange(len(damaged))] = luck.randrange(256)
        ask(peer, bytes(damaged))
    assert ask(peer, StatusQuery()).tasks


@needs_guard
@pytest.mark.parametrize(("frames", "size"), [(600, MIB), (1, 100 * MIB)])
def test_a_huge_message_is_cut_off(cia, peer, frames, size):
    peer.send_multipart([bytes(size)] * frames, copy=False)
    cia.expect("disconnected 127.0.0.1 for an oversize message")


@pytest.mark.parametrize("kind", ["rubbish", "questions", "streams"])
def test_a_flood_that_reads_no_replies_does_not_crowd_others_out(cia, peer, kind):
    ask(peer, hello())
    ask(peer, batch(1, ["a", "b"] * 500, 1.0, features=[1] * 100_000))
    ask(peer, hello("two"))
    frames = {
        "rubbish": itertools.repeat(b"\xc1" * 4 * MIB),
        # Each of these asks for 400 kB.
        "questions": itertools.repeat(REQUESTS.encode(Poll("two-stream", cursor=0))),
        "streams": (REQUESTS.encode(hello(stream=str(n))) for n in itertools.count()),
    }[kind]
    sent, enough = [], threading.Event()

    def flood():
        for frame in itertools.takewhile(lambda _: not enough.is_set(), frames):
            sent.append(peer.send(frame, copy=False))

    flooder = threading.Thread(target=flood, daemon=True)
    flooder.start()
    try:
        wait_until(lambda: len(sent) > (100 if kind == "rubbish" else 2000))
        for _ in range(10):
            cia.serves_others()
    finally:
        enough.set()
        flooder.join()


def test_a_stalled_watcher_holds_nothing_up_and_misses_nothing(cia, peer):
    notices = tuple(Notice("failure", "a", f"cause {n} " + "x" * 1000) for n in range(500))
    with CIAClient(cia.address, find_secret(), 60) as client:
        paused = client.follow(None)
        client.request(hello(), Ack)
        for number in range(1, 41):
            peer.send(REQUESTS.encode(Follow(history=500)))  # and never reads
            client.request(Batch("one-stream", number, 0.0, Runs(), notices), Ack)
        cia.serves_others()
        feed, numbers = paused, []
        while (feed := client.follow(feed)).events:
            numbers += [event.number for event in feed.events]
    assert len(numbers) > 20_000
    assert numbers == list(range(paused.cursor + 1, feed.cursor + 1))


def test_ever_new_names_meet_a_limit(peer):
    names = [tuple(f"{side}-{number}" for number in range(600)) for side in ("left", "right")]
    assert isinstance(ask(peer, hello(repertoire=names[0])), Ack)
    hindsight = Hindsight(dict.fromkeys(names[1], 1.0), 1.0)
    for message in (
        hello("two", repertoire=names[1]),
        Batch("one-stream", 1, 0.0, Runs(), hindsight=hindsight),
    ):
        assert ask(peer, message).text == "a task has at most 1,000 algorithms"


def test_frames_that_arrive_after_a_goodbye_are_not_counted_again(peer, tmp_path):
    for _ in range(2):
        for message in (hello(), batch(1, ["a"], 1.0), Goodbye("one-stream")):
            ask(peer, message)
    assert stored(tmp_path / "cia")["one"] == 1
