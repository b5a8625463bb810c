import msgspec
import numpy as np
import pytest
from batches import batch, hello
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.cia.state.state import CIAState, SavedState
from yielory.protocol.causes import cause_pattern
from yielory.protocol.messages import Batch, Notice
from yielory.protocol.runs import FAILED, OK, SWITCH, TIMED_OUT, Runs


def state_after(sizes, rare=0.3):
    """A state that got batches of these sizes, and their rows. A cost is its episode's number."""
    state, rng, sent, done = CIAState("store"), np.random.default_rng(0), [], 0
    state.handle(hello(), 0.0)
    for number, size in enumerate(sizes, 1):
        chosen = np.where(rng.random(size) < rare, "b", "a")
        costs = np.arange(done + 1, done + size + 1)
        sent.append(batch(number, chosen, costs, features=costs, yielons=costs % 100))
        state.handle(sent[-1], 0.0)
        done += size
    return state, sent


def snapshot(state):
    return state.tasks["job"].snapshot(0.0)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([1, 2, 7, 150, 3000]), min_size=1, max_size=50))
def test_every_timeline_point_is_exact_however_the_episodes_were_batched(sizes):
    state, sent = state_after(sizes)
    names = [b.runs.algorithms[index] for b in sent for index in b.runs.rows["algorithm"]]
    switches = np.concatenate([b.runs.rows["flags"] & SWITCH > 0 for b in sent]).cumsum()
    points = snapshot(state).timelines["one"]
    episodes = [point.episode for point in points]
    assert episodes == sorted(set(episodes)) and episodes[-1] == sum(sizes)
    assert min(sum(sizes), 100) <= len(points) <= 401
    for point in points:
        n = point.episode
        expected = (n * (n + 1) / 2, switches[n - 1], names[n - 1], n % 100)
        assert (point.cost, point.switches, point.algorithm, point.yielons) == expected
        if switch := point.switch:
            assert switch.episode == switches.searchsorted(point.switches) + 1
            assert [switch.previous, switch.algorithm] == names[switch.episode - 2 : switch.episode]


def test_the_sample_is_uniform_and_keeps_every_run_of_a_rare_algorithm():
    state, _ = state_after([1000] * 200, rare=0.001)
    found = snapshot(state)
    assert len(found.sampled["b"]) == found.summary.algorithms["b"].runs > 100
    positions = [sampled.position for sampled in found.sampled["a"]]
    quarters = np.histogram(positions, 4, (0, 200_000))[0] / len(positions)
    assert quarters == pytest.approx([0.25] * 4, abs=0.07)
    for sampled in found.sampled["a"]:
        assert np.frombuffer(sampled.features, "<f4").tolist() == [sampled.position + 1]


def test_ten_times_the_episodes_take_no_more_memory():
    small, large = (state_after([1000] * count)[0].tasks["job"].facts for count in (30, 300))
    assert len(msgspec.msgpack.encode(large)) < 1.3 * len(msgspec.msgpack.encode(small))


def test_a_checkpoint_continues_exactly_as_the_original():
    whole, sent = state_after([300] * 20)
    saved = msgspec.msgpack.encode(state_after([300] * 9)[0].save())
    resumed = CIAState.restore("store", msgspec.msgpack.decode(saved, type=SavedState))
    for later in sent[9:]:
        resumed.handle(later, 0.0)
    facts = [msgspec.msgpack.encode(state.tasks["job"].facts) for state in (whole, resumed)]
    assert facts[0] == facts[1]


def test_endless_new_causes_do_not_push_out_the_common_one():
    state, _ = state_after([])
    for number in range(1, 301):
        notices = (Notice("failure", "a", "common", 2), Notice("failure", "a", "x" * number))
        state.handle(Batch("one-stream", number, 0.0, Runs(), notices), 0.0)
    causes = {cause.text: cause.count for cause in snapshot(state).causes}
    assert causes["common"] == 600 and "x" * 300 in causes and len(causes) == 100


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("ValueError: bad size 1,024 (limit -3.5e+10)", "ValueError: bad size … (limit …)"),
        ("KeyError: 'ann'", "KeyError: …"),
        ("can't read /data/in/a.cnf: it's empty", "can't read …: it's empty"),
        ("gzip: notes.tar.gz: not in gzip format", "gzip: …: not in gzip format"),
        ("exit status 137: <Job at 0x7f3a> took 12ms", "exit status 137: <Job at …> took …"),
        ("out of memory", "out of memory"),
    ],
)
def test_a_pattern_drops_what_varies_and_is_its_own_pattern(text, pattern):
    assert cause_pattern(text) == cause_pattern(pattern) == pattern


def test_without_results_the_batches_tell_which_instances_are_unsolved_now():
    state, _ = state_after([])
    tries = [("xyz", [FAILED, TIMED_OUT, OK]), ("xy", [OK, FAILED])]
    for number, (names, outcomes) in enumerate(tries, 1):
        sent = batch(number, ["a"] * len(names), 1, outcomes=outcomes)
        state.handle(msgspec.structs.replace(sent, instances=tuple(names)), 0.0)
    assert snapshot(state).unsolved.causes == {"y": "a: failed"}
