"""river, MABWiser and Vowpal Wabbit, tuned for the regret benchmark and behind one interface."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Peer(Protocol):
    def rank(self, context: Floats, places: int) -> list[int]:
        """So many algorithms, in the order in which to run them."""

    def learn(self, context: Floats, algorithm: int, cost: float) -> None:
        """`cost` is in cutoffs: 10 for a run that did not finish."""


def scaled(features: Floats) -> Floats:
    """Scaled over the whole scenario in advance, which is a help that Yielory does not get."""
    values = np.ma.masked_invalid(np.sign(features) * np.log1p(np.abs(features)))
    scores = ((values - values.mean(axis=0)) / values.std(axis=0)).filled(0.0).clip(-3, 3)
    return np.column_stack([scores / math.sqrt(scores.shape[1]), np.ones(len(scores))])


def _log_reward(cost: float) -> float:
    return 1 - math.log1p(100 * cost) / math.log1p(1000)


class MabWiser:
    def __init__(self, algorithms: int, width: int, seed: int) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        policy = LearningPolicy.LinTS(alpha=0.03, l2_lambda=0.5)
        self._arms = list(range(algorithms))
        self._bandit = MAB(self._arms, policy, seed=seed)
        # It cannot predict before a fit. An all-zero context teaches it nothing.
        self._bandit.fit(self._arms, [0.0] * algorithms, np.zeros((algorithms, width)))

    def rank(self, context: Floats, places: int) -> list[int]:
        scores = self._bandit.predict_expectations(context[None])
        return sorted(self._arms, key=lambda arm: -scores[arm])[:places]

    def learn(self, context: Floats, algorithm: int, cost: float) -> None:
        self._bandit.partial_fit([algorithm], [_log_reward(cost) - 1], context[None])


class River:
    def __init__(self, algorithms: int, width: int, seed: int) -> None:
        from river.bandit import LinUCBDisjoint

        self._arms = np.random.default_rng(seed).permutation(algorithms).tolist()
        self._bandit = LinUCBDisjoint(alpha=3, beta=10, seed=seed)

    def rank(self, context: Floats, places: int) -> list[int]:
        given, left, ranked = dict(enumerate(context.tolist())), list(self._arms), []
        while left and len(ranked) < places:
            ranked.append(self._bandit.pull(left, context=given))
            left.remove(ranked[-1])
        return ranked

    def learn(self, context: Floats, algorithm: int, cost: float) -> None:
        self._bandit.update(algorithm, dict(enumerate(context.tolist())), 0.2 - cost / 10)


class VowpalWabbit:
    def __init__(self, algorithms: int, width: int, seed: int) -> None:
        from vowpalwabbit import Workspace

        self._workspace = Workspace("--cb_explore_adf --squarecb --gamma_scale 5000 -q sa --quiet")
        self._algorithms, self._rng = algorithms, np.random.default_rng(seed)
        self._chances = np.ones(algorithms)

    def rank(self, context: Floats, places: int) -> list[int]:
        self._chances = np.maximum(self._workspace.predict(self._example(context)), 1e-9)
        draws = np.log(self._chances) + self._rng.gumbel(size=self._algorithms)
        return [int(algorithm) for algorithm in np.argsort(-draws)[:places]]

    def learn(self, context: Floats, algorithm: int, cost: float) -> None:
        lines = self._example(context)
        label = f"0:{0.6 - _log_reward(cost)}:{min(self._chances[algorithm], 1.0)} "
        lines[1 + algorithm] = label + lines[1 + algorithm]
        self._workspace.learn(lines)

    def _example(self, context: Floats) -> list[str]:
        shared = " ".join(f"f{index}:{value:.5f}" for index, value in enumerate(context))
        return [f"shared |s {shared}", *(f"|a a{number}" for number in range(self._algorithms))]


# By distribution name.
PEERS: dict[str, Callable[[int, int, int], Peer]] = {
    "mabwiser": MabWiser,
    "river": River,
    "vowpalwabbit": VowpalWabbit,
}
