"""Algorithms that apply only to some instances, and choices that are given up."""

import random

import pytest

from yielory import LocalCIA, Run, Selector, UnsolvedError
from yielory.islands.execution.run import Runner
from yielory.protocol.errors import InputError


def priced(name, n):
    """The specialist is best wherever it applies. Elsewhere, size decides."""
    return {"specialist": n / 10, "small": n * n / 100, "large": 50 + n / 2}[name]


def least(n, special):
    return min(priced(name, n) for name in ["small", "large", "specialist"][: 2 + special])


@pytest.mark.parametrize("share", [0.05, 0.5])
@pytest.mark.parametrize("how", ["when", "declining"])
@pytest.mark.parametrize("seed", range(3))
def test_a_specialist_gets_its_instances_and_the_others_share_the_rest(how, share, seed):
    def specialist(n, special):
        assert special or how == "declining"
        return "specialist" if special else NotImplemented

    selector = Selector(
        {"specialist": specialist, "small": lambda *_: "small", "large": lambda *_: "large"},
        features=lambda n, special: {"n": n},
        cost=lambda run: priced(run.value, run.args[0]),
        when={"specialist": lambda n, special: special} if how == "when" else None,
        cia=(cia := LocalCIA()),
    )
    rng = random.Random(seed)
    calls = [(10 ** rng.uniform(1, 3), rng.random() < share) for _ in range(2000)]
    spent = [priced(selector(*call), call[0]) for call in calls]
    assert sum(spent[200:]) < 1.05 * sum(least(*call) for call in calls[200:])
    selector.close()
    status = cia.status()
    assert (status.episodes, status.unsolved) == (2000, 0)
    assert not any(algorithm.failures for algorithm in status.algorithms.values())
    assert status.switches == selector.switches
    assert selector.explain({"n": 100})["algorithms"]["specialist"]["failure"] == 0


def test_an_algorithm_that_never_applies_does_not_keep_the_model_at_work():
    selector, reasons = Selector(["never", "slow", "fast"]), []
    for _ in range(3000):
        choice = selector.ask(among=["slow", "fast"])
        reasons.append(choice.reason)
        selector.tell(choice, {"slow": 2.0, "fast": 1.0}[choice.algorithm])
    assert reasons.count("the model's choice for such instances") > 2700


def test_a_slow_decline_is_paid_for():
    calls, rng = [], random.Random(0)

    class Timed(Runner):
        def run(self, name, args, kwargs, limit):
            calls.append(name)
            if name == "steady":
                return Run(name, args, 1, 1.0)
            return Run(name, args, 1 if rng.random() < 0.2 else NotImplemented, 0.8)

    selector = Selector({"dithers": Timed(), "steady": Timed()})
    assert [selector() for _ in range(600)] == [1] * 600
    assert calls[-300:].count("dithers") < 30


@pytest.mark.parametrize("policy", ["adaptive", "paper", "greedy"])
def test_every_policy_keeps_to_the_candidates(policy):
    names, rng = list("abcde"), random.Random(1)
    selector = Selector(names, policy=policy, timeout=10, seed=1)
    for _ in range(300):
        among = rng.sample(names, rng.randint(1, 5))
        choice = selector.ask([rng.random()], among=among)
        while choice:
            assert choice.algorithm in among
            cost, failed = 1 + names.index(choice.algorithm) / 5, rng.random() < 0.2
            choice = selector.tell(choice, cost, failed=failed)


def test_it_says_when_none_applies():
    selector = Selector(
        {"positive": lambda x: 1, "even": lambda x: NotImplemented if x % 2 else 2},
        when={"positive": lambda x: x > 0, "even": lambda x: x < 10 and x != -7},
    )
    for number in (-7, -3, -3):
        with pytest.raises(UnsolvedError, match="no algorithm applies"):
            selector(number)
    assert (selector(11), selector(-2)) == (1, 2)
    for among, message in (([], "no algorithm applies"), (["x"], "no algorithm called 'x'")):
        with pytest.raises(InputError, match=message):
            selector.ask(among=among)


def test_a_cancelled_choice_keeps_only_what_was_told():
    selector = Selector(["a", "b"], timeout=10, cia=(cia := LocalCIA()))
    untold = selector.ask()
    assert selector.cancel(untold) and not selector.cancel(untold)
    with pytest.raises(InputError, match="cancelled"):
        selector.tell(untold, 1.0)
    first = selector.ask()
    assert selector.cancel(following := selector.tell(first, failed=True))
    beliefs = selector.explain()["algorithms"]
    assert (beliefs[first.algorithm]["runs"], beliefs[following.algorithm]["runs"]) == (1, 0)
    selector.close()
    assert (cia.status().episodes, cia.status().unsolved) == (1, 1)
