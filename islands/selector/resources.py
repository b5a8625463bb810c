"""What ties a selector to the world outside it: its CIA and its state file.

All of this belongs to one process. A copy of the selector elsewhere gets a membership of its own.
"""

import itertools
import logging
import os
import secrets
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

from yielory.islands.link.base import InMemoryCIA, Link, LocalLink
from yielory.islands.link.recorder import PendingBatch, Recorder
from yielory.islands.link.spool import Spool
from yielory.islands.selector.state_file import StateFile
from yielory.protocol.errors import StoreError
from yielory.protocol.limits import MAX_NAME_LENGTH, clip
from yielory.protocol.messages import Hello, TaskInfo, View
from yielory.protocol.security import find_secret

log = logging.getLogger(__name__)

SAVE_SECONDS = 10.0
CLOSE_PATIENCE_SECONDS = 5.0

_selectors_named = itertools.count(1)


def unique_name(stem: str | None = None) -> str:
    place = f"{socket.gethostname()}-{os.getpid()}-{next(_selectors_named)}"
    # Containers can share both host name and pid.
    return clip(f"{f'{stem}@' if stem else ''}{place}-{secrets.token_hex(2)}", MAX_NAME_LENGTH)


@dataclass(frozen=True)
class IslandIdentity:
    """How an island introduces itself."""

    island: str
    task: TaskInfo
    repertoire: tuple[str, ...]
    policy: str
    g_island: bool

    def hello(self, owner: str) -> Hello:
        return Hello(
            stream=secrets.token_hex(12),
            island=self.island,
            owner=owner,
            task=self.task,
            repertoire=self.repertoire,
            host=clip(socket.gethostname()),
            pid=os.getpid(),
            policy=clip(self.policy),
            g_island=self.g_island,
        )


class Resources:
    """It holds no reference to the selector, so that dropping the selector can close it."""

    def __init__(
        self,
        lock: AbstractContextManager[object],
        snapshot: Callable[[], bytes],
        end_episodes: Callable[[], None],
    ) -> None:
        self.link: Link | None = None
        self.memory: StateFile | None = None
        self._lock, self._snapshot, self._end_episodes = lock, snapshot, end_episodes
        self._pid = os.getpid()
        self._closing = threading.Event()
        self.closed = threading.Event()
        self._saving = threading.Lock()
        self._one_closer = threading.RLock()
        self._saved = b""
        self._may_save = False
        self._spool: Spool | None = None
        self.resources = ExitStack()  # closed last

    @property
    def is_closed(self) -> bool:
        return self._closing.is_set()

    def remember_in(self, path: str | os.PathLike[str]) -> StateFile:
        self.memory = StateFile(path)
        self.resources.callback(self.memory.close)
        return self.memory

    def start_saving(self) -> None:
        """Only once the file has been read: one that was refused must not be overwritten."""
        self._may_save = True
        threading.Thread(target=self._save_regularly, name="yielory-state", daemon=True).start()

    def join(
        self,
        cia: str | InMemoryCIA,
        papers: IslandIdentity,
        recorder: Recorder,
        inbox: deque[View],
        pools: bool,
        secret_file: str | os.PathLike[str] | None,
        spool: Spool | None,
    ) -> None:
        lock = self._lock

        def drain() -> list[PendingBatch]:
            with lock:
                return recorder.drain()

        if isinstance(cia, str):
            from yielory.islands.link.remote import RemoteLink

            secret = find_secret(secret_file)
            leftovers = spool.leftovers(papers.island) if spool else None
            if spool is None:
                spool = Spool(Path(f"{self.memory.path}.spool") if self.memory else None)
                self.resources.callback(spool.close)
            if leftovers is None:
                leftovers = spool.leftovers(None)
            self._spool = spool
            hello = papers.hello(spool.identity)
            self.link = RemoteLink(cia, secret, spool, leftovers, hello, drain, inbox, pools)
        else:
            self.link = LocalLink(cia, papers.hello(secrets.token_hex(8)), drain, inbox, pools)
        recorder.on_full = self.link.hurry

    def sync(self, timeout: float) -> bool:
        if self.link is None or self._closing.is_set():
            return self.link is None
        # A local link has no thread of its own to keep its batches in order.
        with self._lock if isinstance(self.link, LocalLink) else nullcontext():
            return self.link.sync(timeout)

    def save(self) -> None:
        if self.memory is None or not self._may_save:
            return
        with self._saving:
            with self._lock:
                packed = self._snapshot()
            if packed != self._saved:
                self.memory.save(packed)
                self._saved = packed

    def close(self, patience: float = CLOSE_PATIENCE_SECONDS) -> bool:
        """False if the CIA has not got everything."""
        if os.getpid() != self._pid:
            return True
        with self._one_closer:  # a second call waits for the first, whose caller may have left
            return self._closing.is_set() or self._close(patience)

    def _close(self, patience: float) -> bool:
        self._closing.set()
        delivered = True
        with ExitStack() as stack:
            stack.callback(self.closed.set)
            stack.enter_context(self.resources)
            try:
                with self._lock:
                    self._end_episodes()
                self.save()
            finally:
                self._may_save = False
                if self.link is not None:
                    delivered = self.link.close(patience)
        if not delivered and self.link and self._spool and not self.link.error:
            path = self._spool.path
            fate = f"stay in {path}, and the next start delivers them" if path else "are dropped"
            log.warning("the CIA stayed away: the episodes that it has not got %s", fate)
        return delivered

    def _save_regularly(self) -> None:
        while not self._closing.wait(SAVE_SECONDS):
            try:
                self.save()
            except StoreError as error:
                log.error("%s", error)
