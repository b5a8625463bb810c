"""The CIA's server: it commits each group of requests in one transaction, and then replies."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from yielory.cia.serving.feed import Watchers
from yielory.cia.state.state import CIAState
from yielory.cia.storage.store import LogEntry, Store
from yielory.protocol.errors import ProtocolError, StoreError, VersionError
from yielory.protocol.limits import MAX_FRAME_BYTES, clip
from yielory.protocol.messages import (
    REPLIES,
    REQUESTS,
    Ack,
    Event,
    Follow,
    Hello,
    Lost,
    Poll,
    Refusal,
    RefusalCode,
    Reply,
    Request,
    StatusQuery,
)
from yielory.protocol.security import Secret
from yielory.protocol.transport import Listener

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_GROUP_SECONDS = 0.02
_RETRY_SECONDS = 2.0
_REFUSAL_LOG_SECONDS = 5.0
# A restart replays at most this much; a request counts as at least the overhead.
_CHECKPOINT_BYTES = 24 << 20
_ENTRY_OVERHEAD_BYTES = 16 << 10
# A large malformed frame is slow to decode, so its sender is throttled to one part in this many.
_LARGE_BYTES, _THROTTLE_FACTOR = 64 << 10, 20
_LOGGED_REFUSALS = ("malformed", "version", "name_taken", "task_differs", "limit")


class CIAServer:
    def __init__(self, address: str, folder: Path, secret: Secret | None) -> None:
        self._listener = Listener(address, secret)
        try:
            self._store = Store(folder)
            self._state = self._store.state()
        except BaseException:
            self._listener.close()
            raise
        self.address = self._listener.address
        self._watchers = Watchers(self._store)
        self._stopping = False
        self._entries: list[LogEntry] = []
        self._events: list[Event] = []
        # Acknowledgements are cumulative, so a peer gets only the last of each kind of reply.
        self._replies: dict[tuple[bytes, object], Reply] = {}
        self._since_checkpoint = _CHECKPOINT_BYTES
        self._outage: Refusal | None = None
        self._retry_at = 0.0
        self._throttled: dict[bytes, float] = {}  # peer -> until when
        self._refusal_logged_at: dict[str, float] = {}

    def stop(self) -> None:
        """Make `serve` return. Safe from a signal handler or another thread."""
        self._stopping = True
        self._listener.wake()

    def serve(self, on_tick: Callable[[CIAState], None] = lambda _: None) -> None:
        """`on_tick` may read the state on each tick, when all of it has been stored."""
        next_tick = 0.0
        with self._listener, self._store:
            while not self._stopping:
                received = self._listener.receive(_TICK_SECONDS)
                group_ends = time.monotonic() + _GROUP_SECONDS
                while received:
                    self._handle(*received, time.time())
                    received = self._listener.receive(0) if time.monotonic() < group_ends else None
                self._commit_and_reply()
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _TICK_SECONDS
                    self._tick()
                    self._commit_and_reply()
                    on_tick(self._state)
            self._since_checkpoint = _CHECKPOINT_BYTES
            self._commit(force=True)

    def _tick(self) -> None:
        try:
            events = self._state.tick(time.time())
        except (ArithmeticError, ValueError):
            log.exception("a task's algorithms could not be ranked")
            return
        self._events += events
        # Logged as if it had been reported, so that the store alone shows who is lost.
        for event in events:
            if event.kind == "lost":
                frame = REQUESTS.encode(Lost(event.task, event.island, event.text))
                self._entries.append(LogEntry(event.time, "Lost", event.task, event.island, frame))

    def _handle(self, peer: bytes, frame: bytes, now: float) -> None:
        try:
            request = self._decode(peer, frame)
        except ProtocolError as error:
            code: RefusalCode = "version" if isinstance(error, VersionError) else "malformed"
            self._reply(peer, Refusal(code, clip(str(error))), now)
            return
        if isinstance(request, Follow):
            self._watchers.ask(peer, request, now)
            return
        if self._outage and now < self._retry_at and not isinstance(request, Poll | StatusQuery):
            self._reply(peer, self._outage, now)
            return
        try:
            result = self._state.handle(request, now)
        except Exception as error:
            # Its sender would repeat it after a restart, so crashing on it would stop every task.
            log.exception("a request could not be handled")
            due, self._since_checkpoint = self._since_checkpoint, 0  # the state is not to be saved
            self._commit_and_reply()
            self._since_checkpoint = due
            self._state = self._store.state()
            self._reply(peer, Refusal("malformed", clip(f"the CIA failed on it: {error!r}")), now)
            return
        self._events += result.events
        if result.changed:
            stream = result.stream
            task, island = (stream.task, stream.island) if stream else ("", "")
            self._entries.append(LogEntry(now, type(request).__name__, task, island, frame))
            self._since_checkpoint += len(frame) + _ENTRY_OVERHEAD_BYTES
        self._reply(peer, result.reply, now, request if isinstance(request, Hello) else None)

    def _decode(self, peer: bytes, frame: bytes) -> Request:
        if not frame:
            raise ProtocolError("malformed message: it is empty, or has several frames")
        started = time.monotonic()
        if peer in self._throttled and _LARGE_BYTES < len(frame) <= MAX_FRAME_BYTES:
            if started < self._throttled[peer]:
                raise ProtocolError("this peer's last large message was malformed; wait a moment")
            del self._throttled[peer]
        try:
            return REQUESTS.decode(frame)
        except ProtocolError:
            if len(frame) > _LARGE_BYTES:
                now = time.monotonic()
                self._throttled = {
                    other: end for other, end in self._throttled.items() if end > now
                }
                self._throttled[peer] = now + _THROTTLE_FACTOR * (now - started)
            raise

    def _reply(self, peer: bytes, reply: Reply, now: float, hello: Hello | None = None) -> None:
        self._replies[peer, reply.stream if isinstance(reply, Ack) else type(reply)] = reply
        if not isinstance(reply, Refusal) or reply.code not in _LOGGED_REFUSALS:
            return
        # A peer that keeps sending bad requests must not fill the log.
        if abs(now - self._refusal_logged_at.get(reply.code, 0.0)) > _REFUSAL_LOG_SECONDS:
            self._refusal_logged_at[reply.code] = now
            task, island = (hello.task.name, hello.island) if hello else ("", "")
            self._events.append(Event(0, now, "refused", task, island, text=reply.text))
            log.warning("refused a request: %s", reply.text)

    def _commit_and_reply(self) -> None:
        stored = self._commit()
        for (peer, _), reply in self._replies.items():
            self._send(peer, reply if stored or self._outage is None else self._outage)
        self._replies.clear()
        for peer, feed in self._watchers.due(time.time()):
            self._send(peer, feed)

    def _send(self, peer: bytes, reply: Reply) -> None:
        try:
            frame = REPLIES.encode(reply)
        except ProtocolError as error:
            frame = REPLIES.encode(Refusal("limit", f"{error}; ask about one task with --task"))
        self._listener.send(peer, frame)

    def _commit(self, force: bool = False) -> bool:
        """False if requests were lost, in which case the state has gone back to the store's."""
        entries, events, self._entries, self._events = self._entries, self._events, [], []
        if not (entries or force or (events and not self._outage)):
            return True
        now = time.time()
        if self._outage:
            events.insert(0, Event(0, now, "warning", text=f"recovered from: {self._outage.text}"))
        checkpoint = self._since_checkpoint >= _CHECKPOINT_BYTES
        try:
            self._store.commit(entries, events, self._state if checkpoint else None)
        except StoreError as error:
            if not self._outage:
                log.error("%s; islands keep their batches until it can be written", error)
            self._outage = Refusal("unavailable", clip(f"the CIA {error}"))
            self._retry_at = now + _RETRY_SECONDS
            self._state = self._store.state()
            return False
        self._outage = None
        if checkpoint:
            self._since_checkpoint = 0
        return True
