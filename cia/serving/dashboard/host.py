"""Runs the dashboard in a thread of the CIA. The web server is loaded on the first connection."""

import logging
import queue
import secrets
import selectors
import socket
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from yielory.cia.serving.dashboard.final_view import MAX_WAITING_PAGES
from yielory.cia.state.state import CIAState
from yielory.protocol.addresses import Address
from yielory.protocol.errors import AddressError, StoreError
from yielory.protocol.security import Secret

log = logging.getLogger(__name__)

T = TypeVar("T")

# Below the ports that systems hand out for outgoing connections.
_PREFERRED_PORTS = range(20_000, 32_000)
_READ_TIMEOUT_SECONDS = 20.0


class Dashboard:
    def __init__(self, bind: str, folder: Path, secret: Secret | None) -> None:
        self._folder = folder
        self._token = secret.derive("dashboard")[:16].hex() if secret else secrets.token_hex(16)
        self._reads: queue.SimpleQueue[tuple[Callable[[CIAState], Any], Future[Any]]]
        self._reads = queue.SimpleQueue()
        address = Address.parse(bind.removeprefix("http://")).resolved()
        self._socket = _listen(address, folder)
        reachable = Address(address.host, self._socket.getsockname()[1]).from_this_machine()
        self.url = f"{str(reachable).replace('tcp', 'http', 1)}/?token={self._token}"
        self._finish: Callable[[], None] = lambda: None
        threading.Thread(target=self._serve, name="dashboard", daemon=True).start()

    def serve_reads(self, state: CIAState) -> None:
        """Called by the CIA's own thread, the only one that may touch the state."""
        for _ in range(self._reads.qsize()):
            read, future = self._reads.get()
            try:
                started = time.thread_time()
                future.set_result((read(state), time.thread_time() - started))
            except Exception as error:
                future.set_exception(error)

    def finish(self) -> None:
        """Call it once the CIA has stopped, so that open pages show how the run ended."""
        try:
            self._finish()
        except StoreError as error:
            log.warning("the dashboard cannot show the end of the run: %s", error)

    def _read_state(self, read: Callable[[CIAState], T]) -> tuple[T, float]:
        """Run `read` in the CIA's thread. Returns its result and the CPU seconds that it took."""
        future: Future[tuple[T, float]] = Future()
        self._reads.put((read, future))
        return future.result(_READ_TIMEOUT_SECONDS)

    def _serve(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            selector.select()

        from waitress.server import create_server

        from yielory.cia.serving.dashboard.app import DashboardApp

        # Requests wait their turn by design.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        app = DashboardApp(self._read_state, self._folder, self._token)
        self._finish = app.finish
        create_server(
            app,
            sockets=[self._socket],
            threads=8 + MAX_WAITING_PAGES,
            channel_request_lookahead=1,  # a waiting request learns that its page has closed
            ident="Yielory",
            max_request_body_size=1024,
            outbuf_overflow=16 << 20,  # no temporary files: a container may have nowhere for them
            asyncore_use_poll=True,  # select cannot cope with a thousand islands' descriptors
        ).run()


def _listen(address: Address, folder: Path) -> socket.socket:
    if address.path:
        raise AddressError("the dashboard needs host:port, not a path")
    family = socket.AF_INET6 if address.is_ipv6 else socket.AF_INET
    # For port 0, each folder has one that it tries first, so an open page outlives a restart.
    preferred = _PREFERRED_PORTS[zlib.crc32(bytes(folder.resolve())) % len(_PREFERRED_PORTS)]
    for port in [address.port] if address.port else [preferred, 0]:
        try:
            return socket.create_server((address.host, port), family=family)
        except OSError as error:
            cause = error.strerror
    raise AddressError(
        f"cannot serve the dashboard: {cause}; "
        "choose another address with --dashboard-bind, or pass --no-dashboard"
    )
