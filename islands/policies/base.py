"""What a policy is. It sees observations and views of the archipelago, never a socket or clock."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies.beliefs import Beliefs
from yielory.protocol.messages import NoticeKind, View
from yielory.protocol.runs import OK

# An outcome beside those of yielory.protocol.runs. It never leaves its island.
DECLINED: Final = 3

# The algorithm, the seconds that it may take (None: all that is left), and why it was chosen.
Decision = tuple[str, float | None, str]
# The repertoire, best first: for any instance, or as a function of the features alone.
Ranking = Sequence[str] | Callable[[Sequence[float]], Sequence[str]]


class Attempt(NamedTuple):
    """One finished run within an episode."""

    algorithm: str
    outcome: int  # OK, TIMED_OUT or FAILED, from yielory.protocol.runs
    cost: float  # finite if OK; otherwise what was spent, or NaN if unknown
    seconds: float  # NaN if unknown
    reason: str


def gaps(attempts: Sequence[Attempt]) -> list[float]:
    """The share by which each was worse than the best, and 1 for no answer.

    Empty if there is nothing to compare.
    """
    costs = [attempt.cost for attempt in attempts if attempt.outcome == OK]
    if len(attempts) < 2 or not costs:
        return []
    best = min(costs)
    return [
        1.0 if outcome != OK else min((cost - best) / (max(abs(cost), abs(best)) or 1.0), 1.0)
        for _, outcome, cost, _, _ in attempts
    ]


@dataclass(frozen=True)
class Setting:
    """What stays fixed while a policy runs."""

    rng: np.random.Generator
    notify: Callable[[NoticeKind, str, str], None]  # kind, algorithm, text: a line for the log
    island: str = "island"
    timeout: float | None = None  # seconds for one instance, over all attempts
    handover: bool = False
    cost_is_time: bool = True  # no cost function was given; with a timeout, costs are seconds
    switch_cost: float = 0.0
    g_island: bool = False


@dataclass(frozen=True)
class Experience:
    """Other processes' runs, oldest first, in columns. Episodes need not be whole."""

    algorithms: Sequence[str]  # may name some that this island cannot run
    algorithm: NDArray[np.uint16]
    islands: Sequence[str]  # this island's own name marks runs from its earlier starts
    island: NDArray[np.uint16]
    outcome: NDArray[np.uint8]
    flags: NDArray[np.uint8]
    cost: NDArray[np.float64]
    seconds: NDArray[np.float32]
    features: NDArray[np.float32]  # in the columns that `choose` gets
    credit: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))


class Shortcut(ABC):
    """Decisions that a policy has made in advance. While `left` is positive, a selector may use
    them in place of `choose`, and report a run that succeeds to `count` in place of `observe`."""

    left: float
    fixed: Decision | None  # one that holds whatever the features are
    long = math.inf  # a run that costs more must go to `observe`

    @abstractmethod
    def decide(self, features: Sequence[float]) -> Decision | None:
        """None if the policy must be asked."""

    @abstractmethod
    def count(self, algorithm: str, cost: float, seconds: float) -> None:
        """Called without the selector's lock."""


class Policy(ABC):
    """Chooses algorithms for one island. The selector calls it from one thread at a time.

    Features are raw, finite or NaN (missing), and may be empty. Their number can grow when an
    instance brings a new name; earlier columns keep their meaning, and a shorter sequence lacks
    the last ones. Several episodes may be open at once and end in any order.
    """

    name: ClassVar[str] = "custom"
    # Whether islands and simulations wait for a fresh view after every episode.
    reads_every_episode: ClassVar[bool] = False
    # Whether the CIA should send other islands' runs.
    pools_experience: ClassVar[bool] = False

    # Whether `up` makes its second island a G-Island unless told otherwise.
    wants_g_island: ClassVar[bool] = False

    # Reported with every episode.
    yielons: float = math.nan
    credit: float = math.nan

    shortcut: Shortcut | None = None

    setting: Setting
    held: Sequence[str] = ()
    importable: Sequence[str] = ()
    # For each algorithm that applies only to some instances, the feature that is 0 on the others.
    conditions: Mapping[str, int] = {}

    def start(self, setting: Setting) -> None:
        """Called once, before anything else."""
        self.setting = setting

    def set_repertoire(self, held: Sequence[str], importable: Sequence[str]) -> None:
        """Called after `start` and on every change. Choosing an importable name imports it."""
        self.held, self.importable = held, importable

    def set_conditions(self, conditions: Mapping[str, int]) -> None:
        self.conditions = conditions

    def applies(self, name: str, features: Sequence[float]) -> bool:
        """If a policy chooses an algorithm that does not, the first one that does is run."""
        column = self.conditions.get(name)
        return column is None or column >= len(features) or features[column] != 0

    @abstractmethod
    def choose(self, features: Sequence[float]) -> Decision:
        """The first attempt on a new instance."""

    @abstractmethod
    def observe(
        self, features: Sequence[float], attempts: Sequence[Attempt], credit: float | None
    ) -> None:
        """Learn from a whole episode. `credit` is the task's own reward for it, if it has one."""

    def observe_part(
        self,
        features: Sequence[float],
        attempts: Sequence[Attempt],
        start: int,
        ended: bool,
        credit: float | None,
    ) -> None:
        """Learn from `attempts[start:]`. The earlier ones have been shown already.

        Called in place of `observe` when a choice is needed while an episode waits for its next
        attempt, which may never be told. By default each part counts as an episode.
        """
        self.observe(features, attempts[start:], credit)

    def observe_decline(self, features: Sequence[float], attempt: Attempt) -> None:  # noqa: B027
        """The algorithm returned NotImplemented. Another choice follows, in the same episode."""

    def observe_cancel(self, features: Sequence[float], attempt: Attempt) -> None:  # noqa: B027
        """The caller stopped waiting for this attempt, whose cost is a lower bound or NaN."""

    def hand_over(
        self, features: Sequence[float], attempts: Sequence[Attempt], remaining: float | None
    ) -> Decision | None:
        """The next attempt after these did not succeed, or None to give up."""
        tried = {attempt.algorithm for attempt in attempts}
        untried = [name for name in self.held if name not in tried and self.applies(name, features)]
        if not untried:
            return None
        return untried[self.setting.rng.integers(len(untried))], None, "handed over"

    def compare(self, features: Sequence[float], attempts: Sequence[Attempt]) -> Decision | None:
        """Where the task asks for comparisons: another attempt, although one has succeeded."""
        return None

    def share(self, view: View, experience: Experience | None) -> None:  # noqa: B027
        """Take in the CIA's view, and any runs that are new to this island."""

    def explain(self, features: Sequence[float]) -> Mapping[str, Any]:
        """What it believes about such an instance, as plain values. Changes nothing."""
        return {}

    def freeze(self) -> Ranking:
        """Its preferences as they stand, without exploration, for `learn=False`."""

        def ranking(features: Sequence[float]) -> Sequence[str]:
            beliefs = self.explain(features)
            best = beliefs.get("best") or beliefs.get("algorithm")
            return sorted(self.held, key=lambda name: name != best)

        return ranking

    def beliefs(self) -> Beliefs | None:
        """Its model of costs, if it has one, from which rules are drawn. Changes nothing."""
        return None

    def save(self) -> Mapping[str, Any]:
        """What was learned, as values that msgpack takes."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Go on from `save`'s result. The repertoire is already set, and may have changed."""
