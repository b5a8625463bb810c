"""One island's learning parts, and how they are put together, saved and joined to a CIA.

`Selector` adds the deciding. Nothing here runs once per episode.
"""

import copy
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from yielory.islands.execution.executor import Executor
from yielory.islands.execution.run import Runner
from yielory.islands.link.base import INBOX_LENGTH, InMemoryCIA
from yielory.islands.link.recorder import Recorder
from yielory.islands.link.spool import Spool
from yielory.islands.policies import Policy, Setting, make_policy
from yielory.islands.selector import copies
from yielory.islands.selector.features import FeatureColumns
from yielory.islands.selector.handovers import Handovers
from yielory.islands.selector.options import Options
from yielory.islands.selector.repertoire import Algorithm, Repertoire
from yielory.islands.selector.resources import (
    CLOSE_PATIENCE_SECONDS,
    IslandIdentity,
    Resources,
    unique_name,
)
from yielory.islands.selector.shield import shielded
from yielory.islands.selector.state_file import (
    FORMAT,
    UNCHECKED_FORMAT,
    SavedSelector,
    damaged,
    pack,
    unpack,
)
from yielory.islands.tasks.task import task_info
from yielory.protocol.errors import InputError, StoreError
from yielory.protocol.messages import NoticeKind, TaskInfo, View

log = logging.getLogger(__name__)

SYNC_SECONDS = 10.0


class Island:
    policy: Policy
    name: str
    # Asked for the code of an algorithm that the operator added and this island lacks.
    find_algorithm: Callable[[str], Algorithm | None] | None = None

    def _create(self) -> None:
        """What lasts even if this becomes a copy."""
        self._lock = threading.RLock()
        # Done before the next choice. Each can be repeated, and stays here until it has been done
        # to its end, so a KeyboardInterrupt cannot leave the island's parts out of step.
        self._chores: deque[Callable[[], object]] = deque()

    def _set_up(
        self,
        repertoire: Repertoire,
        options: Options,
        spool: Spool | None = None,
        carried: bytes | None = None,
    ) -> None:
        """`carried` is what the original had learned, if this is a copy."""
        self._repertoire, self._options = repertoire, options
        self._inbox: deque[View] = deque(maxlen=INBOX_LENGTH)
        self._timeout = None if options.timeout is None else float(options.timeout)
        self._incumbent: str | None = None
        self._added_on_request: set[str] = set()
        self.switches = 0

        isolate = options.isolate or options.timeout is not None
        functions = {name: a for name, a in repertoire.catalogue.items() if a is not None}
        self._in_process = not isolate and not all(
            isinstance(a, Runner) for a in functions.values()
        )
        self._handover = not self._in_process if options.handover is None else options.handover
        self._executor = Executor(options.cost, options.verify, isolate)

        cia, policy = options.cia, options.policy
        self.name = options.name or (
            unique_name() if isinstance(cia, str) else cia.new_name() if cia else "island"
        )
        self._columns = FeatureColumns()
        self._recorder = Recorder(self._columns) if cia else None
        self._notify = self._recorder.notify if self._recorder else _log_notice
        self.policy = make_policy(policy) if isinstance(policy, str) else policy
        if not isinstance(policy, str):
            if hasattr(policy, "setting"):
                raise InputError("this policy object already serves a selector; make another")
            # Copies start from the object as it is now, before it is tied to this island.
            self._options = replace(options, policy=copy.deepcopy(policy))

        self._handovers = Handovers(self.policy, self._recorder, self._chores)
        snapshot = partial(_snapshot, self.policy, self._columns)
        self._membership = Resources(self._lock, snapshot, self._handovers.close)
        self._membership.resources.callback(self._executor.close)
        try:
            if carried is None:
                for function in functions.values():
                    self._executor.check(function)
            self._start_policy(carried)
            if cia and self._recorder:
                self._join(cia, self._recorder, spool)
        except BaseException:
            self._membership.close()
            raise
        copies.track(self, self._membership)

    def _start_policy(self, carried: bytes | None) -> None:
        options = self._options
        self.policy.start(
            Setting(
                rng=np.random.default_rng(options.seed),
                notify=self._notify,
                island=self.name,
                timeout=self._timeout,
                handover=self._handover,
                cost_is_time=options.cost is None,
                switch_cost=float(options.switch_cost),
                g_island=options.g_island,
            )
        )
        self._repertoire_changed()
        memory = None if options.state is None else self._membership.remember_in(options.state)
        if stored := memory and memory.load(inherit=carried is None):
            self._restore(*stored)
        elif carried is not None:
            self._restore(carried, "a copied selector")
        if memory:
            self._membership.start_saving()

    def _restore(self, packed: bytes, origin: object) -> None:
        learned = unpack(packed, origin)
        if learned.policy != self.policy.name:
            raise StoreError(
                f"{origin} holds what the {learned.policy} policy learned, which the "
                f"{self.policy.name} policy cannot use; give it a state file of its own"
            )
        self._columns.names = learned.feature_names
        if learned.yielory_state != UNCHECKED_FORMAT:
            return self.policy.restore(learned.knowledge)
        try:  # without a checksum, damage shows only in use
            with np.errstate(over="raise", invalid="raise"):
                self.policy.restore(learned.knowledge)
                self.policy.explain([math.nan] * len(learned.feature_names))
        except Exception as error:
            raise damaged(origin) from error

    def _join(self, cia: str | InMemoryCIA, recorder: Recorder, spool: Spool | None) -> None:
        options = self._options
        info = options.task
        if not isinstance(info, TaskInfo):
            info = task_info(info or "task", self._timeout, options.cost is None)
        held = tuple(self._repertoire.held)
        papers = IslandIdentity(self.name, info, held, self.policy.name, options.g_island)
        pools = self.policy.pools_experience
        self._membership.join(cia, papers, recorder, self._inbox, pools, options.secret_file, spool)

    @property
    def algorithms(self) -> list[str]:
        """The names in its repertoire."""
        with self._lock:
            return self._repertoire.held

    def add(self, name: str, function: Algorithm | None = None) -> None:
        """Put an algorithm in the repertoire."""
        with self._lock:
            self._take_up(name, function, "added", "")

    def remove(self, name: str) -> None:
        """Never choose it again. Open choices of it can still be told."""
        with self._lock:
            self._amend(partial(self._repertoire.remove, name))
            self._notify("removed", name, "")

    def explain(self, features: Any = None) -> dict[str, Any]:
        """What the policy believes about an instance with these features. Changes nothing."""
        with self._lock:
            self._do_chores()
            values = () if features is None else self._columns.read(features)
            return dict(self.policy.explain(values))

    def sync(self, timeout: float = SYNC_SECONDS) -> bool:
        """Send what is pending and take in the CIA's current view. False if it did not answer."""
        with self._lock:
            self._catch_up()
        answered = self._shielded(partial(self._membership.sync, timeout))
        with self._lock:
            self._catch_up()
        return answered

    def close(self, patience: float = CLOSE_PATIENCE_SECONDS) -> bool:
        """Save, deliver and end any worker. False if the CIA stayed away for `patience` seconds."""
        with self._lock:
            if self._inbox and self._inbox[0] is copies.FORKED:
                return True
        delivered = self._shielded(partial(self._membership.close, patience))
        with self._lock:
            self._recorder = None
            self._handovers.stop_recording()
            self._inbox.clear()
        return delivered

    def _shielded(self, step: Callable[[], bool]) -> bool:
        # A signal handler may call while its own thread holds the lock, which no other could get.
        return step() if self._lock._is_owned() else shielded(step)  # type: ignore[attr-defined]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return copies.reduce(self)

    def __getstate__(self) -> tuple[Repertoire, Options, bytes]:
        return copies.recipe_of(self)

    def __setstate__(self, state: tuple[Repertoire, Options, bytes]) -> None:
        self._create()
        copies.fill(self, state)

    def __yielory_nested__(self) -> tuple[list[Callable[..., Any]], object | None]:
        """The user's functions that it calls, and its workers."""
        options = self._options
        hooks = (options.features, options.cost, options.verify, options.credit)
        functions = [it for it in (*self._repertoire.catalogue.values(), *hooks) if callable(it)]
        return functions, self._executor._workers

    def _copy_recipe(self) -> tuple[Repertoire, Options, bytes]:
        """What a copy is made from: the same in all but its name, its luck and its role."""
        seed = self._options.seed
        if seed is not None:
            seed = int(self.policy.setting.rng.spawn(1)[0].integers(1 << 62))
        options = replace(self._options, seed=seed, g_island=False)
        return self._repertoire, options, _snapshot(self.policy, self._columns)

    def _become_copy(self, repertoire: Repertoire, options: Options, carried: bytes) -> None:
        name = options.name and unique_name(options.name)
        # A LocalCIA's memory is not shared with a forked process.
        cia = options.cia if isinstance(options.cia, str) else None
        self._set_up(repertoire, replace(options, name=name, cia=cia), None, carried)

    def _do_chores(self) -> None:
        while self._chores:
            self._chores[0]()
            self._chores.popleft()

    def _catch_up(self) -> None:
        self._do_chores()
        while self._inbox:
            try:
                if self._inbox[0] is copies.FORKED:
                    self._chores.append(partial(self._become_copy, *self._copy_recipe()))
                    return self._do_chores()
                view = self._inbox.popleft()
            except IndexError:  # the link is replacing a stale one
                return
            self._follow_amendments(view.added, view.retired)
            self.policy.share(view, self._columns.experience(view.shared))

    def _follow_amendments(self, added: Iterable[str], retired: Iterable[str]) -> None:
        repertoire = self._repertoire
        if repertoire.retired != frozenset(retired):
            self._amend(partial(setattr, repertoire, "retired", frozenset(retired)))
        for name in added:
            if name in self._added_on_request:
                continue
            if name not in repertoire.catalogue and repertoire.runnable:
                try:
                    function = self.find_algorithm(name) if self.find_algorithm else None
                except InputError as error:
                    function = None
                    self._notify("failure", name, f"cannot be added here: {error}")
                if function is None:
                    continue
                self._take_up(name, function, "added", "loaded from this island's disk")
            elif name in repertoire.importable:
                self._take_up(name, None, "added", "on request")
            self._added_on_request.add(name)

    def _take_up(self, name: str, function: Algorithm | None, kind: NoticeKind, why: str) -> None:
        if function is not None:
            self._executor.check(function)
        self._amend(partial(self._repertoire.add, name, function))
        self._notify(kind, name, why)

    def _amend(self, change: Callable[[], None]) -> None:
        self._chores.append(self._repertoire_changed)
        try:
            change()
        finally:
            self._do_chores()

    def _repertoire_changed(self) -> None:
        for name, function in self._repertoire.catalogue.items():
            if function is not None:
                self._executor.add(name, function)
        held = self._repertoire.held
        self._held = frozenset(held)
        self.policy.set_repertoire(held, self._repertoire.importable)


def _snapshot(policy: Policy, columns: FeatureColumns) -> bytes:
    return pack(SavedSelector(FORMAT, policy.name, columns.names, policy.save()))


def _log_notice(kind: NoticeKind, algorithm: str, text: str) -> None:
    log.info("%s: %r %s", kind, algorithm, text)
