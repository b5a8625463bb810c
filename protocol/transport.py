"""ZeroMQ sockets that carry single frames: a ROUTER that listens and a DEALER that connects.

A socket belongs to one thread at a time, and to the process that made it. Only `wake` may be
called from elsewhere. Sends never block and may be dropped; delivery is the caller's job.
"""

import contextlib
import hmac
import math
import resource
import socket
import time
from pathlib import Path
from typing import BinaryIO, Self

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from yielory.protocol import size_guard
from yielory.protocol.addresses import Address
from yielory.protocol.errors import AddressError, SecretError
from yielory.protocol.handshake import explain_refusal
from yielory.protocol.limits import MAX_FRAME_BYTES, MAX_UNACKNOWLEDGED
from yielory.protocol.security import SECRET_VARIABLE, Secret
from yielory.protocol.system.locks import try_lock

Socket = zmq.Socket[bytes]

_CURVE_OVERHEAD = 64
_DONTWAIT_MORE = int(zmq.DONTWAIT | zmq.SNDMORE)
# Short queues bound what a peer that floods, or does not read, can make a server hold.
_QUEUED_REQUESTS = 4
_QUEUED_REPLIES = 16
# ZeroMQ drops an oversize frame silently. Up to this factor, the guard drops and logs it.
_GUARDED_OVERSIZE = 32
# One broken handshake may be a server that died just then.
_HANDSHAKES_BEFORE_GIVING_UP = 3
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)


def _key_pair(seed: bytes) -> tuple[bytes, bytes]:
    private = z85.encode(seed)
    return zmq.curve_public(private), private


class _Endpoint:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._poller = zmq.Poller()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._poller.register(self._wake_reader.fileno(), zmq.POLLIN)

    def wake(self) -> None:
        """Make the current or next `receive` return at once. Safe from any thread."""
        with contextlib.suppress(OSError):
            self._wake_writer.send(b"!")

    def close(self) -> None:
        self._context.destroy()
        self._wake_reader.close()
        self._wake_writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, kind: int) -> Socket:
        opened = self._context.socket(kind)
        opened.setsockopt(zmq.MAXMSGSIZE, self._max_bytes + _CURVE_OVERHEAD)
        # ZeroMQ's own heartbeats abort the process when a reader is slow, so TCP's are used.
        opened.setsockopt(zmq.TCP_KEEPALIVE, 1)
        opened.setsockopt(zmq.TCP_KEEPALIVE_IDLE, 30)
        opened.setsockopt(zmq.TCP_KEEPALIVE_INTVL, 10)
        self._poller.register(opened, zmq.POLLIN)
        return opened

    def _wait(self, deadline: float) -> list[object] | None:
        """The sockets with input; None once the deadline has passed or `wake` was called."""
        milliseconds = max(0, math.ceil((deadline - time.monotonic()) * 1000))
        ready = [source for source, _ in self._poller.poll(milliseconds)]
        if self._wake_reader.fileno() in ready:
            self._wake_reader.recv(4096)
            return None
        return ready or None


class Listener(_Endpoint):
    """A server's socket. With a secret, only holders of that secret get in."""

    def __init__(
        self, address: str, secret: Secret | None, max_bytes: int = MAX_FRAME_BYTES
    ) -> None:
        place = Address.parse(address).resolved()
        if secret is None and not place.is_local:
            raise SecretError(
                f"refusing to listen on {place} without a secret: make one with `yielory secret`, "
                f"then set {SECRET_VARIABLE} or pass --secret-file on every machine"
            )
        super().__init__(max_bytes)
        _raise_descriptor_limit()
        self._lock: BinaryIO | None = None
        self._authenticator: Socket | None = None
        self._socket = self._open(zmq.ROUTER)
        self._socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
        self._socket.setsockopt(zmq.BACKLOG, 2048)
        self._socket.setsockopt(zmq.RCVHWM, _QUEUED_REQUESTS)
        self._socket.setsockopt(zmq.SNDHWM, _QUEUED_REPLIES)
        self._socket.setsockopt(zmq.IPV6, place.is_ipv6)
        self._guard: size_guard.MessageSizeGuard | None = None
        if size_guard.IS_AVAILABLE and not place.path:
            self._socket.setsockopt(zmq.MAXMSGSIZE, _GUARDED_OVERSIZE * max_bytes + _CURVE_OVERHEAD)
            max_pending = (_QUEUED_REQUESTS + 2) * max(max_bytes, 1 << 20)
            self._guard = size_guard.MessageSizeGuard(self._socket, max_pending)
        if secret is not None:
            self._require(secret)
        try:
            self._bind(place)
        except BaseException:
            self.close()
            raise
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def receive(self, timeout: float) -> tuple[bytes, bytes] | None:
        """The next peer and frame, or None after `timeout` seconds or a `wake`."""
        deadline = time.monotonic() + timeout
        while ready := self._wait(deadline):
            if self._authenticator in ready:
                self._answer_handshake()
            if self._socket in ready:
                return self._take_message()
        return None

    def send(self, peer: bytes, frame: bytes) -> bool:
        """False if the peer is gone or is not reading."""
        return self._try_send(peer, frame) is None

    def probe(self, peer: bytes, frame: bytes) -> bool:
        """Send, and tell whether the peer is still connected, reading or not."""
        return self._try_send(peer, frame) != zmq.EHOSTUNREACH

    def close(self) -> None:
        if not self._socket.closed:
            if self._guard:
                self._guard.close()
            self._socket.close(linger=200)  # the last acknowledgements
        super().close()
        if self._lock:
            self._lock.close()

    def _try_send(self, peer: bytes, frame: bytes) -> int | None:
        try:
            self._socket.send(peer, _DONTWAIT_MORE)
            self._socket.send(frame, zmq.DONTWAIT)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise
            return error.errno
        return None

    def _take_message(self) -> tuple[bytes, bytes]:
        peer, frame = self._socket.recv(), self._socket.recv(copy=False)
        if self._guard:
            self._guard.delivered.add(int(frame.get(zmq.SRCFD)))
        if not frame.more:
            return peer, frame.bytes
        while self._socket.getsockopt(zmq.RCVMORE):
            self._socket.recv()
        return peer, b""  # no message has several frames, and an empty one is refused as malformed

    def _require(self, secret: Secret) -> None:
        self._client_key = _key_pair(secret.derive("client"))[0]
        self._authenticator = self._open(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._socket.setsockopt(zmq.CURVE_SERVER, 1)
        self._socket.setsockopt(zmq.CURVE_SECRETKEY, _key_pair(secret.derive("server"))[1])
        # Without these two, CURVE admits everyone whenever no ZAP handler is bound.
        self._socket.setsockopt(zmq.ZAP_DOMAIN, b"yielory")
        self._socket.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)

    def _answer_handshake(self) -> None:
        assert self._authenticator is not None
        version, request, _, _, _, mechanism, *keys = self._authenticator.recv_multipart()
        admitted = mechanism == b"CURVE" and hmac.compare_digest(
            z85.encode(keys[0]), self._client_key
        )
        self._authenticator.send_multipart(
            (version, request, b"200" if admitted else b"400", b"", b"", b"")
        )

    def _bind(self, place: Address) -> None:
        try:
            if place.path:
                # ZeroMQ would steal a live endpoint, and delete a regular file at that path.
                path = Path(place.path)
                if path.exists() and not path.is_socket():
                    raise AddressError(f"cannot listen on {place}: a file is in the way")
                self._lock = try_lock(Path(f"{path}.lock"))
                if self._lock is None:
                    raise zmq.ZMQError(zmq.EADDRINUSE)
            self._socket.bind(str(place))
        except (zmq.ZMQError, OSError) as error:
            taken = error.errno == zmq.EADDRINUSE
            cause = "it is already in use; choose another with --bind" if taken else error.strerror
            raise AddressError(f"cannot listen on {place}: {cause}") from None


class Connection(_Endpoint):
    """A client's socket. It may be made before its server starts, and reconnects by itself."""

    def __init__(
        self, address: str, secret: Secret | None, max_bytes: int = MAX_FRAME_BYTES
    ) -> None:
        self.address = Address.parse(address)
        super().__init__(max_bytes)
        self._keys = secret and (
            _key_pair(secret.derive("server"))[0],
            *_key_pair(secret.derive("client")),
        )
        self.lookup_failure: AddressError | None = None  # of the host's name, at the last try
        self.reconnections = 0  # at each, frames in transit were lost
        self._failed_handshakes = 0
        self._connect()

    def send(self, frame: bytes) -> bool:
        """False if the queue is full."""
        try:
            self._socket.send(frame, zmq.DONTWAIT)
        except zmq.Again:
            return False
        return True

    def receive(self, timeout: float) -> bytes | None:
        """The next frame, or None after `timeout` seconds or a `wake`.

        Raises `SecretError` if the server rejects our secret.
        """
        deadline = time.monotonic() + timeout
        while ready := self._wait(deadline):
            if self._monitor in ready:
                self._check_handshake()
            if self._socket in ready:
                return self._socket.recv()
        return None

    def no_reply_text(self, server: str) -> str:
        """The error text for a server that does not reply."""
        cause = f" ({self.lookup_failure})" if self.lookup_failure else ""
        return f"no {server} answers at {self.address}{cause}"

    def reset(self) -> None:
        """Reconnect: drop what is queued either way, and look the host up again."""
        self._socket.disable_monitor()
        for opened in (self._socket, self._monitor):
            self._poller.unregister(opened)
            opened.close()
        self._connect()

    def _connect(self) -> None:
        self._was_connected = False
        self._socket = self._open(zmq.DEALER)
        self._socket.setsockopt(zmq.RECONNECT_IVL, 50)
        self._socket.setsockopt(zmq.SNDHWM, 2 * MAX_UNACKNOWLEDGED)
        if self._keys:
            options = (zmq.CURVE_SERVERKEY, zmq.CURVE_PUBLICKEY, zmq.CURVE_SECRETKEY)
            for option, key in zip(options, self._keys, strict=True):
                self._socket.setsockopt(option, key)
        self._monitor = self._socket.get_monitor_socket(
            _HANDSHAKE_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED,
            f"inproc://monitor-{time.monotonic_ns()}",
        )
        self._poller.register(self._monitor, zmq.POLLIN)
        try:
            self._resolved, self.lookup_failure = self.address.first_listening(), None
        except AddressError as error:
            # A container's name resolves only once it runs; ZeroMQ keeps looking it up.
            self._resolved, self.lookup_failure = self.address, error
            self._socket.setsockopt(zmq.RECONNECT_IVL, 500)
        self._socket.setsockopt(zmq.IPV6, self._resolved.is_ipv6)
        try:
            self._socket.connect(str(self._resolved))
        except zmq.ZMQError as error:
            self.close()
            raise AddressError(f"cannot connect to {self.address}: {error.strerror}") from None

    def _check_handshake(self) -> None:
        event: int = zmq.EVENT_HANDSHAKE_SUCCEEDED
        while self._monitor.poll(0):  # only the latest counts
            event = recv_monitor_message(self._monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.reconnections += self._was_connected
                self._was_connected = True
        failed = event != zmq.EVENT_HANDSHAKE_SUCCEEDED
        explanation = explain_refusal(self._resolved, bool(self._keys)) if failed else None
        # Only failures with a server that is still there afterwards suggest a wrong secret.
        self._failed_handshakes = self._failed_handshakes + 1 if explanation else 0
        # After an outright refusal ZeroMQ never tries again.
        refused = event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        if explanation and (refused or self._failed_handshakes >= _HANDSHAKES_BEFORE_GIVING_UP):
            self._failed_handshakes = 0
            raise SecretError(explanation)


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 32_768 if hard == resource.RLIM_INFINITY else min(32_768, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
