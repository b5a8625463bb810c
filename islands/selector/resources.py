"""What a selector holds outside itself, and must close: its link, state file and workers."""

import multiprocessing
import multiprocessing.util
import os
import secrets
import socket
import threading
import weakref
from contextlib import ExitStack, nullcontext
from pathlib import Path

from msgspec.structs import replace

from yielory.islands.execution.executor import Executor
from yielory.islands.link.base import Link, LocalLink
from yielory.islands.link.recorder import PendingBatch
from yielory.islands.link.spool import Spool
from yielory.islands.selector.chooser import Chooser
from yielory.islands.selector.features.arguments import ArgumentReader
from yielory.islands.selector.follow_ups import FollowUps
from yielory.islands.selector.options import Options
from yielory.islands.selector.state_file import StateFile, locate, read, restore
from yielory.islands.tasks.task import task_info
from yielory.protocol.errors import StoreError
from yielory.protocol.limits import clip
from yielory.protocol.messages import Hello, TaskInfo
from yielory.protocol.security import find_secret

CLOSE_PATIENCE_SECONDS = 5.0
_SIGTERM_PATIENCE_SECONDS = 1.0
_FIRST_PID = os.getpid()

_closed_on_sigterm: weakref.WeakSet["Resources"] = weakref.WeakSet()
# The parent's sockets and files: closing them here could disturb it, so they are never collected.
_inherited: list["Resources"] = []


class Resources:
    """It holds no reference to the selector, so that dropping the selector can close it."""

    def __init__(self, chooser: Chooser, follow_ups: FollowUps, executor: Executor) -> None:
        self.link: Link | None = None
        self.is_closed = False
        self._chooser, self._follow_ups = chooser, follow_ups
        self._state_file: StateFile | None = None
        self._pid = os.getpid()
        self._closing = threading.RLock()
        self._closed_last = ExitStack()
        self._closed_last.callback(executor.close)

    def restore(self, options: Options | None, learned: bytes | None) -> None:
        """From the state file, or else from what the original of a copy had `learned`."""
        was_stored = False
        if options is None or options.state is None:
            pass
        elif options.learn and not self._chooser.pinned():
            self._state_file = StateFile(options.state, self._chooser)
            self._closed_last.callback(self._state_file.release)
            was_stored = self._state_file.load(inherit=learned is None)
        elif learned is None:
            was_stored = read(self._chooser, locate(options.state))
            if not (was_stored or self._chooser.pinned()):
                raise StoreError(f"learn=False needs a state, but there is none at {options.state}")
        if learned is not None and not was_stored:
            restore(self._chooser, learned, "a copied selector")
        if self._state_file:
            self._state_file.start_saving()

    def connect(self, name: str, options: Options, spool: Spool | None) -> None:
        chooser, cia, info = self._chooser, options.cia, options.task
        recorder, pools = chooser.recorder, chooser.policy.pools_experience
        assert cia is not None and recorder is not None
        if not isinstance(info, TaskInfo):
            info = task_info(info or "task", chooser.timeout, options.cost is None)
        if chooser.may_read_arguments and (functions := chooser.repertoire.functions):
            info = replace(info, parameters=ArgumentReader(functions.values()).parameters)

        def drain() -> list[PendingBatch]:
            with chooser.lock:
                return recorder.drain()

        def hello(owner: str) -> Hello:
            return Hello(
                stream=secrets.token_hex(12),
                island=name,
                owner=owner,
                task=info,
                repertoire=tuple(chooser.repertoire.held),
                host=clip(socket.gethostname()),
                pid=os.getpid(),
                policy=clip(chooser.policy.name),
                g_island=options.g_island,
            )

        if isinstance(cia, str):
            from yielory.islands.link.remote import RemoteLink

            secret = find_secret(options.secret_file)
            # A spool that is given may be shared with other islands.
            owner = None if spool is None else name
            if spool is None:
                spool = Spool(Path(f"{self._state_file.path}.spool") if self._state_file else None)
                self._closed_last.callback(spool.close)
            undelivered, greeting = spool.undelivered(owner), hello(spool.identity)
            self.link = RemoteLink(
                cia, secret, spool, undelivered, greeting, drain, chooser.inbox, pools
            )
        else:
            self.link = LocalLink(cia, hello(secrets.token_hex(8)), drain, chooser.inbox, pools)
        recorder.on_full = self.link.flush_soon

    def sync(self, timeout: float) -> bool:
        if self.link is None or self.is_closed:
            return self.link is None
        # A local link has no thread of its own to keep its batches in order.
        with self._chooser.lock if isinstance(self.link, LocalLink) else nullcontext():
            return self.link.sync(timeout)

    def close(self, patience: float = CLOSE_PATIENCE_SECONDS) -> bool:
        """False if the CIA has not got everything. A second call waits for the first."""
        if os.getpid() != self._pid:
            return True
        with self._closing, self._closed_last:
            if self.is_closed:
                return True
            self.is_closed = True
            try:
                with self._chooser.lock:
                    self._follow_ups.abandon_all()
                if self._state_file:
                    self._state_file.stop_saving()
            finally:
                delivered = self.link is None or self.link.close(patience)
                with self._chooser.lock:
                    self._chooser.recorder = None
                    self._chooser.inbox.clear()
            return delivered

    def close_with(self, owner: object) -> None:
        """Close when `owner` is collected or the process ends, a pool's worker included."""
        # Unlike `atexit`, this also runs in a multiprocessing worker.
        multiprocessing.util.Finalize(owner, self._close_from_any_thread, exitpriority=20)
        is_worker = multiprocessing.parent_process() is not None or os.getpid() != _FIRST_PID
        if is_worker and (self.link or self._state_file):
            from yielory.islands.selector.termination import before_termination

            _closed_on_sigterm.add(self)
            before_termination(_close_all)

    def disown(self) -> None:
        """In the child of a fork."""
        _inherited.append(self)
        if self._state_file:
            self._state_file.release()

    def _close_from_any_thread(self) -> None:
        # The garbage collector may call this in the very thread that closing waits for.
        if threading.current_thread().name.startswith("yielory-"):
            threading.Thread(target=self.close).start()
        else:
            self.close()


def _close_all() -> None:
    threads = [
        threading.Thread(target=resources.close, args=(_SIGTERM_PATIENCE_SECONDS,), daemon=True)
        for resources in list(_closed_on_sigterm)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
