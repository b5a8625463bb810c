"""The service's socket: requests in, queries to a pool of threads, replies out."""

import queue
import threading
import time
from collections import deque
from concurrent.futures import Future, wait
from pathlib import Path

from yielory.kernels.service import sharing
from yielory.kernels.service.array_store import Shelf
from yielory.kernels.service.desk import Desk
from yielory.kernels.service.serialization import bytes_of, failure_of
from yielory.kernels.service.solver import Solver
from yielory.kernels.service.trainer import Tutor
from yielory.protocol.errors import RefusedError
from yielory.protocol.kernel_messages import (
    EAGER_SECONDS,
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

MAX_OPEN_QUERIES = 1_024
_ROLL_CALL_SECONDS = 1.0
# A client with no connection at this many roll calls in a row is dead.
_MISSED_CALLS = 2
_RETRY_SECONDS, _GIVE_UP_SECONDS = 0.005, 10.0

Ticket = tuple[bytes, int]  # a peer, and the number of its request


class Server:
    """Some thread always attends to the socket, so clients hear pulses through any compile."""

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
        self._unsent: dict[bytes, tuple[int, bytes, float]] = {}  # number, frame, when to give up
        self._open: dict[Ticket, str] = {}  # -> client
        self._peers: dict[str, set[bytes]] = {}  # by client
        self._missed: dict[str, int] = {}
        self._queries = 0
        self._desk = Desk()
        self._last_asker = b""
        self._next_pulse = self._next_roll_call = 0.0
        self._stopping = False
        self._ended: Future[None] = Future()

    def stop(self) -> None:
        """Make `serve` return. Safe from a signal handler or another thread."""
        self._stopping = True
        self._listener.wake()

    def serve(self) -> None:
        # All are daemons, because a stop must not wait for a compile.
        for _ in range(self._threads):
            threading.Thread(target=self._work, daemon=True).start()
        self._desk.staff(self._attend)
        # With a timeout, because a signal that lands on another thread does not wake this one.
        while not wait([self._ended], PULSE_SECONDS).done:
            pass
        self._ended.result()

    def _attend(self) -> None:
        try:
            while not self._stopping:
                self._send_answers()
                self._keep_time()
                patience = _RETRY_SECONDS if self._unsent else PULSE_SECONDS
                self._listener.eagerness = 0.0 if self._open else EAGER_SECONDS
                if not (received := self._listener.receive(patience)):
                    continue
                peer, frame = received
                if not (query := self._take(peer, frame)):
                    continue
                # A client that has the service to itself is spared the trip through the pool.
                is_alone = peer == self._last_asker and len(self._open) == 1
                self._last_asker = peer
                if is_alone and self._desk.step_away():
                    self._answer(peer, query)
                    if not self._desk.come_back():
                        self._listener.wake()
                        return
                else:
                    self._waiting.put((peer, query))
            self._listener.close()
            self._tutor.save()
            self._ended.set_result(None)
        except BaseException as error:
            self._ended.set_exception(error)

    def _send_answers(self) -> None:
        while self._finished:
            ticket, frame = self._finished.popleft()
            self._open.pop(ticket, None)
            self._reply(*ticket, frame)
        for peer, (_, frame, until) in list(self._unsent.items()):
            if self._listener.send(peer, frame) or time.monotonic() > until:
                del self._unsent[peer]
        self._tutor.reflect()

    def _reply(self, peer: bytes, number: int, frame: bytes) -> None:
        # The queue of a client that has long been idle is full of roll calls, which it is reading
        # now. It waits only for its latest request.
        if not self._listener.send(peer, frame) and number >= self._unsent.get(peer, (0,))[0]:
            self._unsent[peer] = number, frame, time.monotonic() + _GIVE_UP_SECONDS

    def _keep_time(self) -> None:
        if (now := time.monotonic()) >= self._next_pulse:
            self._next_pulse = now + PULSE_SECONDS
            for peer, number in self._open:
                self._listener.send(peer, REPLIES.encode(Pulse(number)))
        if now >= self._next_roll_call:
            self._next_roll_call = now + _ROLL_CALL_SECONDS
            self._call_the_roll()

    def _take(self, peer: bytes, frame: bytes) -> Query | None:
        """Reply to a request, unless it is a query to be answered."""
        number = 0
        try:
            request = REQUESTS.decode(frame)
            number = request.number
            self._peers.setdefault(request.client, set()).add(peer)
            if isinstance(request, Query):
                if len(self._open) >= MAX_OPEN_QUERIES:
                    raise RefusedError(
                        f"the kernel service has its limit of {MAX_OPEN_QUERIES:,} queries waiting"
                    )
                self._queries += 1
                self._open[peer, number] = request.client
                return request
            reply = self._handle(request)
        except Exception as error:
            reply = failure_of(number, error)
        self._reply(peer, number, REPLIES.encode(reply))
        return None

    def _handle(self, request: Request) -> Reply:
        shelf = self._shelf
        match request:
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
            self._answer(*self._waiting.get())
            self._listener.wake()

    def _answer(self, peer: bytes, query: Query) -> None:
        try:
            frame = REPLIES.encode(self._solver.answer(query))
        except Exception as error:
            frame = REPLIES.encode(failure_of(query.number, error))
        self._finished.append(((peer, query.number), frame))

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
