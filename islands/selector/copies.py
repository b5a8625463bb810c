"""A selector in another process, by pickle or by fork, becomes an island of its own."""

import itertools
import multiprocessing
import multiprocessing.util
import os
import secrets
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from yielory.protocol.messages import View
from yielory.protocol.system import forking

if TYPE_CHECKING:
    from yielory.islands.selector.island import Island
    from yielory.islands.selector.options import Options
    from yielory.islands.selector.repertoire import Repertoire
    from yielory.islands.selector.resources import Resources

# Put in the inbox of a copy, which then joins only if it is ever used. Dask's scheduler, for one,
# unpickles what it never runs.
FORKED = View()

_tokens: "weakref.WeakKeyDictionary[Island, str]" = weakref.WeakKeyDictionary()
_memberships: "weakref.WeakSet[Resources]" = weakref.WeakSet()
# A pool pickles its function for every chunk of work. All those copies are one island here.
_arrived: "dict[str, Island]" = {}
_arriving = threading.RLock()
_packing = ContextVar("packing", default=frozenset[str]())
_unpacking: "dict[str, Island]" = {}
_MAX_ARRIVED = 64
_TERMINATION_PATIENCE_SECONDS = 1.0
# The parent's sockets and files: closing them here could disturb it, so they are never collected.
_inherited: list[object] = []


def track(island: "Island", membership: "Resources") -> None:
    """Close the membership when the selector is dropped or the process ends."""
    _tokens[island] = secrets.token_hex(8)
    # Unlike `atexit`, this also runs in a multiprocessing worker.
    multiprocessing.util.Finalize(island, _close, args=(membership,), exitpriority=20)
    is_worker = multiprocessing.parent_process() is not None or os.getpid() != _FIRST_PID
    if is_worker and (membership.link or membership.memory):
        from yielory.islands.selector.termination import before_termination

        _memberships.add(membership)
        before_termination(_close_all)


def _close_all() -> None:
    memberships = list(_memberships)
    for membership in memberships:
        threading.Thread(
            target=membership.close, args=(_TERMINATION_PATIENCE_SECONDS,), daemon=True
        ).start()
    for membership in memberships:
        membership.closed.wait()  # the worker may have begun to close it by itself


def _close(membership: "Resources") -> None:
    # The collector may call this in the very thread that closing waits for.
    if threading.current_thread().name.startswith("yielory-"):
        threading.Thread(target=membership.close).start()
    else:
        membership.close()


def reduce(island: "Island") -> tuple[Any, ...]:
    import cloudpickle

    token = f"{_tokens[island]} {list(island._repertoire.catalogue)}"
    if token in (packing := _packing.get()):  # its own functions refer to it
        return _being_unpacked, (token,)
    outer = _packing.set(packing | {token})
    try:
        recipe = cloudpickle.dumps(recipe_of(island))
    finally:
        _packing.reset(outer)
    return _arrive, (type(island), token, _process(), recipe)


def recipe_of(island: "Island") -> "tuple[Repertoire, Options, bytes]":
    with island._lock:
        return island._copy_recipe()


def blank(kind: "type[Island]") -> "Island":
    island = kind.__new__(kind)
    island._create()
    return island


def fill(island: "Island", recipe: "tuple[Repertoire, Options, bytes]") -> None:
    repertoire, options, carried = recipe
    island._become_copy(repertoire, replace(options, cia=None, state=None), carried)
    if options.cia is not None or options.state is not None:
        island._options = replace(
            island._options, name=options.name, cia=options.cia, state=options.state
        )
        island._inbox.append(FORKED)


def _process() -> str:
    return f"{_PROGRAM}-{os.getpid()}"


def _being_unpacked(token: str) -> "Island":
    return _unpacking[token]


def _arrive(kind: "type[Island]", token: str, origin: str, recipe: bytes) -> "Island":
    import cloudpickle

    with _arriving:
        island = _arrived.get(token)
        if island is None or island._membership.is_closed:
            island = _unpacking[token] = blank(kind)
            try:
                fill(island, cloudpickle.loads(recipe))
            finally:
                del _unpacking[token]
            if origin != _process():
                _arrived[token] = island
                for old in list(itertools.islice(_arrived, max(0, len(_arrived) - _MAX_ARRIVED))):
                    del _arrived[old]
    return island


def _islands() -> "list[Island]":
    # Iterating over the dictionary itself would fail if another thread added to it.
    return [island for reference in _tokens.keyrefs() if (island := reference()) is not None]


def _island_locks() -> Iterator[threading.RLock]:
    for island in _islands():
        yield island._lock
        island.policy.setting.rng.spawn(1)  # so that no two children draw the same seed


def _after_fork_in_child() -> None:
    _memberships.clear()
    for island in _islands():
        _inherited.append(island._membership)
        if island._membership.memory:
            island._membership.memory.close()  # or this process would hold the parent's file
        island._chores.clear()
        island._inbox.clear()
        island._inbox.append(FORKED)


_PROGRAM, _FIRST_PID = secrets.token_hex(8), os.getpid()
forking.hold(forking.Rank.COPIES, lambda: [_arriving])
forking.hold(forking.Rank.SELECTORS, _island_locks)
forking.in_child(_after_fork_in_child)
