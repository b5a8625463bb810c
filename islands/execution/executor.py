"""Runs one algorithm on one instance, checks its answer, and gives its cost."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

from yielory.islands.execution.run import Algorithm, Run, Runner
from yielory.protocol.errors import InputError, YieloryError
from yielory.protocol.runs import FAILED, MAX_COST, OK, OUTCOME_NAMES, TIMED_OUT

if TYPE_CHECKING:
    from yielory.islands.execution.isolation.worker import Workers


_DECLINED = "it returned NotImplemented"


class UnsolvedError(YieloryError):
    """No algorithm solved the instance. `runs` holds every attempt, each with its cause."""

    runs: tuple[Run, ...] = ()


class TimedOutError(UnsolvedError, TimeoutError):
    """The instance's time ran out."""


@dataclass(slots=True)
class Solution:
    runs: list[Run]
    cost: float  # spent on all of them; the winner's if they were compared
    winner: Run | None = None

    @property
    def failures(self) -> str:
        return "; ".join(
            f"{run.algorithm}: {run.cause or OUTCOME_NAMES[run.outcome]}"
            for run in self.runs
            if run.outcome != OK
        )

    def error(self) -> UnsolvedError:
        kind = TimedOutError if self.runs[-1].outcome == TIMED_OUT else UnsolvedError
        verb = "applies to" if all(run.cause == _DECLINED for run in self.runs) else "solved"
        error = kind(f"no algorithm {verb} the instance ({self.failures})")
        error.runs = tuple(self.runs)
        error.__cause__ = next((run.error for run in reversed(self.runs) if run.error), None)
        return error


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def failed_run(name: str, args: tuple[Any, ...], seconds: float, error: Exception) -> Run:
    return Run(name, args, None, seconds, FAILED, describe(error), error)


class Executor:
    def __init__(
        self,
        cost: Callable[[Run], float] | None,
        verify: Callable[[Run], bool] | None,
        isolate: bool,
        algorithms: Iterable[Algorithm] = (),
    ) -> None:
        self.in_process = not isolate and not all(isinstance(a, Runner) for a in algorithms)
        self._cost, self._verify, self._isolate = cost, verify, isolate
        self.workers: Workers | None = None
        self.algorithms: dict[str, Algorithm] = {}
        self._runners: dict[str, Runner] = {}

    def check(self, algorithm: Algorithm) -> None:
        """Refuses now what would fail in the middle of a run."""
        if self._isolate and not isinstance(algorithm, Runner):
            self._started_workers().check(algorithm)

    def add(self, name: str, algorithm: Algorithm) -> None:
        """An algorithm is never dropped: a choice of it may still be open."""
        if self.algorithms.get(name) is algorithm:
            return
        self._runners.pop(name, None)
        if isinstance(algorithm, Runner):
            self._runners[name] = algorithm
        elif self._isolate:
            self._runners[name] = self._started_workers().runner(algorithm)
        self.algorithms[name] = algorithm

    def _started_workers(self) -> "Workers":
        if self.workers is None:
            from yielory.islands.execution.isolation.worker import Workers

            self.workers = Workers()
        return self.workers

    def run(
        self,
        name: str,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        limit: float | None,
        is_call: bool = False,
    ) -> Run:
        if name in self._runners:
            runner = self._runners[name]
            return (runner.call if is_call else runner.run)(name, args, kwargs, limit)
        function: Any = self.algorithms[name]
        started = perf_counter()
        try:
            value = function(*args, **kwargs)
        except Exception as error:
            return failed_run(name, args, perf_counter() - started, error)
        return Run(name, args, value, perf_counter() - started)

    def judge(self, run: Run) -> float:
        """Verifies it, and gives its cost: NaN if it did not succeed and the cost is not time."""
        if run.value is NotImplemented:
            _reject(run, _DECLINED)
        if self._verify is not None and run.outcome == OK:
            try:
                if not self._verify(run):
                    _reject(run, "its answer was rejected")
            except Exception as error:
                _reject(run, f"its answer made verify raise {describe(error)}")
        if self._cost is None:
            return run.seconds
        return self._measure_cost(run, self._cost) if run.outcome == OK else math.nan

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()
        if self.workers is not None:
            self.workers.close()

    def _measure_cost(self, run: Run, function: Callable[[Run], float]) -> float:
        given = function(run)
        try:
            cost = float(given)
        except (TypeError, ValueError):
            raise InputError(f"the cost function must return a number, not {given!r}") from None
        if -MAX_COST <= cost <= MAX_COST:
            return cost
        _reject(run, f"its cost was {cost}")
        return math.nan


def _reject(run: Run, cause: str) -> None:
    run.outcome, run.cause, run.value, run.commit = FAILED, cause, None, None
