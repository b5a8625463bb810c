"""One instance, from its first attempt to its last. Calling, `ask` and `tell` all go through it.

It does no I/O and reads no clock: its user runs each attempt, and holds the chooser's lock.

    Episode(chooser, features) --hand_over(attempt)--> another Episode --> ... --finish(attempt)
"""

import copy
from collections.abc import Sequence
from typing import Any, Self

from yielory.islands.link.recorder import Note
from yielory.islands.policies import Attempt, Decision
from yielory.islands.selector.chooser import Chooser
from yielory.protocol.runs import FAILED

# Less than this share of the timeout is not worth another attempt.
_LEAST_SHARE = 1e-6
_ATTEMPTS_PER_ALGORITHM = 8


class Episode:
    """As it stands before an attempt: `algorithm` is to run for at most `limit` seconds."""

    __slots__ = (
        "__weakref__", "algorithm", "chooser", "earlier", "features", "is_told", "learned",
        "limit", "reason", "switched",
    )  # fmt: skip
    features: Sequence[float]
    earlier: tuple[Attempt, ...]  # the attempts that did not succeed
    learned: int  # how many of those the policy has been shown
    switched: bool  # the first choice differed from the previous episode's
    is_told: bool

    def __init__(
        self,
        chooser: Chooser,
        features: Any,
        row: Sequence[float] = (),
        decision: Decision | None = None,
    ) -> None:
        """Without `features`, it takes a `row` that is already in the chooser's columns."""
        if chooser.inbox or chooser.deferred:
            chooser.catch_up()
        self.features = values = row if features is None else chooser.columns.read(features)
        algorithm, limit, reason = decision or chooser.policy.choose(values)
        if algorithm not in chooser.held and not decision:
            chooser.import_algorithm(algorithm, reason)
        self.switched = algorithm != chooser.incumbent and chooser.switch_to(algorithm)
        timeout = chooser.timeout
        if limit is None or timeout is None or limit > timeout or not chooser.handover:
            limit = timeout
        self.algorithm, self.limit, self.reason = algorithm, limit, reason
        self.chooser, self.earlier, self.learned = chooser, (), 0
        self.is_told = False

    def hand_over(self, attempt: Attempt, cause: str, may_go_on: bool = True) -> Self | None:
        """After an attempt that did not succeed: the next, or None if it is time to `finish`."""
        chooser, attempts = self.chooser, (*self.earlier, attempt)
        if attempt.outcome == FAILED:
            chooser.notify("failure", attempt.algorithm, cause or "failed")
        most = _ATTEMPTS_PER_ALGORITHM * len(chooser.repertoire.catalogue)
        if not (chooser.handover and may_go_on) or len(attempts) >= most:
            return None
        remaining = chooser.timeout
        if chooser.timeout is not None:
            remaining = chooser.timeout - sum(a.seconds for a in attempts if a.seconds > 0)
            if remaining <= _LEAST_SHARE * chooser.timeout:
                return None
        if (decision := chooser.policy.hand_over(self.features, attempts, remaining)) is None:
            return None
        following = copy.copy(self)
        following.algorithm, limit, following.reason = decision
        if following.algorithm not in chooser.held:
            chooser.import_algorithm(following.algorithm, following.reason)
        following.limit = remaining if limit is None or remaining is None else min(limit, remaining)
        following.earlier = attempts
        return following

    def learn_so_far(self) -> None:
        """For when the next attempt may be told much later, or never."""
        start, self.learned = self.learned, len(self.earlier)
        if start < self.learned:
            self.chooser.policy.observe_part(self.features, self.earlier, start, False, None)

    def finish(
        self, attempt: Attempt | None, credit: float | None = None, note: Note | None = None
    ) -> None:
        """Learn from it and record it. Without a last attempt it ends unsolved."""
        chooser = self.chooser
        policy = chooser.policy
        attempts = (*self.earlier, attempt) if attempt else self.earlier
        if not self.learned:
            policy.observe(self.features, attempts, credit)
        elif self.learned < len(attempts):
            policy.observe_part(self.features, attempts, self.learned, True, credit)
        if chooser.recorder is not None:
            chooser.recorder.record(
                self.features, attempts, self.switched, policy.yielons, policy.credit, note
            )


class Choice(Episode):
    """Run `algorithm` for at most `limit` seconds (None: no limit), then `tell` the selector."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Choice({self.algorithm!r}, limit={self.limit!r}, reason={self.reason!r})"
