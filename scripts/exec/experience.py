"""A run's store in place of its CIA, for a process that makes one episode."""

import contextlib
import logging
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from yielory.cia.state.state import CIAState, StateRequest
from yielory.cia.storage.store import LogEntry, Store, StoreReader
from yielory.islands.link.spool import Spool
from yielory.protocol.errors import RefusedError, StoreError
from yielory.protocol.messages import REQUESTS, Batch, Goodbye, Hello, Refusal, Reply
from yielory.protocol.system.locks import is_locked, locked, open_lock

log = logging.getLogger(__name__)

ISLAND = "exec"
# Each process replays the episodes since the last checkpoint, so about one in this many makes one.
_CHECKPOINT_EPISODES = 8


class StoredExperience:
    """It answers from the store as it was at the start, and adds what it was told on `save`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._hello: Hello | None = None
        self._batches: list[Batch] = []
        with self._turn(), StoreReader(folder) as store, store.frozen():
            self._state: CIAState = store.state()

    def request(self, message: StateRequest) -> Reply:
        if isinstance(message, Hello):
            self._hello = message
        elif isinstance(message, Batch):
            self._batches.append(message)
        reply = self._state.handle(message, time.time(), replaying=True).reply
        if isinstance(reply, Refusal):
            raise RefusedError(reply.text)
        return reply

    def new_name(self) -> str:
        return ISLAND

    def save(self) -> None:
        """The answer matters more, so a folder that cannot be written is only a warning."""
        if not (self._hello and self._batches):
            return
        try:
            with self._turn():
                if is_locked(self._folder / "cia.lock"):
                    self._spool(self._hello)
                else:
                    self._commit(self._hello)
        except (OSError, StoreError) as error:
            log.warning("nothing was learned from this file: %s", error)

    def _commit(self, hello: Hello) -> None:
        requests: list[StateRequest] = [hello, *self._batches, Goodbye(hello.stream)]
        now, task = time.time(), hello.task.name
        entries = [
            LogEntry(now, type(request).__name__, task, hello.island, REQUESTS.encode(request))
            for request in requests
        ]
        with Store(self._folder) as store:
            state = None
            if not secrets.randbelow(_CHECKPOINT_EPISODES):
                state = store.state()
                for request in requests:
                    state.handle(request, now, replaying=True)
            store.commit(entries, (), state)

    def _spool(self, hello: Hello) -> None:
        """A running CIA is the store's one writer. Its launcher delivers spools when it ends."""
        with contextlib.closing(Spool(self._folder / "islands" / f"{ISLAND}.sqlite")) as spool:
            spool.open_stream(hello)
            for batch in self._batches:
                spool.put(hello, batch.number, REQUESTS.encode(batch), 1, ())

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Readers wait too, since a writer changes the store's journal mode."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a read-only folder has no writer
                lock = stack.enter_context(open_lock(self._folder / f"{ISLAND}.lock"))
                stack.enter_context(locked(lock))
            yield
