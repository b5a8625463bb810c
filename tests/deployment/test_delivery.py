"""The sending side and the CIA's logic, joined in memory by a line that does its worst."""

from batches import batch, hello, runs
from hypothesis import given
from hypothesis import strategies as st

from yielory.cia.state.state import CIAState
from yielory.islands.link.delivery import Delivery
from yielory.protocol.messages import REQUESTS, Ack, Batch, Poll

STEPS = ("record", "send", "send", "arrive", "arrive", "lose", "repeat", "lose reply", "restart")


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 99)), max_size=120))
def test_each_batch_counts_once_whatever_is_lost_repeated_or_reordered(steps):
    state, delivery, spool, line, now = CIAState("store"), Delivery(hello()), {}, [], 0.0

    def send():
        line.extend(delivery.frames(lambda _, number: spool[number], now))

    def arrive(frame, answered=True):
        reply = state.handle(REQUESTS.decode(frame), now).reply
        if answered and isinstance(reply, Ack):
            delivery.take(reply, now)
        elif answered:
            delivery.start_over()

    for step, pick in steps:
        now += 0.3
        if step == "record":
            number = delivery.spooled + 1
            spool[number] = REQUESTS.encode(batch(number, ["a"], 2.0**number))
            delivery.add(spool[number])
        elif step == "send":
            send()
        elif step == "restart":
            delivery = Delivery(hello(), delivery.acknowledged, delivery.spooled)
        elif line:
            frame = line[pick % len(line)] if step == "repeat" else line.pop(pick % len(line))
            if step != "lose":
                arrive(frame, answered=step != "lose reply")

    stale, delivery.is_complete = line.copy(), True
    for _ in range(10):
        now += 100
        send()
        while line:
            arrive(line.pop(0))
    assert delivery.closed
    for frame in stale:
        arrive(frame, answered=False)
    assert state.tasks["job"].facts.totals.cost == sum(2.0**number for number in spool)


def test_a_batch_that_never_reached_the_disk_does_not_block_those_after_it():
    delivery = Delivery(hello(), spooled=3)
    delivery.take(Ack("one-stream", 0), 0.0)
    on_disk = {number: REQUESTS.encode(batch(number, ["a"], 1.0)) for number in (1, 3)}
    sent = map(REQUESTS.decode, delivery.frames(lambda _, number: on_disk.get(number), 0.0))
    assert [(message.number, message.runs.size) for message in sent] == [(1, 1), (2, 0), (3, 1)]


def test_relayed_runs_go_to_the_other_islands_and_not_back_to_their_own():
    state = CIAState("store")
    relay = hello(stream="relay", leftover=True, twin="one-stream")
    for message in (hello(), hello("two"), relay, Batch("relay", 1, 0.0, runs(["a", "b"], 1.0))):
        assert isinstance(state.handle(message, 0.0).reply, Ack)
    views = [state.handle(Poll(f"{name}-stream", cursor=0), 0.0).reply for name in ("one", "two")]
    assert [view.shared.runs.size for view in views] == [0, 2]
