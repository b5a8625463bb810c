"""What an island's model prefers where, as seen from its recent choices.

A policy that uses features switches whenever the next instance is of another kind. Such routine
switches are explained by a rule. The news is when the rules themselves change.
"""

import math
from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from yielory.cia.history.choice_rules import (
    ChoiceRule,
    Choices,
    Indices,
    fit_rules,
    predict,
    value_text,
)
from yielory.protocol.limits import clip
from yielory.protocol.runs import FEATURE, Runs

SUITS = "suits this instance"
USUAL = "back to its usual choice"
_RELEASED_CACHE_REASON = "the model's answer has been steady"
# How the reasons of routine switches start, in this release's events and in the first's.
ROUTINE_REASONS = (SUITS, USUAL, _RELEASED_CACHE_REASON)
# The adaptive policy's reasons for a brief departure from its model's choice.
TRIAL_REASONS = (
    "uncertain, and may be the best",
    "due for a retrial",
    "the Yielory is not yet empty",
)
# With these the adaptive policy follows its model, and is not making a trial.
MODEL_REASONS = frozenset(
    (
        "lowest expected cost",
        "the model's choice for such instances",
        "best chance per second",
        _RELEASED_CACHE_REASON,
    )
)

_WINDOW = 256
_WINDOW_BYTES_PER_TASK = 4 << 20
_MAX_COLUMNS = 128
_FIRST_FIT, _RAREST_FIT = 16, 8192  # choices between fits, which doubles
# A CUSUM of the choices that the rules miss, beyond twice the usual share and this margin.
_MISS_MARGIN, _MISS_ALARM = 0.05, 12.0
_WINDOW_AFTER_CHANGE = 48
_SIGNIFICANCE = 3.0  # standard deviations, in a sign test
_MAX_ANNOUNCED = 16
_QUOTED_FEATURES = 3
# A task's islands share ten fits a second, after a first allowance.
_FIT_SECONDS, _ALLOWANCE_SECONDS = 0.1, 30.0


class ChangeOfMind(NamedTuple):
    rule: ChoiceRule
    previous: str  # what was chosen for those instances before, if anything


class FitBudget(msgspec.Struct):
    """It goes by the requests' times, so that a replay fits when the CIA did."""

    free_at: float = 0.0

    def take(self, now: float) -> bool:
        if self.free_at > now + _ALLOWANCE_SECONDS:
            return False
        self.free_at = max(self.free_at, now) + _FIT_SECONDS
        return True


class Window(msgspec.Struct, frozen=True):
    """Some of the model's choices and their instances, the oldest first, as they are stored."""

    feature_names: tuple[str, ...] = ()
    packed_features: bytes = b""
    algorithms: tuple[str, ...] = ()

    def choices(self) -> Choices:
        features = np.frombuffer(self.packed_features, FEATURE).astype(np.float64)
        shape = (len(self.algorithms), len(self.feature_names))
        algorithms = np.array(self.algorithms, object)
        return Choices(self.feature_names, features.reshape(shape), algorithms)

    def last(self, size: int) -> "Window":
        length = size * FEATURE.itemsize * len(self.feature_names)
        return Window(self.feature_names, self.packed_features[-length:], self.algorithms[-size:])

    def extended(self, new: Choices) -> "Window":
        """It takes the columns of `new`."""
        names, packed = tuple(new.feature_names), self.packed_features
        if names != self.feature_names:
            columns = dict(zip(self.feature_names, self.choices().features.T, strict=True))
            missing = np.full(len(self.algorithms), np.nan)
            table = np.column_stack([columns.get(name, missing) for name in names])
            packed = table.astype(FEATURE).tobytes()
        packed += new.features.astype(FEATURE).tobytes()
        return Window(names, packed, (*self.algorithms, *new.algorithms))


class Preferences(msgspec.Struct):
    recent: Window = Window()
    earlier: Window = Window()  # `recent`, as it was at the last fit
    latest: str = ""
    rules: list[ChoiceRule] = []  # none while the instances are all alike
    announced: list[ChoiceRule] = []  # the newest first
    usual_misses: float = 1.0
    excess_misses: float = 0.0
    in_excess_for: int = 0
    interval: int = _FIRST_FIT
    until_fit: int = _FIRST_FIT

    def learn(self, runs: Runs, rows: Indices, islands: int) -> None:
        """`rows` are the model's first choices. The task has `islands` islands."""
        self.latest = runs.algorithms[runs.rows["algorithm"][rows[-1]]]
        names = runs.feature_names[:_MAX_COLUMNS]
        row_bytes = FEATURE.itemsize * len(names)
        size = min(_WINDOW, _WINDOW_BYTES_PER_TASK // (islands * row_bytes)) if names else 0
        if size < _FIRST_FIT:
            self.recent, self.earlier, self.rules = Window(), Window(), []
            return
        # Once the window is full, a large batch renews only a part of it, which is quicker.
        new = _choices(runs, rows[-max(size // 4, size - len(self.recent.algorithms)) :])
        misses = np.count_nonzero(predict(self.rules, new) != new.algorithms)
        excess = misses - (2 * self.usual_misses + _MISS_MARGIN) * len(new.algorithms)
        self.excess_misses = max(0.0, self.excess_misses + float(excess))
        self.in_excess_for = self.in_excess_for + len(new.algorithms) if self.excess_misses else 0
        self.until_fit -= len(rows)
        self.recent, self.earlier = self.recent.extended(new).last(size), self.earlier.last(size)

    def review(self, budget: FitBudget, now: float) -> list[ChangeOfMind]:
        """Fit the rules again, if that is due."""
        has_changed = self.excess_misses >= _MISS_ALARM
        is_due = self.recent.algorithms and (has_changed or self.until_fit <= 0)
        if not (is_due and budget.take(now)):
            return []
        if has_changed:
            self.recent = self.recent.last(max(self.in_excess_for, _WINDOW_AFTER_CHANGE))
        self.interval = _WINDOW_AFTER_CHANGE if has_changed else min(2 * self.interval, _RAREST_FIT)
        self.until_fit, self.excess_misses, self.in_excess_for = self.interval, 0.0, 0
        window, earlier = self.recent.choices(), self.earlier.choices()
        self.earlier = self.recent
        if len(np.unique(np.nan_to_num(window.features), axis=0)) == 1:
            self.rules, self.usual_misses = [], 1.0
            return []
        # On a tie the old rules stay, so that a threshold does not wander.
        misses, self.rules = min(
            (
                (float(np.mean(predict(rules, window) != window.algorithms)), rules)
                for rules in (self.rules, fit_rules(window))
            ),
            key=lambda candidate: candidate[0],
        )
        self.usual_misses = misses
        known = predict(self.announced, window)
        changes = list(filter(None, (_change(rule, window, known, earlier) for rule in self.rules)))
        self.announced = [*(change.rule for change in changes), *self.announced][:_MAX_ANNOUNCED]
        return changes

    def routine_reason(self, runs: Runs, row: int) -> str:
        """Why the model chose as it did in this row."""
        choice = _choices(runs, np.array([row]))
        rule = next((rule for rule in self.rules if rule.covers(choice)[0]), None)
        if not self.rules or (rule and rule.algorithm == choice.algorithms[0]):
            return clip(f"{SUITS}: {rule}") if rule and rule.when else USUAL
        # An exception to the rules, so it gets its own values of the features that they test.
        tested = [condition.feature for known in self.rules for condition in known.when]
        values = dict(zip(choice.feature_names, choice.features[0].tolist(), strict=True))
        quoted = list(dict.fromkeys(tested))[:_QUOTED_FEATURES]
        parts = (value_text(name, values.get(name, math.nan)) for name in quoted)
        return clip(f"{SUITS}: {', '.join(parts)}".removesuffix(": "))


def _choices(runs: Runs, rows: Indices) -> Choices:
    return Choices(
        runs.feature_names[:_MAX_COLUMNS],
        runs.features[rows, :_MAX_COLUMNS].astype(np.float64),
        np.array(runs.algorithms, object)[runs.rows["algorithm"][rows]],
    )


def _change(
    rule: ChoiceRule, window: Choices, announced: NDArray[np.object_], earlier: Choices
) -> ChangeOfMind | None:
    """A rule is news if, where it differs from those announced, it is clearly the better."""
    differs = rule.covers(window) & (announced != rule.algorithm)
    won = differs & (window.algorithms == rule.algorithm)
    wins, losses = np.count_nonzero(won), np.count_nonzero(differs & ~won)
    if not wins or wins - losses < _SIGNIFICANCE * math.sqrt(wins + losses):
        return None
    [(previous, _)] = Counter(announced[won].tolist()).most_common(1)
    # An old rule may cover these instances only because it was fitted before any had come.
    was_chosen = np.count_nonzero(earlier.algorithms[rule.covers(earlier)] == previous)
    return ChangeOfMind(rule, previous if was_chosen >= _SIGNIFICANCE else "")
