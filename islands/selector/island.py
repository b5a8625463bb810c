"""A selector's parts in one process. A copy in another process gets parts of its own."""

import copy
import itertools
import os
import secrets
import socket
import threading
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from yielory.islands.execution.executor import Executor
from yielory.islands.link.spool import Spool
from yielory.islands.policies import make_policy
from yielory.islands.policies.adaptive import Adaptive
from yielory.islands.policies.adaptive.comparing import Comparing
from yielory.islands.selector import state_file
from yielory.islands.selector.chooser import Chooser
from yielory.islands.selector.follow_ups import FollowUps
from yielory.islands.selector.options import Options
from yielory.islands.selector.repertoire import Repertoire
from yielory.islands.selector.resources import Resources
from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_NAME_LENGTH, clip
from yielory.protocol.system import forking

_numbers = itertools.count(1)
_islands: weakref.WeakValueDictionary[str, "Island"] = weakref.WeakValueDictionary()


class Blueprint(NamedTuple):
    """What an island is made from."""

    repertoire: Repertoire
    options: Options
    learned: bytes | None = None  # by the original, if it had started
    is_copy: bool = False


class Island:
    """One that `is_dormant` is a copy, inherited or a decorator's. Its first use replaces it.

    So one that is never used joins no CIA. Dask's scheduler, for one, unpickles selectors.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        lock: threading.RLock,
        spool: Spool | None = None,
        is_dormant: bool = False,
    ) -> None:
        repertoire, options, learned, is_copy = blueprint
        self.options, self.lock, self.is_dormant = options, lock, is_dormant
        self.name = _name(options, is_copy)
        self.token = secrets.token_hex(8)  # tells its copies from other selectors'
        if isinstance(policy := options.policy, str):
            policy = (
                Comparing() if options.compares and policy == "adaptive" else make_policy(policy)
            )
        elif hasattr(policy, "setting"):
            raise InputError("this policy object already serves a selector; make another")
        else:  # copies start from the object as it is now, before it is tied to this island
            self.options = replace(options, policy=copy.deepcopy(policy))

        if options.compares and type(policy) is Adaptive:
            policy = Comparing()
        if options.compare and not repertoire.runnable:
            raise InputError("compare is for functions and programs, not for ask and tell")
        functions, isolate = repertoire.functions, options.isolates(repertoire.kind)
        self.executor = Executor(options.cost, options.verify, isolate, functions.values())
        if not is_copy:
            for name, function in functions.items():
                options.check(name, function)
                self.executor.check(function)
        self.chooser = chooser = Chooser(
            self.name, policy, repertoire, options, self.executor, lock
        )
        self.has_returned = False  # a value that was no coroutine
        self.is_unstarted = is_dormant and learned is None
        self._original_pid = None if is_copy else os.getpid()
        self.follow_ups = FollowUps(chooser.deferred)
        self.resources = Resources(chooser, self.follow_ups, self.executor)
        try:
            keeps_state = options.state is not None and not is_dormant
            self.resources.restore(options if keeps_state else None, learned)
            chooser.apply_knowledge()
            if options.cia and not is_dormant:
                self.resources.connect(self.name, options, spool)
        except BaseException:
            self.resources.close()
            raise
        self.resources.close_with(self)
        _islands[self.token] = self

    def awakened(self) -> "Island":
        if self.is_unstarted and self._original_pid == os.getpid():  # it is still the original
            return Island(Blueprint(self.chooser.repertoire, self.options), self.lock)
        return Island(self.blueprint(), self.lock)

    def blueprint(self) -> Blueprint:
        """For a copy: the same settings, but a new seed, and never the G-Island."""
        with self.lock:
            seed, cia = self.options.seed, self.options.cia
            if seed is not None:
                seed = int(self.chooser.policy.setting.rng.spawn(1)[0].integers(1 << 62))
            if self.is_dormant and not isinstance(cia, str):
                cia = None  # a LocalCIA's memory is not shared with a forked process
            options = replace(self.options, seed=seed, g_island=False, cia=cia)
            learned = None if self.is_unstarted else state_file.pack(self.chooser)
            return Blueprint(self.chooser.repertoire, options, learned, is_copy=True)


def _name(options: Options, is_copy: bool) -> str:
    if options.name and not is_copy:
        return options.name
    if not options.name and not isinstance(options.cia, str):
        return options.cia.new_name() if options.cia else "island"
    stem = f"{options.name}@" if options.name else ""
    # With a random part, since containers can share both host name and pid.
    place = f"{socket.gethostname()}-{os.getpid()}-{next(_numbers)}-{secrets.token_hex(2)}"
    return clip(stem + place, MAX_NAME_LENGTH)


def _all_islands() -> list[Island]:
    # Iterating over the dictionary itself would fail if another thread added to it.
    return [island for reference in _islands.valuerefs() if (island := reference()) is not None]


def _before_fork() -> Iterator[threading.RLock]:
    for island in _all_islands():
        yield island.lock
        island.chooser.policy.setting.rng.spawn(1)  # so that no two children draw the same seed


def _after_fork_in_child() -> None:
    for island in _all_islands():
        island.is_dormant = True
        island.resources.disown()


forking.hold(forking.Rank.SELECTORS, _before_fork)
forking.in_child(_after_fork_in_child)
