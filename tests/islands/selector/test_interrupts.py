"""An exception from a signal handler may arrive at any point inside a selector."""

import gc
import inspect
import itertools
import random
import sys

import pytest
from deployed import stored

from yielory import LocalCIA, Selector
from yielory.protocol.messages import REQUESTS


class Interrupt(BaseException):
    pass


def interrupted(step, point):
    """Raises where the interpreter looks for signals: on entering and after leaving a call."""
    points = itertools.count()

    def profile(frame, event, _):
        finalizing = (
            frame.f_code.co_flags & inspect.CO_GENERATOR or "weakref" in frame.f_code.co_filename
        )
        if event in ("call", "c_return") and not finalizing and next(points) == point:
            raise Interrupt

    gc.disable()  # an exception in a finalizer would only be printed
    try:
        sys.setprofile(profile)
        step()
    except Interrupt as error:
        return error
    finally:
        sys.setprofile(None)
        gc.enable()


class CheckingCIA(LocalCIA):
    """Validates each message, as a server would."""

    def request(self, message):
        return super().request(REQUESTS.decode(REQUESTS.encode(message)))


def picky(n):
    return 1 / (n % 3) and n


def make(**keywords):
    return Selector(
        {"picky": picky, "slow": abs, "fast": abs},
        features=lambda n: {"n": n, f"digit {n % 2}": 1},
        cost=lambda run: (1 + run.value) * (1 if run.algorithm == "fast" else 9),
        handover=True,
        **keywords,
    )


@pytest.mark.parametrize(
    ("policy", "age"), [("adaptive", 0), ("adaptive", 400), ("paper", 0), ("greedy", 0)]
)
def test_it_goes_on_working_and_saves_a_sound_state(tmp_path, policy, age):
    rng, kept = random.Random(age), []
    for seed in range(2 if age else 12):
        cia, keywords = CheckingCIA(), {"policy": policy, "state": tmp_path / str(seed)}
        with make(cia=cia, seed=seed, **keywords) as selector:

            def amend(selector=selector):
                selector.add(name := f"extra {len(kept)}", abs)
                selector.remove(name)

            for n in range(age):
                selector(n)
            for n in range(100 if age else 20):
                step = rng.choice([lambda n=n: selector(n)] * 8 + [selector.sync, amend])
                kept.append(interrupted(step, int(2 ** rng.uniform(0, 11))))
                assert selector(n) == n
            selector.sync()
            before = cia.status().episodes
            assert [selector(n) for n in range(5)] == list(range(5))
        assert cia.status().episodes == before + 5
        with make(**keywords) as reopened:
            assert reopened(4) == 4
    assert sum(error is not None for error in kept) > 40


def test_every_point_of_recording_leaves_a_valid_batch():
    for point in itertools.count():
        cia = CheckingCIA()
        with make(cia=cia, policy="greedy", seed=1) as selector:
            error = interrupted(lambda: (selector(3), selector(4), selector.sync()), point)
            selector(5)
        assert 1 <= cia.status().episodes <= 3
        if error is None:
            break


def test_an_interrupted_sync_or_close_loses_nothing(commands, tmp_path):
    cia = commands.start("cia", "--bind=127.0.0.1:0", "--out=cia", "--no-dashboard")
    address = cia.expect(r"listening on (\S+)\n")[1]
    keywords = {"cia": address, "task": "t", "policy": "greedy"}
    for point in range(0, 40, 4):
        selector = make(**keywords)
        for later in range(4):
            selector(1)
            interrupted(selector.sync, point + later)
        interrupted(selector.close, point)
        selector.close()
    assert list(stored(tmp_path / "cia").values()) == [4] * 10


def test_an_isolated_call_can_be_interrupted_anywhere():
    seen = []
    with Selector({"a": lambda xs: xs.append(len(seen))}, timeout=60, policy="greedy") as selector:
        for point in range(0, 300, 23):
            seen.append(point)
            interrupted(lambda: selector([]), point)
            selector(out := [])
            assert out == [len(seen)]
