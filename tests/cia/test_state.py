import msgspec
import numpy as np
import pytest
from batches import batch, hello

from yielory.cia.history.pool import RUNS_PER_ALGORITHM
from yielory.cia.state.state import CIAState, SavedState
from yielory.protocol.limits import LOST_AFTER_SECONDS, MAX_RUNS_BYTES
from yielory.protocol.messages import Amend, Goodbye, Lost, Poll, StatusQuery, TaskInfo


@pytest.fixture
def state():
    state = CIAState("store")
    state.handle(hello("one"), 0.0)
    state.handle(hello("two"), 0.0)
    return state


def summary(state, task=None):
    (only,) = state.handle(StatusQuery(task), 0.0).reply.tasks
    return only


def view(state, island, cursor=0, store="store"):
    return state.handle(Poll(f"{island}-stream", 0, cursor, store), 0.0).reply


def test_only_the_next_batch_is_taken(state):
    acknowledged = [state.handle(batch(n, ["a"], n), 0.0).reply.number for n in (1, 1, 3, 2, 3, 2)]
    assert acknowledged == [1, 1, 1, 2, 3, 3]
    assert (summary(state).episodes, summary(state).cost) == (3, 6)


def test_a_new_store_resumes_a_stream_from_its_last_delivered_batch(state):
    assert state.handle(batch(8, ["a"], 1, "three"), 0.0).reply.code == "unknown_stream"
    assert state.handle(hello("three", delivered=7), 0.0).reply.number == 7
    assert state.handle(batch(8, ["a"], 1, "three"), 0.0).reply.number == 8


def test_every_switch_is_an_event_or_counted_in_one(state):
    events = state.handle(batch(1, list("aab" * 20), 1), 0.0).events
    first = events[0]
    assert (first.previous, first.algorithm, first.text, first.episode) == ("a", "b", "a reason", 3)
    assert len(events) < 10
    assert sum(event.count for event in events) == summary(state).switches == 39


def test_it_answers_the_papers_queries(state):
    state.handle(batch(1, ["a"], 1, "one", credit=70, yielons=40), 0.0)
    state.handle(batch(1, ["b"], 9, "two", credit=90, yielons=80), 0.0)
    seen = view(state, "one")
    assert (seen.leader.algorithm, seen.leader.yielons, seen.mean_yielons) == ("b", 80, 60)
    assert (seen.running, seen.islands, seen.position) == ({"b": 1}, 2, 0)
    state.handle(Goodbye("two-stream"), 0.0)
    assert (view(state, "one").leader.island, view(state, "one").running) == ("one", {})


def test_an_island_is_sent_each_of_the_others_runs_once(state):
    state.handle(batch(1, ["a"], 1, "one", features=[5]), 0.0)
    state.handle(batch(1, ["b"], 2, "two", features=[6]), 0.0)
    first = view(state, "one")
    assert (first.shared.islands, first.shared.runs.features.tolist()) == (("two",), [[6]])
    assert view(state, "one", first.cursor).shared.runs.size == 0
    assert view(state, "one", first.cursor, "another store").shared.runs.size == 1
    assert view(state, "one", None).shared.runs.size == 0


def test_the_pool_is_bounded_but_keeps_a_rare_algorithm(state):
    state.handle(batch(1, ["rare"], 7, features=np.zeros(500)), 0.0)
    for number in range(2, 60):
        state.handle(batch(number, ["common"] * 300, 1, features=np.zeros((300, 500))), 0.0)
    runs = view(state, "two").shared.runs
    assert len(state.tasks["job"].pool.rows) < 3 * RUNS_PER_ALGORITHM
    assert len(runs.packed_rows) + len(runs.packed_features) <= MAX_RUNS_BYTES
    assert (runs.algorithms[runs.rows[0]["algorithm"]], runs.rows[0]["cost"]) == ("rare", 7)


def test_a_silent_island_is_lost_until_its_next_message(state):
    events = []
    for now in np.arange(0, LOST_AFTER_SECONDS + 1, 0.5):
        state.handle(Poll("two-stream"), now)
        events += state.tick(now)
    assert [(event.kind, event.island) for event in events] == [("lost", "one")]
    assert [event.kind for event in state.handle(Poll("one-stream"), 6.0).events] == ["joined"]


def test_a_dead_islands_last_batch_does_not_revive_it_but_a_new_process_does(state):
    state.handle(hello("one", stream="first", pid=7), 0.0)
    state.handle(Lost("job", "one", "killed", pid=7), 1.0)
    assert not state.handle(Poll("first"), 2.0).events
    assert summary(state).islands["one"].state == "lost"
    state.handle(hello("one", stream="second", pid=8), 3.0)
    state.handle(Lost("job", "one", "killed, and told late", pid=7), 4.0)
    assert summary(state).islands["one"].state == "running"
    assert not state.handle(Lost("job", "nobody", "it never joined"), 5.0).changed


def test_a_pause_of_the_cia_marks_no_island_as_lost(state):
    assert state.tick(0.0) + state.tick(1000.0) + state.tick(1000.1) == []


def test_a_name_is_kept_only_by_an_island_that_still_sends_messages(state):
    rival = hello("one", stream="rival", owner="elsewhere")
    assert state.handle(rival, 1.0).reply.code == "name_contested"
    state.handle(Poll("one-stream"), 1.5)
    assert state.handle(rival, 2.0).reply.code == "name_taken"
    assert state.handle(hello("one", stream="restarted"), 2.0).reply.number == 0


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (TaskInfo("t", {"data": "x"}, timeout=2.0), "timeout is 2.0, not 1.0"),
        (TaskInfo("t", {"data": "y"}, timeout=1.0), "data is 'y', not 'x'"),
        (TaskInfo("t", timeout=1.0, algorithms=("z",)), "no algorithm in common"),
    ],
)
def test_another_task_under_the_same_name_is_refused(state, other, difference):
    state.handle(hello("three", TaskInfo("t", {"data": "x"}, 1.0, algorithms=("a", "b"))), 0.0)
    assert difference in state.handle(hello("four", other), 0.0).reply.text
    grown = TaskInfo("t", {"data": "x", "more": "m"}, 1.0, algorithms=("b", "c"))
    assert state.handle(hello("four", grown), 0.0).changed


def test_other_features_under_the_same_name_are_refused(state):
    state.handle(batch(1, ["a"], 1, "one", features=[1, 2]), 0.0)
    refusal = state.handle(batch(1, ["a"], 1, "two", features=[1, 2, 3]), 0.0).reply
    assert "3 unnamed features, not 2" in refusal.text
    assert summary(state).episodes == 1


def test_tasks_are_kept_apart(state):
    state.handle(hello("three", "other"), 0.0)
    state.handle(batch(1, ["a"], 1, "three"), 0.0)
    assert (summary(state, "job").episodes, summary(state, "other").episodes) == (0, 1)
    assert view(state, "one").shared.runs.size == 0
    assert "job, other" in state.handle(StatusQuery("typo"), 0.0).reply.text


def test_a_retired_algorithm_is_not_best_and_the_last_cannot_be_retired(state):
    state.handle(batch(1, list("ab" * 10), [1, 5] * 10), 0.0)
    assert summary(state).best == "a"
    state.handle(Amend("a", active=False), 0.0)
    assert (summary(state).best, view(state, "one").retired) == ("b", ("a",))
    assert "only algorithm left" in state.handle(Amend("b", active=False), 0.0).reply.text
    state.handle(Amend("a", active=True), 0.0)
    assert (summary(state).best, view(state, "one").added) == ("a", ("a",))


def test_a_checkpoint_restores_everything(state):
    rng = np.random.default_rng(0)
    for number in range(1, 30):
        for island in ("one", "two"):
            chosen = rng.choice(list("abc"), 400)
            state.handle(
                batch(number, chosen, rng.random(400), island, features=rng.random(400)), 0.0
            )
    saved = msgspec.msgpack.decode(msgspec.msgpack.encode(state.save()), type=SavedState)
    restored = CIAState.restore("store", saved)
    assert summary(restored) == summary(state)
    assert view(restored, "one", 20_000).shared == view(state, "one", 20_000).shared
    assert restored.handle(batch(29, ["a"], 1), 0.0).reply.number == 29
