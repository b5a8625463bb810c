"""Tabular reinforcement learners: the robot's repertoire."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Sequence
from random import Random
from typing import NamedTuple

DISCOUNT = 0.8
# The share of random actions halves with every 200 that a learner takes, down to 2%.
EPSILON_HALF_LIFE = 200
MIN_EPSILON = 0.02

State = Hashable
QTable = dict[State, list[float]]


class Transition(NamedTuple):
    state: State
    action: int
    reward: float
    next_state: State
    next_action: int


class TabularLearner(ABC):
    def __init__(self, actions: int, rate: float, random: Random) -> None:
        self.actions, self.rate, self.random = actions, rate, random
        self.table = self._new_table()
        self.steps = 0

    def act(self, state: State) -> int:
        epsilon = max(MIN_EPSILON, 0.5 ** (self.steps / EPSILON_HALF_LIFE))
        self.steps += 1
        if self.random.random() < epsilon:
            return self.random.randrange(self.actions)
        return self._best(self.values(state))

    def values(self, state: State) -> Sequence[float]:
        return self.table[state]

    @abstractmethod
    def learn(self, step: Transition) -> None:
        """Update the value of the action that was taken."""

    def _new_table(self) -> QTable:
        return defaultdict(lambda: [0.0] * self.actions)

    def _best(self, values: Sequence[float]) -> int:
        top = max(values)
        return self.random.choice([action for action, value in enumerate(values) if value == top])

    def _update(self, table: QTable, step: Transition, future: float) -> None:
        row = table[step.state]
        row[step.action] += self.rate * (step.reward + DISCOUNT * future - row[step.action])


class QLearning(TabularLearner):
    """Watkins and Dayan: bootstrap from the best action's value."""

    def learn(self, step: Transition) -> None:
        self._update(self.table, step, max(self.table[step.next_state]))


class Sarsa(TabularLearner):
    """Rummery and Niranjan: bootstrap from the action actually taken."""

    def learn(self, step: Transition) -> None:
        self._update(self.table, step, self.table[step.next_state][step.next_action])


class DoubleQLearning(TabularLearner):
    """Van Hasselt: one table picks the best action, and the other values it."""

    def __init__(self, actions: int, rate: float, random: Random) -> None:
        super().__init__(actions, rate, random)
        self.second_table = self._new_table()

    def values(self, state: State) -> Sequence[float]:
        return [a + b for a, b in zip(self.table[state], self.second_table[state], strict=True)]

    def learn(self, step: Transition) -> None:
        updated, other = self.table, self.second_table
        if self.random.random() < 0.5:
            updated, other = other, updated
        self._update(updated, step, other[step.next_state][self._best(updated[step.next_state])])


LEARNERS: dict[str, tuple[type[TabularLearner], float]] = {
    f"{name}-{rate}": (kind, rate)
    for rate in (0.1, 0.7)
    for name, kind in (("q", QLearning), ("sarsa", Sarsa), ("double-q", DoubleQLearning))
}
