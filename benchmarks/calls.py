"""What a selector adds to each kind of call once it has learned, and how long `explain` takes.

python benchmarks/calls.py
"""

import asyncio
import statistics
import tempfile
from collections.abc import Callable
from time import perf_counter

import numpy as np

from yielory import Selector

A = np.ones(100)
CALLS, ROUNDS = 5000, 9


def quick(a, b):
    return a.dot(b)


def slow(a, b):
    return (a * b).cumsum()[-1]


def coroutine(function):
    async def wrapper(a, b):
        return function(a, b)

    return wrapper


def generator(function):
    def wrapper(a, b):
        yield function(a, b)

    return wrapper


def calling(function) -> None:
    for _ in range(CALLS):
        function(A, A)


def iterating(function) -> None:
    for _ in range(CALLS):
        list(function(A, A))


def awaiting(function) -> None:
    async def loop():
        for _ in range(CALLS):
            await function(A, A)
            await asyncio.sleep(0)  # a real call returns to the event loop

    asyncio.run(loop())


def seconds(action: Callable, *args) -> float:
    started = perf_counter()
    action(*args)
    return perf_counter() - started


def added(loop: Callable, wrap: Callable = lambda function: function, **keywords) -> float:
    """Microseconds for each call, beside calling the quick function itself."""
    direct = wrap(quick)
    with Selector({"quick": direct, "slow": wrap(slow)}, **keywords) as selector:
        for _ in range(4):
            loop(selector)
        gaps = [seconds(loop, selector) - seconds(loop, direct) for _ in range(ROUNDS)]
    return 1e6 * statistics.median(gaps) / CALLS


def explaining(algorithms: int, features: int, timeout: float | None) -> list[float]:
    """Milliseconds for `explain`, after each of 1,500 episodes."""
    rng, names = np.random.default_rng(0), [f"a{number}" for number in range(algorithms)]
    weights = rng.standard_normal((algorithms, features)) / features**0.5
    selector, times = Selector(names, timeout=timeout), []
    for instance in rng.standard_normal((1500, features)):
        choice = selector.ask(instance)
        while choice:
            cost = np.exp(2 * weights[names.index(choice.algorithm)] @ instance + rng.normal())
            limit = choice.limit or np.inf
            choice = selector.tell(choice, min(cost, limit), timed_out=cost > limit)
        times.append(1e3 * seconds(selector.explain, instance))
    return times


def main() -> None:
    print("| A settled call on two arrays | Added, µs |\n|---|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for title, arguments, keywords in (
            ("Plain", (calling,), {"state": folder}),
            ("Plain, `learn=False`", (calling,), {"state": folder, "learn": False}),
            ("Plain, with a `when`", (calling,), {"when": {"slow": lambda a, b: True}}),
            ("Generator of one item", (iterating, generator), {}),
            ("Coroutine", (awaiting, coroutine), {}),
            ("Coroutine, with a `timeout`", (awaiting, coroutine), {"timeout": 5}),
        ):
            print(f"| {title} | {added(*arguments, **keywords):.1f} |", flush=True)
    print("\n| `explain` after each episode | Median, ms | 99th percentile | Longest |")
    print("|---|---:|---:|---:|")
    for title, setting in (
        ("4 algorithms, 8 features", (4, 8, None)),
        ("20 algorithms, 50 features, frequent timeouts", (20, 50, 1.0)),
    ):
        figures = np.percentile(explaining(*setting), [50, 99, 100])
        print(f"| {title} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
