import contextlib
import math

import msgpack
import msgspec
import numpy as np
import pytest
from batches import batch, hello, runs
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.cia.state.state import CIAState
from yielory.protocol.codec import VERSION
from yielory.protocol.errors import ProtocolError, VersionError
from yielory.protocol.limits import MAX_FRAME_BYTES, MAX_TEXT_LENGTH, clip
from yielory.protocol.messages import (
    REPLIES,
    REQUESTS,
    Amend,
    Batch,
    Follow,
    Goodbye,
    Lost,
    Poll,
    RunEnd,
    StatusQuery,
)
from yielory.protocol.runs import FIRST, LAST, OK, ROW, TIMED_OUT, episode_costs

SAMPLES = [
    hello(),
    batch(1, list("abba"), [1, 2, 3, 4], features=np.arange(8), credit=50, yielons=60),
    Poll("one-stream", 1, 0),
    Amend("b", False),
    StatusQuery(),
    Follow(3),
    Goodbye("one-stream"),
    Lost("job", "one", "killed", 7),
    RunEnd("job", "failed", "the disk is full"),
]
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats()
values = st.recursive(
    scalars | st.text(max_size=5) | st.binary(max_size=30),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)


def feed_to_a_cia(frame):
    """Whatever the decoder lets through, the CIA must handle, rank and report."""
    try:
        request = REQUESTS.decode(frame)
    except ProtocolError:
        return
    state = CIAState("store")
    state.handle(hello(), 0.0)
    for message in (request, batch(2, ["a"], [1.0]), Poll("one-stream", 0, 0), StatusQuery()):
        if not isinstance(message, Follow):
            REPLIES.decode(REPLIES.encode(state.handle(message, 1.0).reply))


@pytest.mark.parametrize("message", SAMPLES, ids=lambda message: type(message).__name__)
def test_a_message_comes_back_the_same(message):
    assert REQUESTS.decode(REQUESTS.encode(message)) == message


@given(st.binary(max_size=200))
def test_random_bytes_are_refused(frame):
    with pytest.raises(ProtocolError):
        REQUESTS.decode(frame)


@settings(max_examples=600)
@given(
    st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0), st.integers(0, 255)), max_size=3)
)
def test_damaged_frames_are_refused_or_harmless(message, damage):
    frame = bytearray(REQUESTS.encode(message))
    for place, byte in damage:
        frame[-1 - place % len(frame)] = byte
    feed_to_a_cia(bytes(frame))


@settings(max_examples=400)
@given(st.sampled_from(SAMPLES), st.data())
def test_any_value_in_any_field_is_refused_or_harmless(message, data):
    fields = holder = msgspec.to_builtins(message, builtin_types=(bytes,))
    key = data.draw(st.sampled_from(sorted(holder)))
    if isinstance(holder[key], dict):
        holder = holder[key]
        key = data.draw(st.sampled_from(sorted(holder)))
    holder[key] = data.draw(values)
    feed_to_a_cia(msgpack.packb((VERSION, fields)))


@settings(max_examples=150)
@given(st.data())
def test_any_numbers_in_the_rows_are_refused_or_harmless(data):
    count = data.draw(st.integers(1, 12))

    def column(elements):
        return data.draw(st.lists(elements, min_size=count, max_size=count))

    table = runs(column(st.sampled_from("ab")), 1.0, features=column(st.floats(width=32)))
    rows = table.rows.copy()
    rows["cost"] = column(st.floats(-1e290, 1e290))
    rows["outcome"] = column(st.integers(0, 2))
    for name in ("seconds", "yielons", "credit"):
        rows[name] = column(st.floats(width=32))
    with contextlib.suppress(ValueError):
        table = msgspec.structs.replace(table, packed_rows=rows.tobytes())
    feed_to_a_cia(REQUESTS.encode(Batch("one-stream", 1, 0.0, table)))


def test_another_version_is_named():
    with pytest.raises(VersionError, match=f"speaks protocol {VERSION + 1}"):
        REQUESTS.decode(msgpack.packb((VERSION + 1, {"anything": "new"})))


def test_size_is_checked_on_both_sides():
    large = runs(["a"] * 600, 1.0, features=np.zeros((600, 4000)))
    with pytest.raises(ProtocolError, match="over the limit"):
        REQUESTS.encode(Batch("s", 1, 0.0, large))
    with pytest.raises(ProtocolError, match="over the limit"):
        REQUESTS.decode(bytes(MAX_FRAME_BYTES + 1))


@pytest.mark.parametrize("frame", [msgpack.packb([1, [[{}] * 1000] * 1000]), b"\x91" * 100_000])
def test_frames_that_would_swell_or_nest_without_end_are_refused(frame):
    with pytest.raises(ProtocolError, match="malformed"):
        REQUESTS.decode(frame)


@pytest.mark.parametrize("cost", [math.nan, math.inf])
def test_a_successful_run_needs_a_finite_cost(cost):
    with pytest.raises(ValueError, match="finite"):
        runs(["a"], cost)


def test_an_episode_costs_all_its_attempts_or_the_penalty():
    rows = np.zeros(5, ROW)
    rows["flags"] = [FIRST, LAST, FIRST | LAST, FIRST, LAST]
    rows["outcome"] = [TIMED_OUT, OK, OK, TIMED_OUT, TIMED_OUT]
    rows["cost"] = [1, 2, 4, 8, math.nan]
    assert episode_costs(rows, None).tolist() == [3, 4, 8]
    assert episode_costs(rows, 100.0).tolist() == [3, 4, 100]


@given(st.text(st.characters(), max_size=20), st.integers(0, 400))
def test_any_text_can_be_made_fit_for_the_wire(piece, repeats):
    text = clip(piece * repeats + "\udcff")
    assert len(text) <= MAX_TEXT_LENGTH
    assert text.encode().endswith(b"\\udcff")
