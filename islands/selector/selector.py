"""The one decision path: programs, island processes and simulations all choose through this."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, update_wrapper
from time import perf_counter
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Self, Unpack, overload

from yielory.islands.execution.executor import Solution, failed_run
from yielory.islands.execution.run import Algorithm, Kind, Run
from yielory.islands.link.base import Link
from yielory.islands.link.recorder import Note
from yielory.islands.link.uninterrupted import uninterrupted
from yielory.islands.policies import Attempt, Policy
from yielory.islands.selector import copies
from yielory.islands.selector.calls import functions
from yielory.islands.selector.calls.call import Call
from yielory.islands.selector.calls.coroutines import call_coroutine
from yielory.islands.selector.calls.functions import UNFINISHED, call_function
from yielory.islands.selector.choice import Choice, as_cost, time_spent
from yielory.islands.selector.island import Blueprint, Island
from yielory.islands.selector.learned.summary import summarise
from yielory.islands.selector.options import Keywords, Options
from yielory.islands.selector.pin import ENVIRONMENT, KEY
from yielory.islands.selector.repertoire import Predicate, Repertoire, When, name_of
from yielory.islands.selector.resources import CLOSE_PATIENCE_SECONDS
from yielory.islands.tasks.task import Task
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, MAX_COST, OK, TIMED_OUT

if TYPE_CHECKING:  # with defaults, so that a bare `Selector` is still a whole annotation
    from typing_extensions import ParamSpec, TypeVar

    P = ParamSpec("P", default=...)
    R = TypeVar("R", default=Any)
else:
    from typing import ParamSpec, TypeVar

    P, R = ParamSpec("P"), TypeVar("R")
Q = ParamSpec("Q")

SYNC_SECONDS = 10.0
# With the last three, `inspect` tells whether it is a coroutine function or a generator.
_COPIED = ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__")
_COPIED_FOR_INSPECT = ("__code__", "__defaults__", "__kwdefaults__")
_new_tuple = tuple.__new__  # a named tuple's own constructor is a quarter of a settled decision


class Selector(Generic[P, R]):
    """Picks one of several algorithms for each instance, and learns from how it went.

    Given functions, call it as you would call any of them:

    >>> total = Selector([sum, math.fsum])
    >>> total([1.0, 2.0])
    3.0

    Given names, use `ask` and `tell` around work that you run yourself. It is safe to use from
    several threads.

    Args:
        features: The call's arguments -> numbers or categories, as a sequence or a mapping.
            By default they are read from the arguments; False turns that off.
        cost: Finished run (`.seconds`, `.value`, `.args`, `.kwargs`) -> number, lower is better.
        verify: Finished run -> bool. A rejected value is a failed run and is never returned.
        when: Name -> a function of the call's arguments, true if that algorithm applies.
        timeout: Seconds for one instance over all attempts. Plain functions then run in a worker.
        handover: Whether an instance goes to another algorithm after a failure or time slice.
            On by default, except for functions run in this process with no timeout.
        compare: Run several on one instance until their ranking is clear; keep the best answer.
        policy: "adaptive", "paper", "greedy", or a `Policy` object.
        switch_cost: What a change of algorithm costs, in the cost's unit.
        cia: An address or a `LocalCIA`, through which to share experience.
        task: The name under which the CIA pools experience.
        state: A file in which what was learned is kept across runs.
        learn: False only reads `state`, and always gives the same features the same choice.
        seed: Makes choices repeatable, given the same costs.
        name: This island's name in the CIA's log.
        repertoire: The algorithms to start with. The others are imported when they look better.
        g_island: Whether this island explores on behalf of the archipelago.
        credit: Finished run -> a reward, which `paper` and `greedy` use in place of the cost.
        isolate: Run functions in a worker process even without a timeout.
        secret_file: The file that holds the CIA's secret. Default: the variable YIELORY_SECRET.
        spool: Where batches wait for the CIA. Default: beside `state`, or a temporary file.
        find_algorithm: Name -> the code of an algorithm that `yielory repertoire add` asks for.
        start_on_first_use: Open `state` and join the CIA only then, as a decorated function does.
    """

    @overload
    def __init__(
        self,
        algorithms: Sequence[Callable[P, R]],
        *,
        when: When = None,
        **keywords: Unpack[Keywords],
    ) -> None: ...
    @overload
    def __init__(
        self, algorithms: Iterable[Any], *, when: When = None, **keywords: Unpack[Keywords]
    ) -> None: ...
    def __init__(
        self, algorithms: Iterable[Any], *, when: When = None, **keywords: Unpack[Keywords]
    ) -> None:
        given: dict[str, Any] = dict(keywords)
        if unknown := given.keys() - Keywords.__annotations__:
            raise TypeError(f"Selector has no keyword {min(unknown)!r}")
        repertoire = Repertoire(algorithms, given.pop("repertoire", None), when)
        spool, find_algorithm = given.pop("spool", None), given.pop("find_algorithm", None)
        is_dormant = given.pop("start_on_first_use", False)
        blueprint = Blueprint(repertoire, Options(**given))
        self._island = Island(blueprint, threading.RLock(), spool, is_dormant)
        self._look_like_first_function()
        if find_algorithm:
            self._island.chooser.find_algorithm = find_algorithm

    @classmethod
    def for_task(cls, task: Task, **keywords: Any) -> Self:
        """A selector over a task's algorithms. Keywords override the task's own settings."""
        shared = ("features", "cost", "verify", "timeout", "handover", "switch_cost", "credit")
        settings = {keyword: getattr(task, keyword) for keyword in (*shared, "isolate", "compare")}
        settings["task"] = task.info
        return cls(task.algorithms, **(settings | keywords))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Pick, run, time, learn, and return the algorithm's value."""
        island = self._awake() if self._island.is_dormant else self._island
        chooser, decision, run = island.chooser, None, None
        # A decision that the policy has made in advance needs no episode, if its run succeeds.
        if (shortcut := chooser.shortcut) and shortcut.left > 0 and KEY not in ENVIRONMENT:
            if (decision := shortcut.fixed) is None:
                row = chooser.columns.read_call(args, kwargs)
                with island.lock:
                    decision = shortcut.decide(row)
            if decision is not None:
                name = decision[0]
                function: Any = island.executor.algorithms[name]
                started = perf_counter()
                try:
                    value: R = function(*args, **kwargs)
                except Exception as error:
                    run = failed_run(name, args, perf_counter() - started, error)
                else:
                    seconds = perf_counter() - started
                    if seconds <= shortcut.long and type(value) not in UNFINISHED:
                        shortcut.count(name, seconds, seconds)
                        if name != chooser.incumbent:
                            chooser.switch_to(name)
                        return value
                    run = Run(name, args, value, seconds)
        elif chooser.repertoire.kind is Kind.COROUTINE:
            return call_coroutine(island, args, kwargs)  # type: ignore[return-value]
        value = call_function(Call(island, args, kwargs, decision), run)
        return value

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Selector[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Selector[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """In a class it is a method, unless it was made from a mapping or from names."""
        repertoire = self._island.chooser.repertoire
        if instance is None or repertoire.is_mapping or not repertoire.runnable:
            return self
        return MethodType(self, instance)

    def solve(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] = {},
        annotate: Callable[[Solution], Note] | None = None,
        may_hand_over: Callable[[Run], bool] | None = None,
    ) -> Solution:
        """One whole episode of a task. An algorithm's failure is in the result, not raised."""
        call = Call(self._awake(), args, kwargs, None, annotate)
        functions.solve(call, may_hand_over)
        return call.solution

    def ask(self, features: Any = None, among: Iterable[str] | None = None) -> Choice:
        """The first attempt on an instance with these features, to which only `among` apply."""
        island = self._awake() if self._island.is_dormant else self._island
        with island.lock:
            if among is None:
                return Choice(island.chooser, features)
            excluded = island.chooser.repertoire.others(among)
            return Choice(island.chooser, features, excluded=excluded)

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
            cost = as_cost(cost, outcome)
        island = self._island
        if seconds is None and island.options.timeout is None:
            seconds = math.nan
        else:
            cost, seconds = time_spent(island.options, choice, outcome, cost, seconds)
        attempt = _new_tuple(Attempt, (choice.algorithm, outcome, cost, seconds, choice.reason))
        with island.lock:
            if choice.is_told or choice.chooser.lock is not island.lock:
                problem = "was told already or cancelled" if choice.is_told else "is from elsewhere"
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

    def cancel(self, choice: Choice) -> bool:
        """Give up an open choice, and keep what was told of its instance. False if not open."""
        island = self._island
        with island.lock:
            if type(choice) is not Choice or choice.chooser.lock is not island.lock:
                raise InputError(f"cancel takes a Choice of this selector, not {choice!r}")
            if choice.is_told:
                return False
            choice.is_told = True
            island.follow_ups.remove(choice)
            choice.cancel(math.nan)
        return True

    @overload
    def register(
        self, function: Callable[P, R], /, *, when: Predicate | None = None, name: str | None = None
    ) -> Callable[P, R]: ...
    @overload
    def register(
        self, /, *, when: Predicate | None = None, name: str | None = None
    ) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
    def register(
        self, function: Any = None, /, *, when: Predicate | None = None, name: str | None = None
    ) -> Any:
        """A decorator that adds an algorithm, and returns it as it was."""
        if function is None:
            return partial(self.register, when=when, name=name)
        self.add(name or name_of(function), function, when)
        return function

    def add(
        self, name: str, function: Algorithm | None = None, when: Predicate | None = None
    ) -> None:
        """Put an algorithm in the repertoire."""
        with self._island.lock:
            self._island.chooser.add(name, function, "added", "", when)

    def remove(self, name: str) -> None:
        """Never choose it again. Open choices of it can still be told."""
        with self._island.lock:
            self._island.chooser.remove(name)

    def explain(self, features: Any = None) -> dict[str, Any]:
        """What the policy believes about an instance with these features. Changes nothing."""
        island = self._started()
        with island.lock:
            return island.chooser.explain(features)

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
        return self._started().chooser.policy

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
        return summarise(type(self).__name__, lambda: self._started().chooser)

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
        self._look_like_first_function()

    def __yielory_nested__(self) -> tuple[list[Any], object]:
        """For an isolated function that refers to this selector: what it calls, and its workers."""
        island, options = self._island, self._island.options
        hooks = filter(None, (options.features, options.cost, options.verify, options.credit))
        repertoire = island.chooser.repertoire
        algorithms = filter(callable, repertoire.functions.values())
        return [*algorithms, *hooks, *repertoire.when.values()], island.executor.workers

    def _awake(self) -> Island:
        with self._island.lock:
            if self._island.is_dormant:
                self._island = self._island.awakened()
            return self._island

    def _started(self) -> Island:
        """One that knows what has been learned, which a dormant copy does already."""
        return self._awake() if self._island.is_unstarted else self._island

    def _look_like_first_function(self) -> None:
        first = next(iter(self._island.chooser.repertoire.catalogue.values()))
        if callable(first):
            update_wrapper(self, first, _COPIED + _COPIED_FOR_INSPECT, updated=())

    def _uninterrupted(self, step: Callable[[], bool]) -> bool:
        # A signal handler may call while its own thread holds the lock, which no other could get.
        is_held = self._island.lock._is_owned()  # type: ignore[attr-defined]
        return step() if is_held else uninterrupted(step)
