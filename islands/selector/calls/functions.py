"""The driver for plain functions, and for runners such as programs."""

from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType, NotImplementedType
from typing import Any

from yielory.islands.execution.run import Kind, Run
from yielory.islands.selector.calls import coroutines, generators
from yielory.islands.selector.calls.call import Call
from yielory.protocol.errors import InputError

# A function that returns one of these has not done its work.
UNFINISHED = frozenset({AsyncGeneratorType, CoroutineType, GeneratorType, NotImplementedType})


def call_function(call: Call, run: Run | None) -> Any:
    """`run` is a first attempt that has been made already."""
    island = call.island
    try:
        while call.is_open:
            episode = call.episode
            run = run or island.executor.run(
                episode.algorithm, call.args, call.kwargs, episode.limit, True
            )
            if (kind := type(run.value)) is CoroutineType:
                return _await_from_now_on(call, run)
            # `verify` has to see a value before the caller does.
            if kind is GeneratorType and not island.options.verify:
                return generators.iterate(call, run)
            if kind is AsyncGeneratorType and not island.options.verify:
                return generators.iterate_async(call, run)
            call.report(run)
            run = None
    except BaseException:
        call.cancel()
        raise
    value = call.value()
    island.has_returned = True
    return value


def solve(call: Call, may_hand_over: Callable[[Run], bool] | None) -> None:
    """For a task. An episode that is cut short leaves no trace, so that it can be done again."""
    while call.is_open:
        episode = call.episode
        run = call.island.executor.run(episode.algorithm, call.args, call.kwargs, episode.limit)
        if type(run.value) is CoroutineType:
            run.value.close()
            raise InputError(f"{run.algorithm!r} is async, which a task's algorithms cannot be")
        call.report(run, may_hand_over)


def _await_from_now_on(call: Call, run: Run) -> Any:
    """Such as `lambda url: client.get(url)`, which shows what it is only when it is called."""
    if call.island.has_returned:
        run.value.close()
        raise coroutines.mix_error(run.algorithm, "a coroutine")
    chooser = call.island.chooser
    chooser.repertoire.kind, chooser.shortcut = Kind.COROUTINE, None
    return coroutines.finish(call, run.value)
