"""The service's socket: requests in, queries to a pool of threads, replies out."""

import queue
import threading
import time
from collections import deque
from pathlib import Path

from yielory.kernels.service import sharing
from yielory.kernels.service.parcels import bytes_of, failure_of
from yielory.kernels.service.shelf import Shelf
from yielory.kernels.service.solver import Solver
from yielory.kernels.service.tutor import Tutor
from yielory.protocol.errors import RefusedError
from yielory.protocol.kernel_messages import (
    MAX_FRAME_BYTES,
    PIECE_BYTES,
    PULSE_SECONDS,
    REPLIES,
    REQUESTS,
    Accepted,
    Done,
    Fetch,
    Piece,
    Pulse,
    Put,
    Query,
    Release,
    Reply,
    Request,
    Usage,
    UsageQuery,
)
from yielory.protocol.security import Secret
from yielory.protocol.transport import Listener

MAX_OPEN_QUERIES = 4_096
_ROLL_CALL_SECONDS = 1.0
# A client with no connection at this many roll calls in a row is dead.
_MISSED_CALLS = 2

Ticket = tuple[bytes, int]  # a peer, and the number of its request


class Server:
    """One thread serves the socket and never runs a kernel, so it pulses through any compile."""

    def __init__(
        self, address: str, secret: Secret | None, memory: int, threads: int, table: Path | None
    ) -> None:
        self._listener = Listener(address, secret, MAX_FRAME_BYTES)
        self.address = self._listener.address
        self._shelf = Shelf(memory)
        self._tutor = Tutor(table)
        self._solver = Solver(self._shelf, self._tutor)
        self._threads = threads
        self._waiting: queue.SimpleQueue[tuple[bytes, Query]] = queue.SimpleQueue()
        self._finished: deque[tuple[Ticket, bytes]] = deque()
        self._open: dict[Ticket, str] = {}  # -> client
        self._peers: dict[str, set[bytes]] = {}  # by client
        self._missed: dict[str, int] = {}
        self._queries = 0
        self._stopping = False

    def stop(self) -> None:
        """Make `serve` return. Safe from a signal handler or another thread."""
        self._stopping = True
        self._listener.wake()

    def serve(self) -> None:
        # Daemons, because a stop must not wait for a compile.
        for _ in range(self._threads):
            threading.Thread(target=self._work, name="kernel", daemon=True).start()
        next_pulse = next_roll_call = 0.0
        with self._listener:
            while not self._stopping:
                if received := self._listener.receive(PULSE_SECONDS):
                    self._take(*received)
                while self._finished:
                    ticket, frame = self._finished.popleft()
                    self._open.pop(ticket, None)
                    self._listener.send(ticket[0], frame)
                self._tutor.reflect()
                if (now := time.monotonic()) >= next_pulse:
                    next_pulse = now + PULSE_SECONDS
                    for peer, number in self._open:
                        self._listener.send(peer, REPLIES.encode(Pulse(number)))
                if now >= next_roll_call:
                    next_roll_call = now + _ROLL_CALL_SECONDS
                    self._call_the_roll()
        self._tutor.save()

    def _take(self, peer: bytes, frame: bytes) -> None:
        number = 0
        try:
            request = REQUESTS.decode(frame)
            number = request.number
            self._peers.setdefault(request.client, set()).add(peer)
            reply = self._handle(peer, request)
        except Exception as error:
            reply = failure_of(number, error)
        if reply is not None:
            self._listener.send(peer, REPLIES.encode(reply))

    def _handle(self, peer: bytes, request: Request) -> Reply | None:
        shelf = self._shelf
        match request:
            case Query():
                if len(self._open) >= MAX_OPEN_QUERIES:
                    raise RefusedError(
                        f"the kernel service has its limit of {MAX_OPEN_QUERIES:,} queries waiting"
                    )
                self._queries += 1
                self._open[peer, request.number] = request.client
                self._waiting.put((peer, request))
                return None
            case Put(client, number, key, layout, shared):
                shelf.check_room(layout.nbytes)
                if shared and (mapping := sharing.accept(key, *shared, layout.nbytes)):
                    shelf.add(client, key, layout.view(mapping))
                    return Accepted(number, mapped=True)
                shelf.reserve(client, key, layout)
                return Accepted(number, mapped=False)
            case Piece(_, _, key, offset, data):
                shelf.fill(key, offset, data)
            case Fetch(_, number, key, offset):
                return Done(number, bytes(bytes_of(shelf.get(key))[offset : offset + PIECE_BYTES]))
            case Release(client, _, None):
                shelf.release_all(client)
            case Release(_, _, str(key)):
                shelf.release(key)
            case UsageQuery(_, number):
                counts = self._queries, self._tutor.learned_from, self._tutor.discounted
                return Usage(number, len(shelf), shelf.bytes, shelf.memory, *counts)
        return Done(request.number)

    def _work(self) -> None:
        while True:
            peer, query = self._waiting.get()
            try:
                frame = REPLIES.encode(self._solver.answer(query))
            except Exception as error:
                frame = REPLIES.encode(failure_of(query.number, error))
            self._finished.append(((peer, query.number), frame))
            self._listener.wake()

    def _call_the_roll(self) -> None:
        """Free the arrays of clients that have died. One that is only busy or paused keeps them."""
        pulse = REPLIES.encode(Pulse(0))
        # A query that is still open may yet park a result.
        owners = {*self._shelf.owners(), *self._open.values()}
        self._peers = {
            client: {p for p in self._peers.get(client, ()) if self._listener.probe(p, pulse)}
            for client in owners
        }
        self._missed = {c: self._missed.get(c, 0) + 1 for c in owners if not self._peers[c]}
        for client, missed in self._missed.items():
            if missed >= _MISSED_CALLS:
                self._shelf.release_all(client)
