"""The service's socket: requests in, queries to a pool of threads, replies out."""

import os
import queue
import threading
import time
from collections import deque
from pathlib import Path

import numpy as np

from yielory.kernels.service import shared_memory
from yielory.kernels.service.array_store import ArrayStore
from yielory.kernels.service.query_runner import QueryRunner
from yielory.kernels.service.serialization import bytes_of, failure_of
from yielory.kernels.service.trainer import OnlineTrainer
from yielory.kernels.threads import work_alone
from yielory.protocol.errors import RefusedError
from yielory.protocol.kernel_messages import (
    HEARTBEAT_SECONDS,
    MAX_FRAME_BYTES,
    PIECE_BYTES,
    REPLIES,
    REQUESTS,
    Accepted,
    Done,
    Fetch,
    Heartbeat,
    Piece,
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
_LIVENESS_SECONDS = 1.0
# A client with no connection at this many liveness checks in a row is dead.
_MAX_MISSED_CHECKS = 2
_RETRY_SECONDS, _GIVE_UP_SECONDS = 0.005, 10.0
# Another often follows a quick query this soon, and waking an idle core would double its cost.
_POLL_SECONDS = 300e-6

RequestId = tuple[bytes, int]  # a peer, and the number of its request


class KernelServer:
    """All but the quickest queries run in the pool, so clients get heartbeats during a compile."""

    def __init__(
        self, address: str, secret: Secret | None, memory: int, threads: int, table: Path | None
    ) -> None:
        self._listener = Listener(address, secret, MAX_FRAME_BYTES)
        self.address = self._listener.address
        self._store = ArrayStore(memory)
        self._trainer = OnlineTrainer(table)
        self._runner = QueryRunner(self._store, self._trainer)
        self._threads = threads
        self._waiting: queue.SimpleQueue[tuple[bytes, Query]] = queue.SimpleQueue()
        self._finished: deque[tuple[RequestId, bytes]] = deque()
        self._unsent: dict[bytes, tuple[int, bytes, float]] = {}  # number, frame, when to give up
        self._open: dict[RequestId, str] = {}  # -> client
        self._peers: dict[str, set[bytes]] = {}  # by client
        self._missed: dict[str, int] = {}
        self._queries = 0
        self._last_peer = b""  # of a query
        self._next_heartbeat = self._next_liveness_check = self._poll_until = 0.0
        self._stopping = False

    def stop(self) -> None:
        """Make `serve` return. Safe from a signal handler or another thread."""
        self._stopping = True
        self._listener.wake()

    def serve(self) -> None:
        # Daemon threads, unlike a ThreadPoolExecutor's: a stop must not wait for a compile.
        for _ in range(self._threads):
            threading.Thread(target=self._work, daemon=True).start()
        with self._listener:
            while not self._stopping:
                self._send_answers()
                self._run_timers()
                # Not while the pool is working, since it needs the interpreter and the cores.
                polling = not self._open and time.monotonic() < self._poll_until
                timeout = 0 if polling else _RETRY_SECONDS if self._unsent else HEARTBEAT_SECONDS
                if received := self._listener.receive(timeout):
                    self._dispatch(*received)
                elif polling:
                    os.sched_yield()  # ZeroMQ's own thread may need this core
        self._trainer.save()

    def _send_answers(self) -> None:
        while self._finished:
            request_id, frame = self._finished.popleft()
            self._open.pop(request_id, None)
            self._reply(*request_id, frame)
        for peer, (_, frame, until) in list(self._unsent.items()):
            if self._listener.send(peer, frame) or time.monotonic() > until:
                del self._unsent[peer]
        self._trainer.update()

    def _reply(self, peer: bytes, number: int, frame: bytes) -> None:
        # A long-idle client's queue is full of liveness probes, so the send is retried while the
        # client drains it. Only the reply to its latest request is kept.
        if not self._listener.send(peer, frame) and number >= self._unsent.get(peer, (0,))[0]:
            self._unsent[peer] = number, frame, time.monotonic() + _GIVE_UP_SECONDS

    def _run_timers(self) -> None:
        if (now := time.monotonic()) >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_SECONDS
            for peer, number in self._open:
                self._listener.send(peer, REPLIES.encode(Heartbeat(number)))
        if now >= self._next_liveness_check:
            self._next_liveness_check = now + _LIVENESS_SECONDS
            self._release_dead_clients()

    def _dispatch(self, peer: bytes, frame: bytes) -> None:
        number = 0
        try:
            request = REQUESTS.decode(frame)
            number = request.number
            self._peers.setdefault(request.client, set()).add(peer)
            reply = self._accept(peer, request) if type(request) is Query else self._handle(request)
        except Exception as error:
            reply = failure_of(number, error)
        if reply is not None:
            self._reply(peer, number, REPLIES.encode(reply))

    def _accept(self, peer: bytes, query: Query) -> Reply | None:
        """The answer to a quick query. Any other is queued for the pool."""
        if len(self._open) >= MAX_OPEN_QUERIES:
            raise RefusedError(
                f"the kernel service has its limit of {MAX_OPEN_QUERIES:,} queries waiting"
            )
        self._queries += 1
        alone, self._last_peer = peer == self._last_peer and not self._open, peer
        if (answer := self._runner.answer_if_quick(query, alone)) is None:
            self._open[peer, query.number] = query.client
            self._waiting.put((peer, query))
        else:
            self._poll_until = time.monotonic() + _POLL_SECONDS
        return answer

    def _handle(self, request: Request) -> Reply:
        store = self._store
        match request:
            case Put(client, number, key, layout, shared):
                store.check_room(layout.nbytes)
                if shared and (mapping := shared_memory.accept(key, *shared, layout.nbytes)):
                    store.add(client, key, layout.view(mapping))
                    return Accepted(number, mapped=True)
                store.add(client, key, np.empty(layout.shape, layout.dtype), missing=layout.nbytes)
                return Accepted(number, mapped=False)
            case Piece(_, _, key, offset, data):
                store.fill(key, offset, data)
            case Fetch(_, number, key, offset):
                return Done(number, bytes(bytes_of(store.get(key))[offset : offset + PIECE_BYTES]))
            case Release(client, _, None):
                store.release_all(client)
            case Release(_, _, str(key)):
                store.release(key)
            case UsageQuery(_, number):
                counts = self._queries, self._trainer.learned_from, self._trainer.discounted
                return Usage(number, len(store), store.bytes, store.memory, *counts)
        return Done(request.number)

    def _work(self) -> None:
        work_alone()
        while True:
            peer, query = self._waiting.get()
            try:
                frame = REPLIES.encode(self._runner.answer(query))
            except Exception as error:
                frame = REPLIES.encode(failure_of(query.number, error))
            self._finished.append(((peer, query.number), frame))
            self._listener.wake()

    def _release_dead_clients(self) -> None:
        """Free the arrays of clients that have died. One that is only busy or paused keeps them."""
        heartbeat = REPLIES.encode(Heartbeat(0))
        # A query that is still open may yet store a result.
        owners = self._store.owners().union(self._open.values())
        self._peers = {
            client: {p for p in self._peers.get(client, ()) if self._listener.probe(p, heartbeat)}
            for client in owners
        }
        self._missed = {c: self._missed.get(c, 0) + 1 for c in owners if not self._peers[c]}
        for client, missed in self._missed.items():
            if missed >= _MAX_MISSED_CHECKS:
                self._store.release_all(client)
