"""Coroutine functions, generators and async generators."""

import asyncio
import gc
import inspect
import time
from collections import Counter

import pytest

import yielory
from yielory import LocalCIA, Selector, UnsolvedError
from yielory.protocol.errors import InputError


async def quick(x=0):
    await asyncio.sleep(0)
    return "quick"


async def slow(x=0):
    await asyncio.sleep(0.005)
    return "slow"


async def broken(x=0):
    await asyncio.sleep(0)
    raise ConnectionError("down")


async def hangs(x=0):
    await asyncio.Event().wait()


def outcomes(selector, calls, concurrency=1, patience=None):
    async def one():
        try:
            return await asyncio.wait_for(selector(), patience)
        except Exception as error:
            return type(error).__name__

    async def main():
        batches = range(calls // concurrency)
        return [
            x for _ in batches for x in await asyncio.gather(*(one() for _ in range(concurrency)))
        ]

    return Counter(asyncio.run(main()))


@pytest.mark.parametrize("concurrency", [1, 10])
@pytest.mark.parametrize("rival", [slow, broken])
def test_the_await_is_what_is_timed(rival, concurrency):
    selector = Selector([rival, quick])
    assert inspect.iscoroutinefunction(selector)
    assert outcomes(selector, 200, concurrency)["quick"] >= 170


def test_plain_functions_that_return_coroutines_are_awaited_too():
    selector = Selector({"broken": lambda: broken(), "quick": lambda: quick()})
    assert outcomes(selector, 200)["quick"] >= 170


def test_a_timeout_cancels_and_hands_over_in_this_process():
    cancelled = []

    async def stuck():
        try:
            await hangs()
        finally:
            cancelled.append(True)

    selector = Selector([stuck, broken, quick], timeout=0.4)
    assert outcomes(selector, 60) == {"quick": 60}
    assert selector.runs_in_process and 0 < len(cancelled) < 10
    with pytest.raises(UnsolvedError, match="cancelled after") as caught:
        asyncio.run(Selector([hangs], timeout=0.01)())
    assert isinstance(caught.value, TimeoutError)


def test_an_algorithms_own_timeout_error_is_its_failure():
    async def impatient():
        await asyncio.wait_for(hangs(), 0.001)

    with pytest.raises(UnsolvedError, match="impatient: TimeoutError"):
        asyncio.run(Selector([impatient], timeout=30)())


def test_the_callers_cancellation_is_no_failure_but_a_hang_is_still_left():
    selector = Selector([hangs, quick], cia=(cia := LocalCIA()))
    counts = outcomes(selector, 100, patience=0.03)
    assert counts["quick"] >= 90 and counts.keys() == {"quick", "TimeoutError"}
    assert selector.explain()["algorithms"]["hangs"]["failure"] == 0
    selector.close()
    assert (cia.status().episodes, cia.status().unsolved) == (counts["quick"], 0)


def test_mistakes_with_async_functions_are_refused():
    async def items():
        yield 1

    for functions in ([quick, len], [len, quick], [quick, items]):
        with pytest.raises(InputError, match="cannot be mixed"):
            Selector(functions)
    with pytest.raises(InputError, match="cannot be mixed"):
        yielory.choose(quick).register(len)
    with pytest.raises(InputError, match="verify must be a plain function"):
        Selector([quick], verify=quick)
    with pytest.raises(InputError, match="not isolated"):
        Selector([quick], isolate=True)
    hidden = Selector({"async": lambda: quick(), "plain": lambda: 1})
    assert outcomes(hidden, 20)["InputError"]


def test_only_the_time_inside_a_generator_counts():
    seconds = []

    def numbers():
        time.sleep(0.02)
        yield 1
        yield 2

    selector = Selector([numbers], cost=lambda run: seconds.append(run.seconds) or 1)
    started, outside = time.perf_counter(), 0.0
    for _ in selector():
        time.sleep(0.02)
        outside += 0.02
    assert 0.02 <= seconds[0] <= time.perf_counter() - started - outside


def test_a_generator_keeps_its_whole_protocol():
    log = []

    def echo():
        try:
            got = yield "ready"
            try:
                yield got
            except KeyError:
                yield "caught"
            return "done"
        finally:
            log.append("closed")

    selector = Selector([echo], cia=(cia := LocalCIA()))
    generator = selector()
    assert [next(generator), generator.send(5), generator.throw(KeyError())] == [
        "ready",
        5,
        "caught",
    ]
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    next(generator := selector())
    with pytest.raises(ZeroDivisionError):
        generator.throw(ZeroDivisionError())
    next(selector())
    gc.collect()
    selector.close()
    assert log == ["closed"] * 3
    assert (cia.status().episodes, cia.status().unsolved) == (3, 0)


def test_what_a_generator_raises_is_learned_and_no_item_comes_twice():
    def late():
        yield 1
        raise ValueError("late")

    def early():
        raise ValueError("early")
        yield

    def declines():
        return NotImplemented
        yield

    def listed():
        return [1, 2]

    selector, results = Selector([early, declines, late, listed], handover=True), Counter()
    for _ in range(200):
        items = []
        try:
            items.extend(selector())
        except UnsolvedError:
            items.append("failed")
        results[tuple(items)] += 1
    assert results.keys() == {(1, 2), (1, "failed")} and results[1, 2] > 170


def test_async_generators_are_timed_limited_and_closed():
    closed = []

    async def stalls():
        await hangs()
        yield

    async def fails():
        yield 1
        raise ValueError("late")

    async def streams():
        try:
            for item in (1, 2):
                yield item
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    selector = Selector([stalls, fails, streams], timeout=0.4)

    async def main():
        results, errors = Counter(), []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
        for _ in range(60):
            try:
                results[tuple([item async for item in selector()])] += 1
            except UnsolvedError:
                results["failed"] += 1
        unfinished = Selector([streams])()
        closed.clear()
        await anext(unfinished)
        return results, errors, unfinished

    results, errors, _ = asyncio.run(main())
    assert results.keys() == {(1, 2), "failed"} and results[1, 2] > 45
    assert (errors, closed) == ([], [True])
