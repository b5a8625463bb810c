"""The drivers for generators and async generators. Only the time inside them counts.

A caller who stops early has had all that it wanted, so that is a success.
"""

import sys
from collections.abc import AsyncGenerator, Awaitable, Generator
from functools import partial
from time import perf_counter
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from yielory.islands.execution.executor import failed_run
from yielory.islands.execution.run import Run
from yielory.islands.selector.calls.call import Call
from yielory.islands.selector.calls.coroutines import LimitError, within


def iterate(call: Call, run: Run) -> Generator[Any, Any, Any]:
    """`run` holds the first attempt's generator, which has not started."""
    has_yielded = False
    try:
        while True:
            if is_lazy := type(generator := run.value) is GeneratorType:
                step, argument, thrown = generator.send, None, None
                try:
                    while True:
                        started = perf_counter()
                        try:
                            item = step(argument)
                        finally:
                            run.seconds += perf_counter() - started
                        has_yielded = True
                        try:
                            step, argument = generator.send, (yield item)
                        except BaseException as error:
                            step, argument = generator.throw, (thrown := error)
                except StopIteration as stop:
                    run.value = stop.value
                except BaseException as error:
                    run = _ended_by(error, thrown, call, run)
            # Another algorithm would yield the first items again.
            call.report(run, _never if has_yielded else None)
            if not call.is_open:
                return call.value() if is_lazy else (yield from call.value())
            run = _next_attempt(call)
    finally:
        call.cancel()


async def iterate_async(call: Call, run: Run) -> AsyncGenerator[Any, Any]:
    """The same. A time limit applies to the sum of the waits for items."""
    has_yielded = False
    thrown: BaseException | None
    try:
        while True:
            if type(generator := run.value) is AsyncGeneratorType:
                step, thrown, limit = _first_step(generator), None, call.episode.limit
                try:
                    while True:
                        started = perf_counter()
                        try:
                            item = await (within(limit - run.seconds, step) if limit else step)
                        finally:
                            run.seconds += perf_counter() - started
                        if isinstance(thrown, GeneratorExit):
                            raise thrown
                        if limit and not has_yielded:  # no other can take over now
                            limit = call.episode.remaining
                        has_yielded = True
                        try:
                            step = generator.asend((yield item))
                        except GeneratorExit as error:
                            step, thrown, limit = generator.aclose(), error, None
                        except BaseException as error:
                            step, thrown = generator.athrow(error), error
                except StopAsyncIteration:
                    run.value = None
                except LimitError as error:
                    run = error.run(call, run.seconds)
                except BaseException as error:
                    run = _ended_by(error, thrown, call, run)
            call.report(run, _never if has_yielded else None)
            if not call.is_open:
                call.value()
                return
            run = _next_attempt(call)
    finally:
        call.cancel(run.seconds)


def _ended_by(error: BaseException, thrown: BaseException | None, call: Call, run: Run) -> Run:
    """The failed run, if the error is the algorithm's own. Any other is raised."""
    if error is thrown:
        run.value = None
        call.from_finaliser(partial(call.report, run))
    elif isinstance(error, Exception):
        return failed_run(run.algorithm, run.args, run.seconds, error)
    raise error


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hidden from the event loop, which would otherwise close it while its wrapper does so."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _next_attempt(call: Call) -> Run:
    return call.island.executor.run(call.episode.algorithm, call.args, call.kwargs, None)


def _never(run: Run) -> bool:
    return False
