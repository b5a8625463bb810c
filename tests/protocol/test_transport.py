import pickle
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq

from yielory.protocol import transport
from yielory.protocol.addresses import Address
from yielory.protocol.errors import AddressError, SecretError
from yielory.protocol.security import Secret, find_secret
from yielory.protocol.transport import Connection, Listener

SECRET = Secret.generate()


def echo(listener, client_secret):
    with ThreadPoolExecutor(1) as pool, Connection(listener.address, client_secret) as connection:
        served = pool.submit(lambda: (heard := listener.receive(30)) and listener.send(*heard))
        connection.send(b"ping")
        try:
            return connection.receive(30)
        finally:
            listener.wake()
            served.result()


@pytest.mark.parametrize("secret", [None, SECRET])
def test_a_frame_goes_there_and_back(secret):
    with Listener("localhost:0", secret) as listener:
        assert echo(listener, secret) == b"ping"


@pytest.mark.parametrize(
    ("server", "client", "message"),
    [
        (SECRET, Secret.generate(), "wrong secret"),
        (SECRET, None, "requires a secret"),
        (None, SECRET, "runs without a secret"),
    ],
)
def test_each_mismatch_of_secrets_has_its_own_message(server, client, message):
    with Listener("127.0.0.1:0", server) as listener, pytest.raises(SecretError, match=message):
        echo(listener, client)


def test_knowing_the_servers_public_key_is_not_enough():
    with Listener("127.0.0.1:0", SECRET) as listener, zmq.Context() as context:
        with context.socket(zmq.DEALER) as stranger:
            stranger.linger = 0
            stranger.curve_serverkey = transport._key_pair(SECRET.derive("server"))[0]
            stranger.curve_publickey, stranger.curve_secretkey = zmq.curve_keypair()
            with stranger.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as monitor:
                stranger.connect(listener.address)
                stranger.send(b"let me in")
                while not monitor.poll(0):
                    assert listener.receive(0.02) is None
                stranger.disable_monitor()
        assert echo(listener, SECRET) == b"ping"


@pytest.mark.parametrize("address", ["0.0.0.0:0", "tcp://*:0", "[::]:0"])
def test_listening_beyond_loopback_needs_a_secret(address):
    with pytest.raises(SecretError, match="yielory secret"):
        Listener(address, None)


def test_a_taken_port_is_named():
    with (
        Listener("127.0.0.1:0", None) as first,
        pytest.raises(AddressError, match="already in use"),
    ):
        Listener(first.address, None)


def test_a_unix_socket_neither_steals_an_endpoint_nor_deletes_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Listener("ipc://live", SECRET) as listener:
        with pytest.raises(AddressError, match="already in use"):
            Listener("ipc://live", SECRET)
        assert echo(listener, SECRET) == b"ping"
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(AddressError, match="in the way"):
        Listener("ipc://notes", None)
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("box:5", "tcp://box:5"),
        (" TCP://Box:5 ", "tcp://box:5"),
        ("[::1]:5", "tcp://[::1]:5"),
        ("127.0.0.1:*", "tcp://127.0.0.1:0"),
        ("ipc:///a/b", "ipc:///a/b"),
    ],
)
def test_addresses_as_people_type_them(typed, meant):
    assert str(Address.parse(typed)) == meant


@pytest.mark.parametrize("typed", ["", "box", "box:port", "box:70000", "http://box:5", "::1:5"])
def test_what_is_not_an_address_is_refused(typed):
    with pytest.raises(AddressError, match="host:port"):
        Address.parse(typed)


def test_a_secret_is_private_on_disk_and_never_shown_or_pickled(tmp_path):
    SECRET.write(tmp_path / "secret")
    assert stat.S_IMODE((tmp_path / "secret").stat().st_mode) == 0o600
    assert find_secret(tmp_path / "secret").reveal() == SECRET.reveal()
    assert SECRET.reveal() not in f"{SECRET} {SECRET!r}"
    with pytest.raises(TypeError, match="never travels"):
        pickle.dumps(SECRET)


def test_a_secret_file_may_come_from_windows(tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf" + SECRET.reveal().encode() + b"\r\n")
    assert find_secret(tmp_path / "secret").derive("client") == SECRET.derive("client")


def test_a_guessable_secret_is_refused(monkeypatch):
    monkeypatch.setenv("YIELORY_SECRET", "hunter2")
    with pytest.raises(SecretError, match="YIELORY_SECRET has fewer"):
        find_secret()
