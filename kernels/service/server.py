"""The service's loop. One thread owns the socket and the shelf; a pool does the long queries."""

import logging
import math
import queue
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yielory.kernels.arrays import Array, as_axes
from yielory.kernels.errors import DTypeError, RankError
from yielory.kernels.service.shelf import Shelf
from yielory.protocol import kernel_messages as messages
from yielory.protocol.errors import InputError, ProtocolError, RefusedError, YieloryError
from yielory.protocol.kernel_messages import (
    CHUNK_BYTES,
    KERNEL_REPLIES,
    KERNEL_REQUESTS,
    Failure,
    Inline,
    KernelReply,
    KernelRequest,
    Query,
)
from yielory.protocol.limits import clip
from yielory.protocol.transport import Listener

if TYPE_CHECKING:
    from yielory.kernels.service.solver import Solver

log = logging.getLogger(__name__)

PULSE_SECONDS = 0.25
MAX_WAITING = 4_096
_PULSES_PER_PROBE = 4
_PROBES_BEFORE_GONE = 2  # one failed send may be a queue that was full just then
# Below this, handing a query to another thread costs about as much as answering it.
_INLINE_BYTES = 1 << 20
_INLINE_SECONDS = 0.002
_WORKING = KERNEL_REPLIES.encode(messages.Alive(working=True))
_PROBE = KERNEL_REPLIES.encode(messages.Alive(working=False))

Outcome = tuple[Array, ...] | Exception


class Server:
    def __init__(
        self, listener: Listener, cap_bytes: int, threads: int, table: Path | None = None
    ) -> None:
        self._listener, self._table = listener, table
        self._shelf = Shelf(cap_bytes)
        self._threads = threads
        self._jobs: queue.SimpleQueue[tuple[bytes, Query, Array]] = queue.SimpleQueue()
        self._finished: queue.SimpleQueue[tuple[bytes, Query, Outcome]] = queue.SimpleQueue()
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._unanswered_probes: dict[bytes, int] = {}
        self._quick: set[Any] = set()  # kinds of query that are compiled, and were quick last time
        self._solver: Solver | None = None
        self._starting = threading.Lock()
        self._queries = 0
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        self._listener.wake()

    def serve(self) -> None:
        for _ in range(self._threads):
            # Daemons, so that stopping never waits for a compile or a long query.
            threading.Thread(target=self._work, daemon=True).start()
        pulses, next_pulse = 0, time.monotonic()
        while not self._stopping:
            busy = self._waiting or self._shelf.items
            if received := self._listener.receive(PULSE_SECONDS if busy else 5.0):
                self._take(*received)
            while not self._finished.empty():
                peer, query, outcome = self._finished.get()
                self._waiting.remove(peer)
                self._waiting_bytes -= _carried_bytes(query)
                self._answer(peer, query, outcome)
            if time.monotonic() >= next_pulse:
                pulses, next_pulse = pulses + 1, time.monotonic() + PULSE_SECONDS
                for peer in set(self._waiting):
                    self._listener.send(peer, _WORKING)
                if pulses % _PULSES_PER_PROBE == 0:
                    self._free_what_the_dead_held()
        if self._solver:
            self._solver.save()

    def _free_what_the_dead_held(self) -> None:
        """Sending fails once a client's connection has closed, however its process ended."""
        before, self._unanswered_probes = self._unanswered_probes, {}
        for owner in self._shelf.owners():
            if not self._listener.send(owner, _PROBE):
                self._unanswered_probes[owner] = before.get(owner, 0) + 1
                if self._unanswered_probes[owner] >= _PROBES_BEFORE_GONE:
                    self._shelf.release_all(owner)

    def _take(self, peer: bytes, frame: bytes) -> None:
        number = 0
        try:
            request = KERNEL_REQUESTS.decode(frame)
            number = request.number
            reply = self._handle(peer, request)
        except (YieloryError, ValueError, MemoryError) as error:
            reply = _failure(number, error)
        if reply:
            self._listener.send(peer, KERNEL_REPLIES.encode(reply))

    def _handle(self, peer: bytes, request: KernelRequest) -> KernelReply | None:
        shelf, number = self._shelf, request.number
        match request:
            case Query():
                self._begin(peer, request)
                return None
            case messages.Put():
                return messages.Stored(number, *shelf.put(peer, request.layout, request.shared))
            case messages.Write():
                shelf.write(request.key, request.data)
            case messages.Read():
                return messages.Done(number, shelf.read(request.key, request.offset))
            case messages.Release():
                for key in request.keys:
                    shelf.release(key)
            case messages.Inspect():
                return messages.Usage(
                    number,
                    arrays=len(shelf.items),
                    mapped=sum(item.mapped for item in shelf.items.values()),
                    held_bytes=shelf.held_bytes,
                    cap_bytes=shelf.cap_bytes,
                    queries=self._queries,
                    levels_learned=self._solver.levels_learned if self._solver else 0.0,
                )
        return messages.Done(number)

    def _begin(self, peer: bytes, query: Query) -> None:
        source = query.array
        array = source.array() if isinstance(source, Inline) else self._shelf.array(source)
        self._queries += 1
        if isinstance(query.argument, Inline) and query.axis is not None:
            self._refuse_huge_result(query.argument, query.axis, array)
        if (
            array.nbytes <= _INLINE_BYTES
            and not self._waiting
            and _kind(query, array) in self._quick
        ):
            self._answer(peer, query, self._solve(query, array))
            return
        carried = self._waiting_bytes + _carried_bytes(query)
        if len(self._waiting) >= MAX_WAITING or carried > max(self._shelf.cap_bytes, CHUNK_BYTES):
            raise RefusedError("the kernel service has too many queries waiting; try again")
        self._waiting.append(peer)
        self._waiting_bytes = carried
        self._jobs.put((peer, query, array))

    def _refuse_huge_result(self, wanted: Inline, axis: Any, array: Array) -> None:
        axes = as_axes(axis, array.ndim)
        rows = math.prod(n for i, n in enumerate(array.shape) if i not in axes)
        if 8 * rows * math.prod(wanted.layout.shape) > self._shelf.cap_bytes:
            raise RefusedError("the result would exceed the kernel service's memory cap")

    def _work(self) -> None:
        while True:
            peer, query, array = self._jobs.get()
            self._finished.put((peer, query, self._solve(query, array)))
            del query, array  # or a released array would stay until the next job
            self._listener.wake()

    def _solve(self, query: Query, array: Array) -> Outcome:
        kind = _kind(query, array)
        try:
            solver = self._solver or self._start_solver()
            began = time.perf_counter()
            results = solver.solve(query, array)
        except Exception as error:
            return error
        if time.perf_counter() - began < _INLINE_SECONDS and len(self._quick) < MAX_WAITING:
            self._quick.add(kind)
        else:
            self._quick.discard(kind)
        return results

    def _start_solver(self) -> "Solver":
        with self._starting:
            if self._solver is None:
                log.info("Loading the kernels. The first query of each dtype may compile.")
                from yielory.kernels.service.solver import Solver

                self._solver = Solver(self._table)
            return self._solver

    def _answer(self, peer: bytes, query: Query, outcome: Outcome) -> None:
        reply: KernelReply
        if isinstance(outcome, Exception):
            reply = _failure(query.number, outcome)
        else:
            try:
                arrays = [
                    Inline.of(array)
                    if array.nbytes <= CHUNK_BYTES // 2
                    else self._shelf.keep(peer, array)
                    for array in outcome
                ]
                reply = messages.Answer(query.number, tuple(arrays))
            except RefusedError as error:
                reply = _failure(query.number, error)
        self._listener.send(peer, KERNEL_REPLIES.encode(reply))


def _kind(query: Query, array: Array) -> Any:
    shape = array.dtype, array.ndim, array.size.bit_length(), query.axis
    return query.function, shape, type(query.argument), query.options.get("algorithm")


def _carried_bytes(query: Query) -> int:
    return sum(len(part.data) for part in (query.array, query.argument) if isinstance(part, Inline))


def _failure(number: int, error: Exception) -> Failure:
    faults: dict[type, messages.Fault] = {
        DTypeError: "dtype",
        RankError: "rank",
        InputError: "input",
        RefusedError: "refused",
    }
    text = str(error)
    if not isinstance(error, InputError | RefusedError | ProtocolError):
        text = f"the kernel service failed: {type(error).__name__}: {error}"
        log.warning("%s", text)
    return Failure(number, faults.get(type(error), "refused"), clip(text))
