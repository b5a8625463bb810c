"""Tabular reinforcement learners: the robot's repertoire."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Sequence
from random import Random

DISCOUNT = 0.8
# The share of random actions halves with every 200 that a learner takes, down to 2%.
CURIOSITY_SPAN = 200
LEAST_CURIOSITY = 0.02

State = Hashable


class Learner(ABC):
    def __init__(self, actions: int, rate: float, random: Random) -> None:
        self.actions, self.rate, self.random = actions, rate, random
        self.table = self._new_table()
        self.steps = 0

    def act(self, state: State) -> int:
        curiosity = max(LEAST_CURIOSITY, 0.5 ** (self.steps / CURIOSITY_SPAN))
        self.steps += 1
        if self.random.random() < curiosity:
            return self.random.randrange(self.actions)
        return self._best(self.values(state))

    def values(self, state: State) -> Sequence[float]:
        return self.table[state]

    @abstractmethod
    def learn(self, state: State, action: int, reward: float, after: State, then: int) -> None:
        """`action` led from `state` to `after`, where the robot is about to take `then`."""

    def _new_table(self) -> dict[State, list[float]]:
        return defaultdict(lambda: [0.0] * self.actions)

    def _best(self, values: Sequence[float]) -> int:
        top = max(values)
        return self.random.choice([action for action, value in enumerate(values) if value == top])

    def _update(self, row: list[float], action: int, reward: float, future: float) -> None:
        row[action] += self.rate * (reward + DISCOUNT * future - row[action])


class QLearning(Learner):
    """Watkins and Dayan: the future is the best action's value."""

    def learn(self, state: State, action: int, reward: float, after: State, then: int) -> None:
        self._update(self.table[state], action, reward, max(self.table[after]))


class Sarsa(Learner):
    """Rummery and Niranjan: the future is the value of the action really taken."""

    def learn(self, state: State, action: int, reward: float, after: State, then: int) -> None:
        self._update(self.table[state], action, reward, self.table[after][then])


class DoubleQLearning(Learner):
    """Van Hasselt: one table picks the best action, and the other values it."""

    def __init__(self, actions: int, rate: float, random: Random) -> None:
        super().__init__(actions, rate, random)
        self.twin = self._new_table()

    def values(self, state: State) -> Sequence[float]:
        return [one + other for one, other in zip(self.table[state], self.twin[state], strict=True)]

    def learn(self, state: State, action: int, reward: float, after: State, then: int) -> None:
        picker, judge = self.table, self.twin
        if self.random.random() < 0.5:
            picker, judge = judge, picker
        self._update(picker[state], action, reward, judge[after][self._best(picker[after])])


class RandomDriver(Learner):
    """Learns nothing, so every action stays as good as any other."""

    def learn(self, state: State, action: int, reward: float, after: State, then: int) -> None:
        pass


LEARNERS: dict[str, tuple[type[Learner], float]] = {
    f"{name}-{rate}": (kind, rate)
    for rate in (0.1, 0.7)
    for name, kind in (("q", QLearning), ("sarsa", Sarsa), ("double-q", DoubleQLearning))
}
