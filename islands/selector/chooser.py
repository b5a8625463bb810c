"""What an island decides with: its policy, repertoire and features. It does no I/O."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from yielory.islands.execution.executor import Executor
from yielory.islands.execution.run import Algorithm
from yielory.islands.link.base import INBOX_LENGTH
from yielory.islands.link.recorder import Recorder
from yielory.islands.policies import Policy, Setting
from yielory.islands.selector.features import FeatureColumns
from yielory.islands.selector.options import Options
from yielory.islands.selector.repertoire import Repertoire
from yielory.protocol.errors import InputError
from yielory.protocol.messages import NoticeKind, View

log = logging.getLogger(__name__)

# Gives the code of an algorithm that the operator added and this island lacks.
AlgorithmFinder = Callable[[str], Algorithm | None]


class Chooser:
    """Whoever uses it holds `lock`."""

    def __init__(
        self,
        name: str,
        policy: Policy,
        repertoire: Repertoire,
        options: Options,
        executor: Executor,
        lock: threading.RLock,
    ) -> None:
        self.policy, self.repertoire, self.lock = policy, repertoire, lock
        self.may_read_arguments = options.features is None
        self.timeout = None if options.timeout is None else float(options.timeout)
        self.handover = not executor.in_process if options.handover is None else options.handover
        self.columns = columns = FeatureColumns(repertoire.functions.values(), lock)
        self.recorder = Recorder(lambda: columns.names) if options.cia else None
        self.inbox: deque[View] = deque(maxlen=INBOX_LENGTH)
        # Steps to take before the next choice. Each can be repeated, and is removed only once it
        # has finished, so a KeyboardInterrupt cannot leave the parts out of step.
        self.deferred: deque[Callable[[], object]] = deque()
        self.incumbent: str | None = None
        self.switches = 0
        self.find_algorithm: AlgorithmFinder = lambda _: None
        self._executor = executor
        self._added_on_request: set[str] = set()
        policy.start(
            Setting(
                rng=np.random.default_rng(options.seed),
                notify=self.notify,
                island=name,
                timeout=self.timeout,
                handover=self.handover,
                cost_is_time=options.cost is None,
                switch_cost=float(options.switch_cost),
                g_island=options.g_island,
            )
        )
        self._apply_repertoire()

    def notify(self, kind: NoticeKind, algorithm: str, text: str) -> None:
        if self.recorder is None:
            log.info("%s: %r %s", kind, algorithm, text)
        else:
            self.recorder.notify(kind, algorithm, text)

    def switch_to(self, algorithm: str) -> bool:
        """Whether it counts as a switch, which the very first choice does not."""
        switched = self.incumbent is not None
        self.switches += switched
        self.incumbent = algorithm
        return switched

    def run_deferred(self) -> None:
        while self.deferred:
            self.deferred[0]()
            self.deferred.popleft()

    def catch_up(self) -> None:
        """Take the deferred steps, and read the views that have come from the CIA."""
        self.run_deferred()
        while self.inbox:
            try:
                view = self.inbox.popleft()
            except IndexError:  # the link is replacing a stale one
                return
            self._follow_amendments(view.added, view.retired)
            self.policy.share(view, self.columns.experience(view.shared))

    def add(self, name: str, function: Algorithm | None, kind: NoticeKind, why: str) -> None:
        if function is not None:
            self._executor.check(function)
        self._change_repertoire(partial(self.repertoire.add, name, function))
        self.notify(kind, name, why)

    def remove(self, name: str) -> None:
        self._change_repertoire(partial(self.repertoire.remove, name))
        self.notify("removed", name, "")

    def import_algorithm(self, name: str, reason: str) -> None:
        self.run_deferred()
        if name in self.held:
            return
        if name not in self.repertoire.importable:
            raise InputError(f"the policy chose {name!r}, which this island cannot run")
        self.add(name, None, "imported", reason)

    def _follow_amendments(self, added: Iterable[str], retired: Iterable[str]) -> None:
        repertoire = self.repertoire
        if repertoire.retired != frozenset(retired):
            self._change_repertoire(partial(setattr, repertoire, "retired", frozenset(retired)))
        for name in added:
            if name in self._added_on_request:
                continue
            if name not in repertoire.catalogue and repertoire.runnable:
                try:
                    function = self.find_algorithm(name)
                except InputError as error:
                    function = None
                    self.notify("failure", name, f"cannot be added here: {error}")
                if function is None:
                    continue
                self.add(name, function, "added", "loaded from this island's disk")
            elif name in repertoire.importable:
                self.add(name, None, "added", "on request")
            self._added_on_request.add(name)

    def _change_repertoire(self, change: Callable[[], None]) -> None:
        self.deferred.append(self._apply_repertoire)
        try:
            change()
        finally:
            self.run_deferred()

    def _apply_repertoire(self) -> None:
        for name, function in self.repertoire.functions.items():
            self._executor.add(name, function)
        held = self.repertoire.held
        self.held = frozenset(held)
        self.policy.set_repertoire(held, self.repertoire.importable)
