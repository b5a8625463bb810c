"""Made-up streams of instances, played through a selector's ask and tell."""

import math
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Played:
    chosen: list[str] = field(default_factory=list)  # each episode's first choice
    spent: list[float] = field(default_factory=list)  # without the noise
    least: list[float] = field(default_factory=list)
    solved: list[bool] = field(default_factory=list)

    def share(self, name, start=0, end=None):
        part = self.chosen[start:end]
        return part.count(name) / len(part)

    def over_oracle(self, start=0):
        return sum(self.spent[start:]) / sum(self.least[start:])


def play(selector, costs, episodes, features=lambda rng: None, noise=0.05, seed=0, played=None):
    """`costs` is a mapping by name, or a function of the episode's number and the features."""
    rng, played = np.random.default_rng(seed), played or Played()
    for _ in range(episodes):
        instance = features(rng)
        true = costs(len(played.chosen), instance) if callable(costs) else costs
        choice, spent = selector.ask(instance), 0.0
        played.chosen.append(choice.algorithm)
        while choice:
            cost = true[choice.algorithm] * math.exp(noise * rng.standard_normal())
            solved = choice.limit is None or cost <= choice.limit
            spent += true[choice.algorithm] if solved else choice.limit
            choice = selector.tell(choice, cost if solved else choice.limit, timed_out=not solved)
        played.spent.append(spent)
        played.least.append(min(true.values()))
        played.solved.append(solved)
    return played


def play_together(selectors, costs, rounds, features=lambda rng: None, episodes=4):
    """Islands with a `costs` each, which sync after every few `episodes`."""
    played = [Played() for _ in selectors]
    for round_ in range(rounds):
        for place, selector in enumerate(selectors):
            play(
                selector,
                costs[place],
                episodes,
                features,
                seed=(round_, place),
                played=played[place],
            )
        for selector in selectors:
            selector.sync()
    return played


def one_feature(rng):
    return [rng.random()]


def no_features(rng):
    return None
