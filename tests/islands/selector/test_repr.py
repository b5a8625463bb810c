"""What a selector says of itself."""

import re
import threading

import numpy as np
import pytest
from stores import teach

from yielory import Selector
from yielory.islands.policies import Policy


def draw(rng):
    return {"size": round(10 ** rng.uniform(0, 5))}


def costs(features):
    return {"direct": features["size"], "fft": 300}


def test_it_says_what_is_used_when_once_it_can_tell():
    selector = Selector(["direct", "fft"], seed=0)
    assert repr(selector) == "<Selector: too soon to tell when to use direct or fft>"
    teach(selector, draw, costs, 3)
    assert "too soon" in repr(selector)
    teach(selector, draw, costs, 500)
    found = re.fullmatch(r"<Selector: direct if size < (\d+), else fft>", repr(selector))
    assert 200 <= int(found[1]) <= 400
    selector.add("new")
    assert repr(selector).endswith("else fft, with no run yet of new>")


def test_it_changes_no_later_choice():
    def choices(look):
        selector, rng, made = Selector(["direct", "fft"], seed=0), np.random.default_rng(0), []
        for episode in range(300):
            choice = selector.ask(features := draw(rng))
            if look and episode % 7 == 0:
                assert repr(selector) != "<Selector>"
            selector.tell(choice, costs(features)[choice.algorithm] * rng.lognormal(0, 0.3))
            made.append((choice.algorithm, choice.reason))
        return made, selector.policy.save()

    assert choices(look=True) == choices(look=False)


@pytest.mark.parametrize(
    ("policy", "text"), [("adaptive", "always (b)"), ("paper", "(.) for now, by the paper policy")]
)
def test_without_features(policy, text):
    selector = Selector(["a", "b"], policy=policy, seed=0)
    teach(selector, lambda _: None, lambda _: {"a": 9, "b": 1}, 100)
    named = re.fullmatch(f"<Selector: {text}>", repr(selector))[1]
    assert named in map(selector.explain().get, ("best", "algorithm"))


class Broken(Policy):
    def choose(self, features): ...
    def observe(self, features, attempts, credit): ...
    def explain(self, features):
        raise RuntimeError


def test_it_neither_raises_nor_hangs():
    assert repr(Selector.__new__(Selector)) == "<Selector>"
    assert repr(Selector(["a", "b"], policy=Broken())) == "<Selector>"
    selector, seen = Selector(["a", "b"]), []
    with selector._island.lock:
        (thread := threading.Thread(target=lambda: seen.append(repr(selector)))).start()
        thread.join()
    assert seen == ["<Selector: busy in another thread>"]
