import sqlite3

import pytest
from batches import batch, hello
from stores import serving

from yielory.cia.storage.store import STORE_NAME, Store, StoreReader
from yielory.protocol.client import CIAClient
from yielory.protocol.errors import StoreError
from yielory.protocol.messages import Ack, StatusQuery


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path) as address, CIAClient(address, None, timeout=30) as client:
        client.request(hello(), Ack)
        for number in range(1, 6):
            client.request(batch(number, list("aab"), [1, 2, 3]), Ack)
        yield client


def stored_summary(folder):
    with StoreReader(folder) as reader:
        return reader.state().handle(StatusQuery(), 0.0).reply.tasks[0]


def test_what_was_acknowledged_is_in_the_store(served, tmp_path):
    assert (stored_summary(tmp_path).episodes, stored_summary(tmp_path).cost) == (15, 30)
    with StoreReader(tmp_path) as reader:
        assert [stored.batch.number for stored in reader.batches("job")] == [1, 2, 3, 4, 5]


def test_an_unreadable_checkpoint_only_costs_a_replay(served, tmp_path):
    with sqlite3.connect(tmp_path / STORE_NAME) as database:
        assert database.execute("UPDATE checkpoint SET log_id = 99, state = x'c1'").rowcount == 1
    database.close()
    assert stored_summary(tmp_path).episodes == 15


def test_a_watcher_gets_history_and_then_each_event_once(served):
    feed = served.follow(None, history=2)
    assert [event.number for event in feed.events] == [feed.latest - 1, feed.latest]
    served.request(hello("two"), Ack)
    news = served.follow(feed, wait=5)
    assert news.events[0].number == feed.latest + 1
    assert [event.island for event in news.events if event.kind == "joined"] == ["two"]


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    Store(tmp_path).close()
    database = sqlite3.connect(tmp_path / STORE_NAME)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (tmp_path / STORE_NAME).read_bytes()
    with pytest.raises(StoreError, match="format 99"):
        Store(tmp_path)
    assert (tmp_path / STORE_NAME).read_bytes() == before


def test_a_file_that_is_no_store_is_named(tmp_path):
    (tmp_path / STORE_NAME).write_text("these are my notes, " * 50)
    with pytest.raises(StoreError, match=STORE_NAME):
        StoreReader(tmp_path)
