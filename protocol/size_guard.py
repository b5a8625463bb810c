"""Disconnects a peer whose message never ends.

ZeroMQ limits the size of a frame and the number of queued messages, but it buffers a message of
any number of frames and shows nothing of it until the last. So a thread checks how many bytes each
connection has received since its last whole message. Only Linux reports that, and only for TCP.
"""

import contextlib
import fcntl
import logging
import socket
import struct
import sys
import termios
import threading
import time
from collections.abc import Iterator

import zmq
from zmq.utils.monitor import recv_monitor_message

log = logging.getLogger(__name__)

IS_AVAILABLE = sys.platform == "linux"

_BYTES_RECEIVED = struct.Struct("128xQ")  # in Linux's tcp_info
_CHECK_SECONDS = 0.03
_SHARE_OF_TIME = 0.01
_WARNING_SECONDS = 5.0


class MessageSizeGuard:
    """Create it before the socket is bound, and close it before the socket."""

    def __init__(self, listening: "zmq.Socket[bytes]", max_pending: int) -> None:
        self.delivered: set[int] = set()  # the socket's owner adds each message's descriptor
        self._listening, self._max_pending = listening, max_pending
        self._baselines: dict[int, int] = {}  # descriptor -> bytes received at its last message
        self._warned_at: dict[str, float] = {}
        self._closing = threading.Event()
        self._events = listening.context.socket(zmq.PAIR)
        self._events.setsockopt(zmq.RCVHWM, 0)  # a full monitor would block all traffic
        self._events.connect("inproc://guard")
        listening.monitor(
            "inproc://guard",
            zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL,
        )
        self._thread = threading.Thread(target=self._run, name="yielory-guard", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._listening.disable_monitor()

    def _run(self) -> None:
        spent = 0.0
        while not self._closing.wait(max(_CHECK_SECONDS, spent / _SHARE_OF_TIME)):
            self._read_events()
            started = time.thread_time()
            for descriptor in self._baselines:
                with contextlib.suppress(OSError, struct.error):  # it has just closed
                    self._inspect(descriptor)
            spent = time.thread_time() - started

    def _read_events(self) -> None:
        while self._events.poll(0):
            event = recv_monitor_message(self._events)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._baselines[int(event["value"])] = 0
            elif event["event"] == zmq.EVENT_DISCONNECTED:
                self._baselines.pop(int(event["value"]), None)
            else:
                self._warn("turned away a peer that does not hold the same secret")

    def _inspect(self, descriptor: int) -> None:
        with _as_socket(descriptor) as connection:
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
        (received,) = _BYTES_RECEIVED.unpack(info)
        if descriptor in self.delivered:
            self.delivered.discard(descriptor)
            self._baselines[descriptor] = received
        elif (excess := received - self._baselines[descriptor] - self._max_pending) > 0:
            (unread,) = struct.unpack("i", fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
            if excess > unread:
                self._disconnect(descriptor)

    def _disconnect(self, descriptor: int) -> None:
        with _as_socket(descriptor) as connection:
            host = connection.getpeername()[0]
            connection.shutdown(socket.SHUT_RDWR)
        size = f"{self._max_pending:,}"
        self._warn("disconnected %s for an oversize message, of over %s bytes", host, size)

    def _warn(self, template: str, *values: str) -> None:
        now = time.monotonic()
        if now >= self._warned_at.get(template, -_WARNING_SECONDS) + _WARNING_SECONDS:
            self._warned_at[template] = now
            log.warning(template, *values)


@contextlib.contextmanager
def _as_socket(descriptor: int) -> Iterator[socket.socket]:
    """Wrap one of ZeroMQ's descriptors as a socket, without taking ownership."""
    connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
    try:
        yield connection
    finally:
        connection.detach()
