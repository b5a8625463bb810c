"""The one decision path: programs, island processes and simulations all choose through this."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from yielory.islands.execution.executor import Solution
from yielory.islands.execution.run import Run
from yielory.islands.link.base import InMemoryCIA, Link
from yielory.islands.link.recorder import Note
from yielory.islands.link.spool import Spool
from yielory.islands.policies import Attempt, Policy
from yielory.islands.selector.choice import Choice
from yielory.islands.selector.island import Island
from yielory.islands.selector.options import FilePath, Options
from yielory.islands.selector.repertoire import Algorithm, Repertoire
from yielory.islands.tasks.task import Task
from yielory.protocol.errors import InputError
from yielory.protocol.messages import TaskInfo
from yielory.protocol.runs import FAILED, MAX_COST, OK, TIMED_OUT

_MAX_SECONDS = 1e30
# Less than this share of the timeout is not worth another attempt.
_LEAST_SHARE = 1e-6
_ATTEMPTS_PER_ALGORITHM = 8
_new, _blank = tuple.__new__, object.__new__


class Selector(Island):
    """Picks one of several algorithms for each instance, and learns from how it went.

    Given functions, call it as you would call any of them:

    >>> total = Selector({"builtin": sum, "fsum": math.fsum}, features=lambda xs: [len(xs)])
    >>> total([1.0, 2.0])
    3.0

    Given names, use `ask` and `tell` around work that you run yourself. It is safe to use from
    several threads.

    Args:
        features: The call's arguments -> numbers, as a sequence or a mapping. None is missing.
        cost: Finished run (`.seconds`, `.value`, `.args`) -> number, lower is better.
        verify: Finished run -> bool. A rejected value is a failed run and is never returned.
        timeout: Seconds for one instance over all attempts. Functions then run in a worker.
        handover: Whether an instance goes to another algorithm after a failure or time slice.
            On by default, except for functions run in this process.
        policy: "adaptive", "paper", "greedy", or a `Policy` object.
        switch_cost: What a change of algorithm costs, in the cost's unit.
        cia: An address or a `LocalCIA`, through which to share experience.
        task: The name under which the CIA pools experience.
        state: A file in which what was learned is kept across runs.
        seed: Makes choices repeatable, given the same costs.
        name: This island's name in the CIA's log.
        repertoire: The algorithms to start with. The others are imported when they look better.
        g_island: Whether this island explores on behalf of the archipelago.
        credit: Finished run -> a reward, which `paper` and `greedy` use in place of the cost.
        isolate: Run functions in a worker process even without a timeout.
        secret_file: The file that holds the CIA's secret. Default: the variable YIELORY_SECRET.
        spool: Where batches wait for the CIA. Default: beside `state`, or a temporary file.
    """

    def __init__(
        self,
        algorithms: Mapping[str, Algorithm] | Iterable[str],
        *,
        features: Callable[..., Any] | None = None,
        cost: Callable[[Run], float] | None = None,
        verify: Callable[[Run], bool] | None = None,
        timeout: float | None = None,
        handover: bool | None = None,
        policy: str | Policy = "adaptive",
        switch_cost: float = 0.0,
        cia: str | InMemoryCIA | None = None,
        task: str | TaskInfo | None = None,
        state: FilePath | None = None,
        seed: int | np.random.SeedSequence | None = None,
        name: str | None = None,
        repertoire: Iterable[str] | None = None,
        g_island: bool = False,
        credit: Callable[[Run], float] | None = None,
        isolate: bool = False,
        secret_file: FilePath | None = None,
        spool: Spool | None = None,
    ) -> None:
        options = Options(
            features, cost, verify, credit, timeout, handover, isolate, policy, switch_cost,
            g_island, cia, task, name, secret_file, state, seed,
        )  # fmt: skip
        self._create()
        self._set_up(Repertoire(algorithms, repertoire), options, spool)

    @classmethod
    def for_task(cls, task: Task, **keywords: Any) -> Self:
        """A selector over a task's algorithms. Keywords override the task's own settings."""
        shared = ("features", "cost", "verify", "timeout", "handover", "switch_cost", "credit")
        settings = {keyword: getattr(task, keyword) for keyword in (*shared, "isolate")}
        settings["task"] = task.info
        return cls(task.algorithms, **(settings | keywords))

    @property
    def link(self) -> Link | None:
        return self._membership.link

    @property
    def runs_in_process(self) -> bool:
        return self._in_process

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Pick, run, time, learn, and return the algorithm's value."""
        solution = self._solve(args, kwargs, None, True)
        run = solution.runs[-1]
        if run.outcome == OK:
            return run.value
        if self._in_process and not self._handover and run.error is not None:
            raise run.error
        raise solution.error()

    def solve(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] = {},
        annotate: Callable[[Solution], Note] | None = None,
        may_hand_over: Callable[[Run], bool] | None = None,
    ) -> Solution:
        """One whole episode. An algorithm's failure is in the result, not raised.

        The arguments are left as they were by isolated functions. If anything else raises, the
        episode is neither learned nor reported.
        """
        return self._solve(args, kwargs, annotate, False, may_hand_over)

    def _solve(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        annotate: Callable[[Solution], Note] | None,
        is_call: bool,
        may_hand_over: Callable[[Run], bool] | None = None,
    ) -> Solution:
        if not self._repertoire.runnable:
            raise InputError("this selector was given names, not functions; use ask and tell")
        options = self._options
        choice = self.ask(options.features(*args, **kwargs) if options.features else None)
        solution = Solution([], 0.0)
        attempts: tuple[Attempt, ...] = ()
        try:
            while True:
                run, cost = self._executor.run(
                    choice.algorithm, args, kwargs, choice.limit, is_call
                )
                solution.runs.append(run)
                if cost == cost:
                    solution.cost += cost
                attempt = _new(
                    Attempt, (choice.algorithm, run.outcome, cost, run.seconds, choice.reason)
                )
                attempts += (attempt,)
                if run.outcome == OK:
                    break
                if may_hand_over and not may_hand_over(run):
                    with self._lock:
                        self._notify("failure", attempt.algorithm, run.cause)
                    break
                with self._lock:
                    following = self._hand_over(choice, attempt, run.cause)
                if following is None:
                    break
                choice = following
            credit = float(options.credit(run)) if options.credit and run.outcome == OK else None
        except BaseException:
            if is_call and (failures := [a for a in attempts if a.outcome != OK]):
                with self._lock:
                    self._handovers.finish(choice, failures)
            raise
        note = annotate(solution) if annotate else None
        with self._lock:
            if self._recorder is None:  # nothing to record, and a call saved
                self.policy.observe(choice.features, attempts, credit)
            else:
                self._handovers.finish(choice, attempts, 0, credit, note)
        if run.commit and run.outcome == OK:  # only now, since `verify` needs the original input
            run.value, run.commit = run.commit(run.value), None
        return solution

    def ask(self, features: Any = None) -> Choice:
        """The first attempt on an instance with these features."""
        with self._lock:
            if self._inbox or self._chores:
                self._catch_up()
            values = () if features is None else self._columns.read(features)
            algorithm, limit, reason = self.policy.choose(values)
            if algorithm not in self._held:
                self._import(algorithm, reason)
            switched = False
            if algorithm != self._incumbent:
                switched = self._incumbent is not None
                self.switches += switched
                self._incumbent = algorithm
        timeout = self._timeout
        if limit is None or timeout is None or limit > timeout or not self._handover:
            limit = timeout
        # Filled in here, because a call of `__init__` would be a tenth of the time of a decision.
        choice = _blank(Choice)
        choice.algorithm, choice.limit, choice.reason = algorithm, limit, reason
        choice.owner, choice.features, choice.switched = self, values, switched
        choice.earlier = ()
        return choice

    def tell(
        self,
        choice: Choice,
        cost: float | None = None,
        timed_out: bool = False,
        failed: bool = False,
        # Not keyword-only, which would keep the interpreter from specialising the call.
        seconds: float | None = None,
        credit: float | None = None,
        cause: str = "",
    ) -> Choice | None:
        """Report an attempt. Returns the next attempt on the same instance, or None.

        With a timeout, `cost` is taken for the seconds spent, unless `seconds` gives those. An
        attempt that timed out or failed needs no cost; `cause` goes to the log.
        """
        if type(choice) is not Choice:
            raise InputError(f"tell takes the Choice that ask returned, not {choice!r}")
        outcome = FAILED if failed else TIMED_OUT if timed_out else OK
        if type(cost) is not float or not -MAX_COST <= cost <= MAX_COST:
            cost = _as_cost(cost, outcome)
        if seconds is None and self._timeout is None:
            seconds = math.nan
        else:
            cost, seconds = self._time_spent(choice, outcome, cost, seconds)
        attempt = _new(Attempt, (choice.algorithm, outcome, cost, seconds, choice.reason))
        with self._lock:
            if choice.owner is not self:
                told = choice.owner is None
                raise InputError(f"{choice} {'was told already' if told else 'is from elsewhere'}")
            following = None if outcome == OK else self._hand_over(choice, attempt, cause)
            if following is not None:
                self._handovers.open(choice, following)
            elif choice.earlier:
                learned = self._handovers.take(choice)
                self._handovers.finish(choice, (*choice.earlier, attempt), learned, credit)
            elif self._recorder is not None:
                self._handovers.finish(choice, (attempt,), 0, credit)
            else:  # nothing to join or record, and a call saved
                self.policy.observe(choice.features, (attempt,), credit)
            choice.owner = None
        return following

    def _time_spent(
        self, choice: Choice, outcome: int, cost: float, seconds: float | None
    ) -> tuple[float, float]:
        cost_is_time = seconds is None and self._options.cost is None
        if seconds is None:
            seconds = cost if cost_is_time else math.nan
        if outcome == TIMED_OUT and math.isnan(seconds) and choice.limit is not None:
            seconds = choice.limit
            cost = seconds if cost_is_time else cost
        return cost, math.nan if math.isnan(seconds) else min(max(seconds, 0.0), _MAX_SECONDS)

    def _hand_over(self, choice: Choice, attempt: Attempt, cause: str) -> Choice | None:
        if attempt.outcome == FAILED:
            self._notify("failure", attempt.algorithm, cause or "failed")
        attempts = (*choice.earlier, attempt)
        most = _ATTEMPTS_PER_ALGORITHM * len(self._repertoire.catalogue)
        if not self._handover or len(attempts) >= most:
            return None
        remaining = self._timeout
        if self._timeout is not None:
            remaining = self._timeout - sum(a.seconds for a in attempts if a.seconds > 0)
            if remaining <= _LEAST_SHARE * self._timeout:
                return None
        decision = self.policy.hand_over(choice.features, attempts, remaining)
        if decision is None:
            return None
        algorithm, limit, reason = decision
        if algorithm not in self._held:
            self._import(algorithm, reason)
        limit = remaining if limit is None or remaining is None else min(limit, remaining)
        return Choice(algorithm, limit, reason, self, choice.features, choice.switched, attempts)

    def _import(self, algorithm: str, reason: str) -> None:
        self._do_chores()
        if algorithm in self._held:
            return
        if algorithm not in self._repertoire.importable:
            raise InputError(f"the policy chose {algorithm!r}, which this island cannot run")
        self._take_up(algorithm, None, "imported", reason)


def _as_cost(given: Any, outcome: int) -> float:
    try:
        cost = math.nan if given is None else float(given)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"a cost must be a number, not {given!r}") from None
    if -MAX_COST <= cost <= MAX_COST:
        return cost
    if outcome == OK:
        raise InputError(
            f"a cost must be a finite number, not {given!r}; if the run failed, pass failed=True"
        )
    return math.nan
