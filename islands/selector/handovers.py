"""Episodes between two attempts. A caller may tell the next attempt much later, or never."""

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from yielory.islands.link.recorder import Note, Recorder
from yielory.islands.policies import Attempt, Policy
from yielory.islands.selector.choice import Choice


@dataclass(slots=True)
class _Open:
    features: Sequence[float]
    attempts: tuple[Attempt, ...]
    switched: bool
    learned: int  # how many of the attempts the policy has been shown


class Handovers:
    """The policy learns each attempt once, before its next choice. The CIA gets whole episodes.

    The selector's lock guards it. `chores` are what the selector does before it next chooses.
    """

    def __init__(
        self, policy: Policy, recorder: Recorder | None, chores: deque[Callable[[], object]]
    ) -> None:
        self._policy, self._recorder, self._chores = policy, recorder, chores
        self._open: dict[weakref.ref[Choice], _Open] = {}

    def open(self, told: Choice, following: Choice) -> None:
        episode = _Open(told.features, following.earlier, told.switched, self.take(told))
        # The collector may call this in any thread, so it only leaves a note.
        key = weakref.ref(following, lambda key: self._chores.append(partial(self._abandon, key)))
        self._open[key] = episode
        self._chores.append(partial(self._learn, key))

    def take(self, choice: Choice) -> int:
        """This choice has been told. Returns how many earlier attempts were learned."""
        episode = self._open.pop(weakref.ref(choice), None)
        return episode.learned if episode else 0

    def finish(
        self,
        choice: Choice | _Open,
        attempts: Sequence[Attempt],
        learned: int = 0,
        credit: float | None = None,
        note: Note | None = None,
    ) -> None:
        policy, features = self._policy, choice.features
        if not learned:
            policy.observe(features, attempts, credit)
        elif learned < len(attempts):
            policy.observe_part(features, attempts, learned, True, credit)
        if self._recorder is not None:
            self._recorder.record(
                features, attempts, choice.switched, policy.yielons, policy.credit, note
            )

    def close(self) -> None:
        for key in list(self._open):
            self._abandon(key)

    def stop_recording(self) -> None:
        self._recorder = None

    def _learn(self, key: "weakref.ref[Choice]") -> None:
        if (episode := self._open.get(key)) and episode.learned < len(episode.attempts):
            start, episode.learned = episode.learned, len(episode.attempts)
            self._policy.observe_part(episode.features, episode.attempts, start, False, None)

    def _abandon(self, key: "weakref.ref[Choice]") -> None:
        self._learn(key)
        if episode := self._open.pop(key, None):
            self.finish(episode, episode.attempts, episode.learned)
