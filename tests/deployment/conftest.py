import contextlib
import socket

import pytest
from deployed import SECRET
from network import Network


@pytest.fixture(autouse=True)
def shared_secret(private_user_state, monkeypatch):
    monkeypatch.setenv("YIELORY_SECRET", SECRET["YIELORY_SECRET"])


@pytest.fixture
def network(tmp_path):
    with contextlib.closing(Network(tmp_path)) as made:
        yield made


@pytest.fixture
def address():
    """A loopback port that is kept for this test, although nothing listens there yet."""
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{placeholder.getsockname()[1]}"
