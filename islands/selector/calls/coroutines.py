"""The driver for coroutine functions. An attempt's time is that of its `await`."""

from collections.abc import Awaitable, Mapping
from inspect import isawaitable
from time import perf_counter
from types import CoroutineType
from typing import Any

from yielory.islands.execution.executor import failed_run
from yielory.islands.execution.run import Run
from yielory.islands.selector.calls.call import Call
from yielory.islands.selector.island import Island
from yielory.protocol.errors import InputError
from yielory.protocol.runs import TIMED_OUT


class LimitError(Exception):
    """Our own time limit has expired, as opposed to any within the algorithm."""

    def run(self, call: Call, seconds: float) -> Run:
        cause = f"cancelled after {seconds:.3g} s"
        return Run(call.episode.algorithm, call.args, None, seconds, TIMED_OUT, cause)


async def call_coroutine(island: Island, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Nothing is chosen until it is awaited."""
    return await finish(Call(island, args, kwargs), None)


async def finish(call: Call, pending: Awaitable[Any] | None) -> Any:
    """`pending` is a first attempt whose function has been called already."""
    args, started = call.args, perf_counter()
    try:
        while call.is_open:
            name, limit = call.episode.algorithm, call.episode.limit
            function: Any = call.island.executor.algorithms[name]
            started = perf_counter()
            try:
                value = pending or function(*args, **call.kwargs)
                if is_async := type(value) is CoroutineType or isawaitable(value):
                    value = await (value if limit is None else within(limit, value))
            except LimitError as error:
                run = error.run(call, perf_counter() - started)
            except Exception as error:
                run = failed_run(name, args, perf_counter() - started, error)
            else:
                run = Run(name, args, value, perf_counter() - started)
                if not is_async and value is not NotImplemented:
                    raise mix_error(name, "a plain value")
            pending = None
            call.report(run)
    except BaseException:
        call.cancel(perf_counter() - started)
        raise
    return call.value()


async def within(seconds: float, awaitable: Awaitable[Any]) -> Any:
    import asyncio  # slow to import, and other event loops work while there is no timeout

    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await awaitable
    except Exception:
        if limit.expired():
            raise LimitError from None
        raise


def mix_error(name: str, what: str) -> InputError:
    return InputError(
        f"{name!r} returned {what}, unlike the others; async and plain functions cannot be mixed"
    )
