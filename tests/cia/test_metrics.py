"""Which islands get labels in what Prometheus scrapes."""

import time

from batches import batch, hello
from prometheus_client.parser import text_string_to_metric_families

from yielory.cia.serving.dashboard.app import DashboardApp
from yielory.cia.state.state import CIAState
from yielory.protocol.messages import Goodbye

COUNTERS = ("yielory_episodes_total", "yielory_island_episodes_total")


def scrape(state, folder):
    """Each island's count of episodes, and the task's."""
    site = DashboardApp(lambda read: (read(state), 0.0), folder, "token")
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/metrics", "QUERY_STRING": "token=token"}
    (body,) = site(request, lambda *_: None)
    samples = [
        s for family in text_string_to_metric_families(body.decode()) for s in family.samples
    ]
    counts = {s.labels.get("island"): s.value for s in samples if s.name in COUNTERS}
    total = counts.pop(None)
    assert {s.labels["island"] for s in samples if "island" in s.labels} == set(counts)
    return counts, total


def join(state, name, episodes, when):
    state.handle(hello(name), when)
    state.handle(batch(1, ["a"] * episodes, 1.0, island=name), when)


def test_short_lived_selectors_leave_a_bounded_set_of_labels(tmp_path):
    state, ever = CIAState("store"), set()
    for number in range(200):
        join(state, name := f"brief-{number}", 2, time.time())
        counts, total = scrape(state, tmp_path)  # while it runs, which is the worst case
        assert total == 2 * (number + 1) and set(counts.values()) <= {2}
        ever |= set(counts)
        state.handle(Goodbye(f"{name}-stream"), time.time())
    assert len(ever) == 64

    join(state, "lasting", 5, time.time() - 61)
    assert scrape(state, tmp_path) == ({"lasting": 5}, 405)
    state.handle(Goodbye("lasting-stream"), time.time())
    assert scrape(state, tmp_path) == ({}, 405)
