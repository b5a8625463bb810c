"""Attempts are learned and reported whether or not their follow-up is ever told."""

import pytest

from yielory import LocalCIA, Policy, Selector


class Listening(Policy):
    def __init__(self):
        self.seen = []

    def choose(self, features):
        return self.held[0], None, "first"

    def observe(self, features, attempts, credit):
        self.seen.append([attempt.algorithm for attempt in attempts])


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("keywords", [{}, {"timeout": 1}, {"policy": "paper"}])
def test_a_dropped_follow_up_does_not_hide_the_timeout(keep, keywords):
    cia, kept, hangs = LocalCIA(), [], 0
    with Selector(["hang", "ok"], cia=cia, seed=1, **keywords) as selector:
        for _ in range(1500):
            choice = selector.ask()
            if hung := choice.algorithm == "hang":
                kept.append(selector.tell(choice, 0.2, timed_out=True))
            else:
                selector.tell(choice, 0.01)
            hangs += hung
            if not keep:
                kept.clear()
        selector.sync()
        assert cia.status().episodes == 1500 - len(kept)
    status = cia.status()
    assert 0 < hangs < 50
    assert (status.episodes, status.unsolved) == (1500, hangs)


def test_a_follow_up_that_is_told_late_is_learned_and_counted_once():
    cia, policy = LocalCIA(), Listening()
    with Selector(["a", "b"], policy=policy, cia=cia) as selector:
        late = selector.tell(selector.ask(), failed=True)
        prompt = selector.tell(selector.ask(), failed=True)
        assert policy.seen == [["a"]]
        selector.tell(prompt, 1)
        selector.tell(late, 1)
    assert policy.seen == [["a"], ["a", "b"], ["b"]]
    status = cia.status()
    assert (status.episodes, status.unsolved, status.algorithms["a"].failures) == (2, 0, 2)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_call_that_is_cut_short_keeps_its_failures_and_solve_discards_them(error):
    def cost(run):
        raise error

    cia, policy = LocalCIA(), Listening()
    algorithms = {"a": lambda: 1 / 0, "b": int}
    with Selector(algorithms, cost=cost, handover=True, policy=policy, cia=cia) as selector:
        for step in (selector, lambda: selector.solve(())):
            with pytest.raises(error):
                step()
    assert policy.seen == [["a"]]
    assert (cia.status().episodes, cia.status().unsolved) == (1, 1)
