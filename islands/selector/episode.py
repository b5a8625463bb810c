"""One instance, from its first attempt to its last. Calling, `ask` and `tell` all go through it.

It does no I/O and reads no clock: its user runs each attempt, and holds the chooser's lock.

    Episode(chooser, features) --hand_over(attempt)--> another Episode --> ... --finish(attempt)
"""

import copy
from collections.abc import Collection, Sequence
from typing import Any, Self

from yielory.islands.link.recorder import Note
from yielory.islands.policies import Attempt, Decision, Policy
from yielory.islands.policies.base import DECLINED
from yielory.islands.selector.chooser import Chooser, NotApplicableError
from yielory.islands.selector.pin import ENVIRONMENT, KEY
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

# Less than this share of the timeout is not worth another attempt.
_LEAST_SHARE = 1e-6
_ATTEMPTS_PER_ALGORITHM = 8


class Episode:
    """As it stands before an attempt: `algorithm` is to run for at most `limit` seconds."""

    __slots__ = (
        "__weakref__", "algorithm", "chooser", "earlier", "features", "is_told", "learned",
        "limit", "policy", "previous", "reason", "remaining",
    )  # fmt: skip
    features: Sequence[float]
    earlier: tuple[Attempt, ...]  # the attempts that did not end it
    learned: int  # how many of those the policy has been shown
    previous: str | None  # the first choice of the episode before
    remaining: float | None  # seconds, for this attempt and all later ones
    policy: Policy
    is_told: bool

    def __init__(
        self,
        chooser: Chooser,
        features: Any,
        row: Sequence[float] = (),
        decision: Decision | None = None,
        excluded: Collection[str] = (),
    ) -> None:
        """Without `features`, it takes a `row` that is already in the chooser's columns."""
        if chooser.inbox or chooser.deferred:
            chooser.catch_up()
        if features is not None:
            row = chooser.columns.read(features)
        if excluded or chooser.conditions.places:
            row = chooser.restrict(row, excluded)
        self.policy = policy = (KEY in ENVIRONMENT and chooser.pinned()) or chooser.decider
        algorithm, limit, reason = decision or policy.choose(row)
        if not decision and (chooser.conditions.places or algorithm not in chooser.held):
            algorithm, limit, reason = chooser.admit((algorithm, limit, reason), row)
        self.previous = previous = chooser.incumbent
        if algorithm != previous:
            chooser.switch_to(algorithm)
        self.remaining = timeout = chooser.timeout
        if limit is None or timeout is None or limit > timeout or not chooser.handover:
            limit = timeout
        self.algorithm, self.limit, self.reason = algorithm, limit, reason
        self.chooser, self.features, self.earlier, self.learned = chooser, row, (), 0
        self.is_told = False

    def hand_over(self, attempt: Attempt, cause: str, may_go_on: bool = True) -> Self | None:
        """After an attempt that does not end it: the next, or None if it is time to `finish`."""
        chooser, attempts = self.chooser, (*self.earlier, attempt)
        if attempt.outcome == FAILED:
            chooser.notify("failure", attempt.algorithm, cause or "failed")
        most = _ATTEMPTS_PER_ALGORITHM * len(chooser.repertoire.catalogue)
        if not (chooser.handover and may_go_on) or len(attempts) >= most:
            return None
        following = self._after(attempt)
        following.earlier = attempts
        return following._choose_again()

    def decline(self, attempt: Attempt, may_go_on: bool = True) -> Self | None:
        """The same after a decline, which is no attempt: the algorithm just does not apply."""
        chooser, following = self.chooser, self._after(attempt)
        self.policy.observe_decline(self.features, attempt)
        try:
            following.features = chooser.restrict(self.features, [attempt.algorithm])
        except NotApplicableError:
            return None
        if not (may_go_on and following._choose_again()):
            return None
        if not self.earlier:
            chooser.switches -= self.previous not in (None, self.algorithm)
            chooser.incumbent = self.previous
            if following.algorithm != self.previous:
                chooser.switch_to(following.algorithm)
        return following

    def cancel(self, seconds: float) -> None:
        """Ends it without the present attempt, which has cost at least `seconds`, or NaN."""
        if seconds > 0:
            attempt = Attempt(self.algorithm, TIMED_OUT, seconds, seconds, self.reason)
            self.policy.observe_cancel(self.features, attempt)
        if self.earlier:
            self.finish(None)

    def learn_so_far(self) -> None:
        """For when the next attempt may be told much later, or never."""
        start, self.learned = self.learned, len(self.earlier)
        if start < self.learned:
            self.policy.observe_part(self.features, self.earlier, start, False, None)

    def finish(
        self, attempt: Attempt | None, credit: float | None = None, note: Note | None = None
    ) -> None:
        """Learn from it and record it. Without a last attempt it ends unsolved."""
        policy, recorder = self.policy, self.chooser.recorder
        attempts = shown = (*self.earlier, attempt) if attempt else self.earlier
        if attempt and attempt[1] == DECLINED:  # the CIA counts an episode that nothing solved
            attempts, shown = (*self.earlier, attempt._replace(outcome=FAILED)), self.earlier
        if self.learned < len(shown):
            if self.learned:
                policy.observe_part(self.features, shown, self.learned, True, credit)
            else:
                policy.observe(self.features, shown, credit)
        if recorder is not None:
            switched = self.previous is not None and self.previous != attempts[0][0]
            recorder.record(self.features, attempts, switched, policy.yielons, policy.credit, note)

    def _after(self, attempt: Attempt) -> Self:
        following = copy.copy(self)
        # A comparison is fair only if each has the time that it would have alone.
        if self.remaining is not None and attempt.seconds > 0 and not self.chooser.compares:
            following.remaining = self.remaining - attempt.seconds
        return following

    def _choose_again(self) -> Self | None:
        chooser, remaining = self.chooser, self.remaining
        if remaining is not None and remaining <= _LEAST_SHARE * (chooser.timeout or 0.0):
            return None
        if chooser.compares and any(attempt.outcome == OK for attempt in self.earlier):
            decision = self.policy.compare(self.features, self.earlier)
        elif self.earlier:
            decision = self.policy.hand_over(self.features, self.earlier, remaining)
        else:
            decision = self.policy.choose(self.features)
        if decision is None:
            return None
        self.algorithm, limit, self.reason = chooser.admit(decision, self.features)
        if limit is None or remaining is None or limit > remaining or not chooser.handover:
            limit = remaining
        self.limit = limit
        return self
