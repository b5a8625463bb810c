"""Routine switches get a rule as their reason, and changes of mind are told apart from them."""

import io
import re

import msgspec
import numpy as np
import pytest
from batches import hello, runs
from rich.console import Console

from yielory import LocalCIA, Selector
from yielory.cia.history.preferences import MODEL_REASONS, TRIAL_REASONS
from yielory.cia.state.state import CIAState, SavedState
from yielory.islands.policies.adaptive import cache, exploration, timeouts
from yielory.islands.policies.adaptive.yielory import BEST, HOLDING
from yielory.protocol.messages import Batch
from yielory.protocol.runs import SWITCH
from yielory.scripts.views.log import EventLog


def events_of(draw, costs, episodes=4000):
    """Of the default policy. `costs` takes the features and the episode."""
    cia, rng = LocalCIA(), np.random.default_rng(0)
    with Selector(["a", "b"], cia=cia, task="job", seed=0) as selector:
        for episode in range(episodes):
            choice = selector.ask(features := draw(rng))
            selector.tell(choice, costs(features, episode)[choice.algorithm], seconds=0.002)
            if episode % 25 == 24:
                selector.sync()
    switches = [event for event in cia.events if event.kind == "switch"]
    assert sum(event.count for event in switches) == cia.status().switches
    return list(cia.events), switches, [event for event in cia.events if event.kind == "prefers"]


def size(rng):
    return {"noise": rng.random(), "n": int(rng.integers(1, 1000))}


def test_the_reasons_are_those_that_the_policy_gives():
    assert {cache.CACHED, BEST, timeouts.LIKELIEST} < MODEL_REASONS
    assert {exploration.PROMISING, exploration.RETRIAL, HOLDING} == set(TRIAL_REASONS)


def test_a_steady_run_has_rules_for_reasons_and_a_short_log():
    events, switches, changes = events_of(size, lambda x, _: {"a": x["n"], "b": 300})
    late = [event for event in switches if event.episode > 1000]
    ruled = [(e, re.fullmatch(r"suits this instance: n ([<≥]) (\d+)", e.text)) for e in late]
    assert sum(event.count for event, rule in ruled if rule) > 0.9 * sum(e.count for e in late)
    for event, rule in ruled:
        assert not rule or (rule[1] == "<") == (event.algorithm == "a")
        assert not rule or 250 <= int(rule[2]) <= 350
    assert {event.algorithm for event in changes} == {"a", "b"} and changes[-1].episode < 1000

    log = EventLog(Console(file=(output := io.StringIO())))
    log.show(events)
    log.close()
    assert sum(event.count for event in switches) > 1000 and output.getvalue().count("\n") < 30
    assert re.search(r"prefers +b( to a)? where n ≥ \d+", output.getvalue())
    assert re.search(r"times, last \w → \w at episode [\d,]+: suits this", output.getvalue())


def test_a_change_of_costs_is_a_change_of_mind():
    def costs(features, episode):
        return {"a": features["n"], "b": 300 if episode < 2000 else 3000}

    _, _, changes = events_of(size, costs)
    late = [event for event in changes if event.episode > 1000]
    assert 1 <= len(late) <= 3 and 2000 < late[0].episode < 2500
    assert (late[0].algorithm, late[0].previous) == ("a", "b")


def test_a_category_is_named():
    _, switches, _ = events_of(
        lambda rng: {"kind": str(rng.choice(["text", "image"]))},
        lambda x, _: {"a": 1 if x["kind"] == "text" else 9, "b": 3},
        1000,
    )
    expected = {"a": "is text|is not image", "b": "is image|is not text"}
    for event in [event for event in switches if event.count > 1][-10:]:
        assert re.fullmatch(f"suits this instance: kind ({expected[event.algorithm]})", event.text)


def model_batch(number, algorithms, features=None, reasons=None):
    table = runs(algorithms, 1.0, features=features)
    rows = table.rows.copy()
    rows["reason"] = reasons or 0
    table = msgspec.structs.replace(
        table, reasons=(BEST, exploration.RETRIAL), packed_rows=rows.tobytes()
    )
    return Batch("one-stream", number, 0.0, table)


def test_without_features_only_the_return_from_a_trial_is_routine():
    state = CIAState("store")
    state.handle(hello(), 0.0)
    events = state.handle(model_batch(1, list("abaab"), reasons=[0, 1, 0, 0, 0]), 0.0).events
    assert [(event.episode, event.text) for event in events] == [
        (2, exploration.RETRIAL),
        (3, "back to its usual choice"),
        (5, BEST),
    ]


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 3e38])
def test_every_stated_rule_holds_for_its_instance_and_survives_a_checkpoint(odd):
    state, rng, values = CIAState("store"), np.random.default_rng(0), []
    state.handle(hello(), 0.0)
    for number in range(1, 30):
        n = np.where(rng.random(50) < 0.1, odd, rng.normal(0, 100, 50))
        sent = model_batch(number, np.where((n < -20) ^ (rng.random(50) < 0.05), "a", "b"), n)
        assert sent.runs.rows["flags"].max() & SWITCH
        values += sent.runs.features[:, 0].tolist()
        for event in state.handle(sent, 0.0).events:
            if rule := re.search(r"instance: features\[0\] ([<≥]) (\S+)$", event.text):
                is_below = values[event.episode - 1] < float(rule[2].replace(",", ""))
                assert is_below == (rule[1] == "<")
        saved = msgspec.msgpack.decode(msgspec.msgpack.encode(state.save()), type=SavedState)
        state = CIAState.restore("store", saved)
    assert state.tasks["job"].summary(0.0).islands["one"].reason.startswith("suits this instance: ")
