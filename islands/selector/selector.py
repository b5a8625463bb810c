"""The one decision path: programs, island processes and simulations all choose through this."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from time import perf_counter
from typing import Any, Literal, Self

import numpy as np

from yielory.islands.execution.executor import Solution, failed_run
from yielory.islands.execution.run import Algorithm, Run
from yielory.islands.link.base import InMemoryCIA, Link
from yielory.islands.link.recorder import Note
from yielory.islands.link.spool import Spool
from yielory.islands.link.uninterrupted import uninterrupted
from yielory.islands.policies import Attempt, Decision, Policy
from yielory.islands.selector import copies
from yielory.islands.selector.chooser import AlgorithmFinder
from yielory.islands.selector.episode import Choice, Episode
from yielory.islands.selector.island import Blueprint, Island
from yielory.islands.selector.learned.summary import summarise
from yielory.islands.selector.options import FilePath, Options
from yielory.islands.selector.repertoire import Repertoire
from yielory.islands.selector.resources import CLOSE_PATIENCE_SECONDS
from yielory.islands.tasks.task import Task
from yielory.protocol.errors import InputError
from yielory.protocol.messages import TaskInfo
from yielory.protocol.runs import FAILED, MAX_COST, OK, TIMED_OUT

SYNC_SECONDS = 10.0
_MAX_SECONDS = 1e30
_new_tuple = tuple.__new__  # a named tuple's own constructor is a quarter of a settled decision


class Selector:
    """Picks one of several algorithms for each instance, and learns from how it went.

    Given functions, call it as you would call any of them:

    >>> total = Selector({"builtin": sum, "fsum": math.fsum}, features=lambda xs: [len(xs)])
    >>> total([1.0, 2.0])
    3.0

    Given names, use `ask` and `tell` around work that you run yourself. It is safe to use from
    several threads.

    Args:
        features: The call's arguments -> numbers or categories, as a sequence or a mapping.
            By default they are read from the arguments; False turns that off.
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
        find_algorithm: Name -> the code of an algorithm that `yielory repertoire add` asks for.
    """

    def __init__(
        self,
        algorithms: Mapping[str, Algorithm] | Iterable[str],
        *,
        features: Callable[..., Any] | Literal[False] | None = None,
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
        find_algorithm: AlgorithmFinder | None = None,
    ) -> None:
        options = Options(
            features, cost, verify, credit, timeout, handover, isolate, policy, switch_cost,
            g_island, cia, task, name, secret_file, state, seed,
        )  # fmt: skip
        blueprint = Blueprint(Repertoire(algorithms, repertoire), options)
        self._island = Island(blueprint, threading.RLock(), spool)
        if find_algorithm:
            self._island.chooser.find_algorithm = find_algorithm

    @classmethod
    def for_task(cls, task: Task, **keywords: Any) -> Self:
        """A selector over a task's algorithms. Keywords override the task's own settings."""
        shared = ("features", "cost", "verify", "timeout", "handover", "switch_cost", "credit")
        settings = {keyword: getattr(task, keyword) for keyword in (*shared, "isolate")}
        settings["task"] = task.info
        return cls(task.algorithms, **(settings | keywords))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Pick, run, time, learn, and return the algorithm's value."""
        island, first = self._island, None
        # A decision that the policy has made in advance needs no episode, unless its run fails.
        if (shortcut := island.shortcut) is not None and shortcut.left > 0:
            chooser = island.chooser
            if (decision := shortcut.fixed) is None:
                row = chooser.columns.read_call(args, kwargs)
                with island.lock:
                    decision = shortcut.decide(row)
            if decision is not None:
                name = decision[0]
                function: Any = island.executor.algorithms[name]
                started = perf_counter()
                try:
                    value = function(*args, **kwargs)
                except Exception as error:
                    first = decision, failed_run(name, args, perf_counter() - started, error)
                else:
                    seconds = perf_counter() - started
                    with island.lock:
                        shortcut.count(name, seconds, seconds)
                        if name != chooser.incumbent:
                            chooser.switch_to(name)
                    return value
        solution = self.solve(args, kwargs, None, None, True, first)
        run = solution.runs[-1]
        if run.outcome == OK:
            return run.value
        if self.runs_in_process and not self._island.chooser.handover and run.error is not None:
            raise run.error
        raise solution.error()

    def solve(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] = {},
        annotate: Callable[[Solution], Note] | None = None,
        may_hand_over: Callable[[Run], bool] | None = None,
        is_call: bool = False,
        first: tuple[Decision, Run] | None = None,
    ) -> Solution:
        """One whole episode. An algorithm's failure is in the result, not raised.

        Only if it `is_call` do isolated functions write into the arguments, and is an episode
        that another exception cuts short still learned from and reported. `first` is an attempt
        that has been made already.
        """
        island = self._awake() if self._island.is_dormant else self._island
        if not island.chooser.repertoire.runnable:
            raise InputError("this selector was given names, not functions; use ask and tell")
        options = island.options
        features = options.features(*args, **kwargs) if options.features else None
        row = island.chooser.columns.read_call(args, kwargs) if options.features is None else ()
        with island.lock:
            episode = Episode(island.chooser, features, row, first and first[0])
        solution = Solution([], 0.0)
        try:
            while True:
                name = episode.algorithm
                if first and not solution.runs:
                    run, cost = first[1], first[1].seconds
                else:
                    run, cost = island.executor.run(name, args, kwargs, episode.limit, is_call)
                solution.runs.append(run)
                if cost == cost:
                    solution.cost += cost
                attempt = _new_tuple(
                    Attempt, (name, run.outcome, cost, run.seconds, episode.reason)
                )
                if run.outcome == OK:
                    break
                may_go_on = may_hand_over is None or may_hand_over(run)
                with island.lock:
                    following = episode.hand_over(attempt, run.cause, may_go_on)
                if following is None:
                    break
                episode = following
            credit = float(options.credit(run)) if options.credit and run.outcome == OK else None
        except BaseException:
            if is_call and episode.earlier:
                with island.lock:
                    episode.finish(None)
            raise
        note = annotate(solution) if annotate else None
        with island.lock:
            episode.finish(attempt, credit, note)
        if run.commit and run.outcome == OK:  # only now, since `verify` needs the original input
            run.value, run.commit = run.commit(run.value), None
        return solution

    def ask(self, features: Any = None) -> Choice:
        """The first attempt on an instance with these features."""
        island = self._awake() if self._island.is_dormant else self._island
        with island.lock:
            return Choice(island.chooser, features)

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
        island = self._island
        if seconds is None and island.options.timeout is None:
            seconds = math.nan
        else:
            cost, seconds = _time_spent(island.options, choice, outcome, cost, seconds)
        attempt = _new_tuple(Attempt, (choice.algorithm, outcome, cost, seconds, choice.reason))
        with island.lock:
            if choice.is_told or choice.chooser.lock is not island.lock:
                problem = "was told already" if choice.is_told else "is from elsewhere"
                raise InputError(f"{choice} {problem}")
            if choice.earlier:
                island.follow_ups.remove(choice)
            following = None if outcome == OK else choice.hand_over(attempt, cause)
            if following is None:
                choice.finish(attempt, credit)
            else:
                island.follow_ups.add(following)
            choice.is_told = True
        return following

    def add(self, name: str, function: Algorithm | None = None) -> None:
        """Put an algorithm in the repertoire."""
        with self._island.lock:
            self._island.chooser.add(name, function, "added", "")

    def remove(self, name: str) -> None:
        """Never choose it again. Open choices of it can still be told."""
        with self._island.lock:
            self._island.chooser.remove(name)

    def explain(self, features: Any = None) -> dict[str, Any]:
        """What the policy believes about an instance with these features. Changes nothing."""
        with self._island.lock:
            chooser = self._island.chooser
            chooser.run_deferred()
            values = () if features is None else chooser.columns.read(features, learns=False)
            return dict(chooser.policy.explain(values))

    def sync(self, timeout: float = SYNC_SECONDS) -> bool:
        """Send what is pending and take in the CIA's current view. False if it did not answer."""
        island = self._awake()
        with island.lock:
            island.chooser.catch_up()
        answered = self._uninterrupted(partial(island.resources.sync, timeout))
        with island.lock:
            island.chooser.catch_up()
        return answered

    def close(self, patience: float = CLOSE_PATIENCE_SECONDS) -> bool:
        """Save, deliver and end any worker. False if the CIA stayed away for `patience` seconds."""
        return self._uninterrupted(partial(self._island.resources.close, patience))

    @property
    def algorithms(self) -> list[str]:
        """The names in its repertoire."""
        with self._island.lock:
            return self._island.chooser.repertoire.held

    @property
    def name(self) -> str:
        return self._island.name

    @property
    def policy(self) -> Policy:
        return self._island.chooser.policy

    @property
    def switches(self) -> int:
        return self._island.chooser.switches

    @property
    def link(self) -> Link | None:
        return self._island.resources.link

    @property
    def runs_in_process(self) -> bool:
        return self._island.executor.in_process

    @property
    def is_closed(self) -> bool:
        return self._island.resources.is_closed

    def __repr__(self) -> str:
        return summarise(type(self).__name__, lambda: self._island.chooser)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        names = list(self._island.chooser.repertoire.catalogue)
        return copies.reduce(self, f"{self._island.token} {names}")

    def __getstate__(self) -> Blueprint:
        return self._island.blueprint()

    def __setstate__(self, blueprint: Blueprint) -> None:
        self._island = Island(blueprint, threading.RLock(), is_dormant=True)

    def __yielory_nested__(self) -> tuple[list[Any], object]:
        """For an isolated function that refers to this selector: what it calls, and its workers."""
        island, options = self._island, self._island.options
        hooks = filter(None, (options.features, options.cost, options.verify, options.credit))
        functions = filter(callable, island.chooser.repertoire.functions.values())
        return [*functions, *hooks], island.executor.workers

    def _awake(self) -> Island:
        with self._island.lock:
            if self._island.is_dormant:
                self._island = Island(self._island.blueprint(), self._island.lock)
            return self._island

    def _uninterrupted(self, step: Callable[[], bool]) -> bool:
        # A signal handler may call while its own thread holds the lock, which no other could get.
        is_held = self._island.lock._is_owned()  # type: ignore[attr-defined]
        return step() if is_held else uninterrupted(step)


def _time_spent(
    options: Options, choice: Choice, outcome: int, cost: float, seconds: float | None
) -> tuple[float, float]:
    """The cost and the seconds, where one was given and stands for both."""
    cost_is_time = seconds is None and options.cost is None
    if seconds is None:
        seconds = cost if cost_is_time else math.nan
    if outcome == TIMED_OUT and math.isnan(seconds) and choice.limit is not None:
        seconds = choice.limit
        cost = seconds if cost_is_time else cost
    return cost, math.nan if math.isnan(seconds) else min(max(seconds, 0.0), _MAX_SECONDS)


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
