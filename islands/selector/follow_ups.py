"""The follow-up choices that `tell` has handed out. A caller may tell one much later, or never."""

import copy
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial

from yielory.islands.selector.episode import Episode


class FollowUps:
    """Sees to it that the policy learns each attempt once, and the CIA gets whole episodes."""

    def __init__(self, deferred: deque[Callable[[], object]]) -> None:
        self._deferred = deferred
        # Copies, which outlive the choices that the caller drops.
        self._open: dict[weakref.ref[Episode], Episode] = {}

    def add(self, choice: Episode) -> None:
        # The garbage collector may call this in any thread, so the work is deferred.
        key = weakref.ref(choice, lambda key: self._deferred.append(partial(self._abandon, key)))
        self._open[key] = copy.copy(choice)
        self._deferred.append(partial(self._learn, key))

    def remove(self, choice: Episode) -> None:
        if episode := self._open.pop(weakref.ref(choice), None):
            choice.learned = episode.learned

    def abandon_all(self) -> None:
        for key in list(self._open):
            self._abandon(key)

    def _learn(self, key: weakref.ref[Episode]) -> None:
        if episode := self._open.get(key):
            episode.learn_so_far()

    def _abandon(self, key: weakref.ref[Episode]) -> None:
        self._learn(key)
        if episode := self._open.pop(key, None):
            episode.finish(None)
