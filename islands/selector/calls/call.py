"""One call's episode, with its runs. A driver makes each attempt and reports it here."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from yielory.islands.execution.executor import Solution
from yielory.islands.execution.run import Run
from yielory.islands.link.recorder import Note
from yielory.islands.policies import Attempt, Decision
from yielory.islands.policies.base import DECLINED
from yielory.islands.selector.episode import Episode
from yielory.islands.selector.island import Island
from yielory.protocol.errors import InputError
from yielory.protocol.runs import OK

_FINALISER_PATIENCE_SECONDS = 1.0
_new_tuple = tuple.__new__


class Call:
    """While it `is_open`, `episode.algorithm` is to run on `args` and `kwargs`."""

    __slots__ = ("annotate", "args", "episode", "is_open", "island", "kwargs", "solution")

    def __init__(
        self,
        island: Island,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        decision: Decision | None = None,
        annotate: Callable[[Solution], Note] | None = None,
    ) -> None:
        chooser, function = island.chooser, island.options.features
        if not chooser.repertoire.runnable:
            raise InputError("this selector was given names, not functions; use ask and tell")
        excluded = chooser.repertoire.excluded(args, kwargs) if chooser.repertoire.when else ()
        features = function(*args, **kwargs) if function else None
        row = chooser.columns.read_call(args, kwargs) if function is None else ()
        with island.lock:
            self.episode = Episode(chooser, features, row, decision, excluded)
        self.island, self.args, self.kwargs, self.annotate = island, args, kwargs, annotate
        self.solution, self.is_open = Solution([], 0.0), True

    def report(self, run: Run, may_hand_over: Callable[[Run], bool] | None = None) -> None:
        """Judge an attempt, then move on to the next or finish the episode."""
        island, episode, solution = self.island, self.episode, self.solution
        run.kwargs = self.kwargs
        declined = run.value is NotImplemented
        cost = island.executor.judge(run)
        outcome = DECLINED if declined else run.outcome
        attempt = _new_tuple(Attempt, (run.algorithm, outcome, cost, run.seconds, episode.reason))
        solution.runs.append(run)
        if not island.chooser.compares:
            solution.cost += cost if cost == cost else 0.0
            solution.winner = run if run.outcome == OK else None
        elif run.outcome == OK and not (solution.winner and solution.cost <= cost):
            solution.winner, solution.cost = run, cost
        if run.outcome != OK or island.chooser.compares:
            may_go_on = may_hand_over is None or may_hand_over(run)
            with island.lock:
                if declined:
                    following = episode.decline(attempt, may_go_on)
                else:
                    following = episode.hand_over(attempt, run.cause, may_go_on)
            if following is not None:
                self.episode = following
                return
        credit = None
        if (winner := solution.winner) and island.options.credit:
            credit = float(island.options.credit(winner))
        self.is_open = False
        note = self.annotate(solution) if self.annotate else None
        with island.lock:
            episode.finish(attempt, credit, note)
        if winner and winner.commit:  # only now, since `verify` needs the original input
            winner.value, winner.commit = winner.commit(winner.value), None

    def value(self) -> Any:
        """The winner's, or else the error."""
        if winner := self.solution.winner:
            return winner.value
        run, island = self.solution.runs[-1], self.island
        if island.executor.in_process and not island.chooser.handover and run.error is not None:
            raise run.error
        raise self.solution.error()

    def cancel(self, seconds: float = math.nan) -> None:
        """The caller has stopped waiting, after the present attempt had run for so long."""

        def step() -> None:
            self.is_open = False
            self.episode.cancel(seconds if self.island.options.cost is None else math.nan)

        if self.is_open:
            self.from_finaliser(step)

    def from_finaliser(self, step: Callable[[], None]) -> None:
        """The garbage collector closes generators and coroutines at any moment, even in the
        middle of a choice. Then it is safer to lose one observation."""
        lock = self.island.lock
        is_held = lock._is_owned()  # type: ignore[attr-defined]
        if not is_held and lock.acquire(timeout=_FINALISER_PATIENCE_SECONDS):
            try:
                step()
            finally:
                lock.release()
