"""What an island decides with: its policy, repertoire and features. It does no I/O."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from yielory.islands.execution.executor import Executor, UnsolvedError
from yielory.islands.execution.run import Algorithm, Kind
from yielory.islands.link.base import INBOX_LENGTH
from yielory.islands.link.recorder import Recorder
from yielory.islands.policies import Decision, Policy, Setting
from yielory.islands.policies.base import Shortcut
from yielory.islands.policies.frozen import Frozen
from yielory.islands.selector import pin
from yielory.islands.selector.features.columns import FeatureColumns, UnknownFeatureError
from yielory.islands.selector.features.conditions import Conditions
from yielory.islands.selector.options import Options
from yielory.islands.selector.repertoire import Predicate, Repertoire
from yielory.protocol.errors import InputError
from yielory.protocol.messages import NoticeKind, TaskInfo, View

log = logging.getLogger(__name__)

# Gives the code of an algorithm that the operator added and this island lacks.
AlgorithmFinder = Callable[[str], Algorithm | None]


class NotApplicableError(UnsolvedError, InputError):
    """No algorithm applies to the instance."""


class Chooser:
    """Whoever uses it holds `lock`."""

    decider: Policy  # `policy`, or its frozen form if it is not to learn
    shortcut: Shortcut | None  # the decider's, if a call needs nothing but to be timed

    def __init__(
        self,
        name: str,
        policy: Policy,
        repertoire: Repertoire,
        options: Options,
        executor: Executor,
        lock: threading.RLock,
    ) -> None:
        self.policy = self.decider = policy
        self.repertoire, self.lock = repertoire, lock
        self.may_read_arguments = options.features is None
        self.timeout = None if options.timeout is None else float(options.timeout)
        by_default = not executor.in_process or self.timeout is not None
        self.handover = by_default if options.handover is None else options.handover
        self.compares = options.compares
        self.handover |= self.compares
        self.columns = columns = FeatureColumns(repertoire.catalogue.values(), lock)
        self.conditions = Conditions(columns)
        self.recorder = Recorder(lambda: columns.names, self.compares) if options.cia else None
        self.inbox: deque[View] = deque(maxlen=INBOX_LENGTH)
        # Steps to take before the next choice. Each can be repeated, and is removed only once it
        # has finished, so a KeyboardInterrupt cannot leave the parts out of step.
        self.deferred: deque[Callable[[], object]] = deque()
        self.incumbent: str | None = None
        self.switches = 0
        self.find_algorithm: AlgorithmFinder = lambda _: None
        self._executor, self._options = executor, options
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

    def switch_to(self, algorithm: str) -> None:
        self.switches += self.incumbent is not None  # the very first choice is none
        self.incumbent = algorithm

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
            names, experience = self.columns.names, self.columns.experience(view.shared)
            if self.columns.names is not names:
                self.apply_conditions()
            self.policy.share(view, experience)

    def explain(self, features: Any) -> dict[str, Any]:
        self.run_deferred()
        try:
            row = [] if features is None else self.columns.read(features, learns=False)
        except UnknownFeatureError:
            if self.columns.names or self.incumbent:
                raise
            row = []  # nothing has shown yet what the features are
        if self.conditions.places:
            row = self.conditions.mark(row, ())
        beliefs = dict(self.policy.explain(row))
        if beliefs.get("best") and self.decider is not self.policy:
            beliefs["best"] = self.decider.choose(row)[0]
        return beliefs

    def pinned(self) -> Policy | None:
        """What decides while YIELORY_PIN names one of its algorithms."""
        task, catalogue = self._options.task, self.repertoire.catalogue
        task = task.name if isinstance(task, TaskInfo) else task
        if task is None and self.repertoire.runnable and not self.repertoire.is_mapping:
            task = next(iter(catalogue))
        if (name := pin.pinned(task, catalogue)) is None:
            return None
        return Frozen(self.policy, [name, *self.repertoire.held], "pinned", hands_over=False)

    def restrict(self, row: Sequence[float], excluded: Collection[str]) -> list[float]:
        """The row, with these marked as not applying. One of those that it holds then does."""
        for name in excluded:
            if name not in self.conditions.places and name in self.repertoire.catalogue:
                self.apply_conditions(excluded)
        row = self.conditions.mark(row, excluded)
        for name in self.held:
            if self.policy.applies(name, row):
                return row
        for name in self.repertoire.importable:
            if self.policy.applies(name, row):
                self.import_algorithm(name, "no other applies")
                return row
        names = ", ".join(self.repertoire.held)
        raise NotApplicableError(f"no algorithm applies to this instance (there are: {names})")

    def admit(self, decision: Decision, row: Sequence[float]) -> Decision:
        """A policy's decision, with its algorithm imported, or replaced if it does not apply."""
        if not self.policy.applies(name := decision[0], row):
            first = next(n for n in self.repertoire.held if self.policy.applies(n, row))
            return first, None, "the policy's choice does not apply"
        if name not in self.held:
            self.import_algorithm(name, decision[2])
        return decision

    def apply_conditions(self, conditional: Iterable[str] = ()) -> None:
        """After a change to the columns or the repertoire."""
        repertoire, options = self.repertoire, self._options
        self.conditions.update(repertoire.catalogue, conditional)
        if self.conditions.places != self.policy.conditions:
            self.policy.set_conditions(self.conditions.places)
        hooks = options.features or options.cost or options.verify or options.credit
        needs_episodes = hooks or options.cia or repertoire.when or self.conditions.places
        is_plain = repertoire.kind is Kind.PLAIN and self._executor.in_process
        is_plain &= all(map(callable, repertoire.catalogue.values()))
        self.shortcut = self.decider.shortcut if is_plain and not needs_episodes else None

    def apply_knowledge(self) -> None:
        """After the policy has been restored, or given another repertoire."""
        if not self._options.learn:
            self.apply_conditions()
            self.decider = Frozen(self.policy, self.policy.freeze(), "as learned", hands_over=True)
        self.apply_conditions()

    def add(
        self,
        name: str,
        function: Algorithm | None,
        kind: NoticeKind,
        why: str,
        when: Predicate | None = None,
    ) -> None:
        if function is not None:
            self._options.check(name, function)
            self._executor.check(function)
        self._change_repertoire(partial(self.repertoire.add, name, function, when))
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
        self.apply_knowledge()
