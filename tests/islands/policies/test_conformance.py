import math
import random
from functools import partial

import numpy as np
import pytest

from yielory.islands.policies import POLICY_NAMES, Policy, make_policy
from yielory.islands.policies.conformance import RULES, ConformanceError, check_policy
from yielory.protocol.errors import InputError
from yielory.protocol.runs import OK


@pytest.mark.parametrize("name", POLICY_NAMES)
def test_every_built_in_policy_conforms(name):
    check_policy(partial(make_policy, name))


class Sound(Policy):
    """Mostly the algorithm whose last run was cheapest."""

    def __init__(self):
        self.latest = {}

    def choose(self, features):
        if self.setting.rng.random() < 0.3:
            return self.held[self.setting.rng.integers(len(self.held))], None, "exploring"
        return min(self.held, key=lambda name: self.latest.get(name, -math.inf)), None, "cheapest"

    def observe(self, features, attempts, credit):
        for run in attempts:
            self.latest[run.algorithm] = run.cost if run.outcome == OK else math.inf

    def save(self):
        return self.latest

    def restore(self, state):
        self.latest = dict(state)


def test_a_sound_policy_of_ones_own_conforms():
    check_policy(Sound)


def broken(**methods):
    return type("Broken", (Sound,), methods)


def deciding(change):
    return broken(
        choose=lambda self, features: change(self, features, Sound.choose(self, features))
    )


def observing(also):
    def observe(self, features, attempts, credit):
        also(self, attempts[0])
        Sound.observe(self, features, attempts, credit)

    return broken(observe=observe)


class OneAtATime(Sound):
    def choose(self, features):
        self.open = [super().choose(features)]
        return self.open[0]

    def observe(self, features, attempts, credit):
        self.open.pop()


class Copycat(Sound):
    best = None

    def share(self, view, experience):
        self.best = view.leader and view.leader.algorithm

    def choose(self, features):
        return (self.best, None, "the best") if self.best else super().choose(features)


class FixedBonus(Sound):
    def observe(self, features, attempts, credit):
        name = attempts[0].algorithm
        self.latest[name] = self.latest.get(name, 0) + attempts[0].cost + 1


unseeded = random.Random(0)
FAULTS = [
    ("decisions", "must return", deciding(lambda self, _, made: made[0])),
    ("decisions", "neither held", deciding(lambda self, _, made: ("z", *made[1:]))),
    ("decisions", "positive", deciding(lambda self, _, made: (made[0], 0, made[2]))),
    ("decisions", "without giving a reason", deciding(lambda self, _, made: (*made[:2], ""))),
    ("decisions", "yielons", broken(yielons=None)),
    ("decisions", "notice", observing(lambda self, _: self.setting.notify("gossip", "a", ""))),
    ("repeatable", "seed", deciding(lambda self, *_: (unseeded.choice(self.held), None, "luck"))),
    ("features", "IndexError", deciding(lambda self, features, made: (features[0], made)[1])),
    ("units", "unit", FixedBonus),
    ("odd costs", "ZeroDivisionError", observing(lambda self, run: 1 / run.cost)),
    ("failures", "NaN", observing(lambda self, run: int(run.cost))),
    ("failures", "never gives up", broken(hand_over=lambda *_: ("a", None, "again"))),
    ("overlap", "IndexError", OneAtATime),
    ("repertoire", "ValueError", observing(lambda self, run: self.held.index(run.algorithm))),
    ("sharing", "'elsewhere'", Copycat),
    ("explain", "changed", broken(explain=lambda self, features: {"next": self.choose(features)})),
    ("state", "plain values", broken(save=lambda self: {"costs": np.zeros(3)})),
    ("state", "kept nothing", broken(restore=lambda self, state: None)),
]


@pytest.mark.parametrize(("rule", "words", "factory"), FAULTS)
def test_a_fault_is_caught_by_its_rule(rule, words, factory):
    with pytest.raises(ConformanceError, match=f"\n  {rule}: .*{words}"):
        check_policy(factory)


def test_every_rule_has_been_seen_to_fail():
    assert {rule for rule, _, _ in FAULTS} == set(RULES)


def test_a_rule_can_be_waived():
    check_policy(FixedBonus, skip=["units"])
    with pytest.raises(InputError, match="no rule 'unit'"):
        check_policy(FixedBonus, skip=["unit"])


@pytest.mark.parametrize("factory", [Sound(), dict, partial(lambda policy: policy, Sound())])
def test_it_needs_new_policies(factory):
    with pytest.raises(InputError, match="new policy each time"):
        check_policy(factory)
