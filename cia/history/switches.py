"""The switches in one batch, each with a reason that a reader can use."""

import msgspec
import numpy as np

from yielory.cia.history.preferences import MODEL_REASONS, ChangeOfMind, FitBudget, Preferences
from yielory.protocol.runs import SWITCH, Runs, episode_starts


class Switch(msgspec.Struct, frozen=True, array_like=True, gc=False):
    episode: int  # the first with the new algorithm
    time: float
    previous: str
    algorithm: str
    reason: str
    is_routine: bool


class BatchSwitches:
    """They are numbered from 0. Wording one takes time, so that is done on demand."""

    def __init__(self, runs: Runs, episodes: int, algorithm: str, now: float) -> None:
        """Before this batch, the island had done `episodes` and was on `algorithm`."""
        self._runs, self._episodes, self._algorithm, self._now = runs, episodes, algorithm, now
        self._firsts = episode_starts(runs.rows)
        # Each switch's place among the batch's episodes.
        self.offsets = np.flatnonzero(runs.rows["flags"][self._firsts] & SWITCH)
        self.is_routine = np.zeros(len(self.offsets), bool)
        self._preferences: Preferences | None = None
        self._worded: dict[int, Switch] = {}

    def classify(self, known: Preferences, budget: FitBudget, islands: int) -> list[ChangeOfMind]:
        """Add the batch to what is `known` of the island, and find the routine switches."""
        is_model_reason = [reason in MODEL_REASONS for reason in self._runs.reasons]
        if not any(is_model_reason):
            return []
        rows = self._runs.rows
        by_model = np.array(is_model_reason)[rows["reason"][self._firsts]]
        if not len(chosen := self._firsts[by_model]):
            return []
        names, latest = self._runs.algorithms, known.latest
        known.learn(self._runs, chosen, islands)
        changes = known.review(budget, self._now)
        if not known.rules:
            # The instances are alike, so only a return from a trial is routine.
            algorithms = rows["algorithm"][chosen].astype(np.intp)
            before = names.index(latest) if latest in names else -1
            by_model[by_model] = np.diff(algorithms, prepend=before) == 0
        self.is_routine, self._preferences = by_model[self.offsets], known
        return changes

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, number: int) -> Switch:
        if number not in self._worded:
            runs, offset = self._runs, int(self.offsets[number])
            row, before = runs.rows[self._firsts[offset]], runs.rows[self._firsts[offset - 1]]
            is_routine, reason = bool(self.is_routine[number]), runs.reasons[row["reason"]]
            if is_routine and self._preferences:
                reason = self._preferences.routine_reason(runs, self._firsts[offset])
            self._worded[number] = Switch(
                self._episodes + offset + 1,
                self._now,
                runs.algorithms[before["algorithm"]] if offset else self._algorithm,
                runs.algorithms[row["algorithm"]],
                reason,
                is_routine,
            )
        return self._worded[number]
