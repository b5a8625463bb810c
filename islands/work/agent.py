"""An island's agent: takes instances one after another, and has its selector solve each."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from yielory.islands.execution.executor import Solution, describe
from yielory.islands.execution.run import Run
from yielory.islands.link.recorder import Note
from yielory.islands.link.remote import RemoteLink
from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.task import Task
from yielory.islands.work import answers
from yielory.islands.work.batch_size import BatchSizer
from yielory.islands.work.fingerprints import confirm, fingerprint
from yielory.islands.work.instances import Instance
from yielory.islands.work.result import Result
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.errors import InputError, StoreError, YieloryError
from yielory.protocol.system.files import require_space

log = logging.getLogger(__name__)

SYNC_SECONDS = 3.0
# Instances are claimed about this much work at a time: one by one unless they are tiny.
_BATCH_SECONDS = 0.01
_LARGEST_BATCH = 256
# A replayed instance stands for minutes of work, in which a real island would hear from the CIA.
_REPLAY_BATCH = 4
_EARLY_SYNCS = range(1, 13)  # episodes
# When a whole job is told to stop, a solver may hear it first, and end as if it had finished. So a
# result is held for as long as it took, up to this, and is dropped if the stop comes meanwhile.
_LONGEST_HOLD_SECONDS = 0.25
_WAITED_SHARE = 0.02  # of that time, where the work cannot go on meanwhile


class Interrupted(BaseException):
    """Raised inside a running algorithm, to stop the island without waiting for it."""


class InstanceSource(Protocol):
    def claim(self, island: str, most: int) -> list[Instance]: ...


class Agent:
    def __init__(self, task: Task, selector: Selector, folder: RunFolder) -> None:
        assert isinstance(selector.link, RemoteLink)
        self.episodes = self.unsolved = 0
        self.stopping = False
        # Whether `Interrupted` may be raised now: only the current episode would be lost.
        self.interruptible = False
        self._task, self._selector, self._folder = task, selector, folder
        self._link = selector.link
        self._link.logs_error = False
        # An algorithm in this process may keep the link's thread from ever storing a result.
        self.waits_for_results = selector.runs_in_process

    def open_stream(self, rng: np.random.Generator, done: int) -> Iterator[Any]:
        assert callable(self._task.instances)
        made = self._task.instances(rng)
        # A list can be entered where we left it. To skip in a generator could discard real work.
        yield from made[done:] if isinstance(made, Sequence) else made

    def work_on_stream(
        self, items: Iterator[Any], limit: int | None, deadline: float = math.inf
    ) -> bool:
        """Solve up to `limit` items, until the monotonic `deadline`. True if they ran out."""
        last = None if limit is None else self.episodes + limit
        annotated, end = self._task.group or self._task.hindsight, object()
        while not self.stopping and self.episodes != last and time.monotonic() < deadline:
            item = self._run_user_code(partial(next, items, end))
            if item is end:
                return True
            self._solve(item, (lambda _: self._note(item)) if annotated else None)  # noqa: B023
        return False

    def work_on_set(self, ledger: InstanceSource, limit: int | None) -> None:
        """Solve what can be claimed, up to `limit` instances."""
        replay = self._task.hindsight is not None
        sizer = BatchSizer(_BATCH_SECONDS, _REPLAY_BATCH if replay else _LARGEST_BATCH)
        while not self.stopping and self.episodes != limit:
            most = sizer.size if limit is None else min(sizer.size, limit - self.episodes)
            if not (batch := ledger.claim(self._selector.name, most)):
                break
            started = time.monotonic()
            for instance in batch:
                if not self.stopping:
                    self._solve_instance(instance)
            if replay or self.waits_for_results:
                self._link.flush()
            sizer.update(len(batch), time.monotonic() - started)
            # At the start each island has the most to learn from the others.
            is_early = self.episodes in _EARLY_SYNCS and self._link.gains_from_others
            if replay or is_early:
                self._sync()
        self._link.flush()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopping = True
        self._link.outbox.stop()

    def raise_link_error(self) -> None:
        if error := self._link.error or self._link.outbox.error:
            raise error

    def _solve_instance(self, instance: Instance) -> None:
        started = time.monotonic()
        known = fingerprint(instance.path) if instance.path else ""

        def may_hand_over(run: Run) -> bool:
            nonlocal known
            if known and instance.path and not confirm(instance.path, known):
                run.cause += "; the input has changed, so no other algorithm was given it"
                known = fingerprint(instance.path)  # or a resume would solve what is left of it
                return False
            return not self.stopping

        def annotate(solution: Solution) -> Note:
            self.interruptible = False
            if self.stopping:
                raise Interrupted
            if self._task.hindsight is None:
                if solution.winner is None:
                    require_space(self._folder.path)  # or that may be why it failed
                seconds = time.monotonic() - started
                share = _WAITED_SHARE if self.waits_for_results else 1.0
                self._link.outbox.hold(min(_LONGEST_HOLD_SECONDS, share * seconds))
            task, name = self._task, self._selector.name
            return self._note(
                instance.item, answers.keep(self._folder, task, name, instance, known, solution)
            )

        self._solve(instance.item, annotate, may_hand_over, instance)

    def _solve(
        self,
        item: Any,
        annotate: Callable[[Solution], Note] | None,
        may_hand_over: Callable[[Run], bool] | None = None,
        instance: Instance | None = None,
    ) -> None:
        solve = partial(self._selector.solve, (item,), {}, annotate, may_hand_over)
        solution = self._run_user_code(solve, instance)
        self.episodes += 1
        self.unsolved += solution.winner is None
        self.raise_link_error()
        self._link.catch_up()
        if self._selector.policy.reads_every_episode:
            self._sync()

    def _note(self, item: Any, result: Result | None = None) -> Note:
        self.interruptible = False
        task = self._task
        return Note(
            group=str(task.group(item)) if task.group else None,
            hindsight=task.hindsight(item) if task.hindsight else None,
            result=result,
        )

    def _sync(self) -> None:
        if self._link.is_reachable:
            self._selector.sync(SYNC_SECONDS)

    def _run_user_code(self, step: Callable[[], Any], instance: Instance | None = None) -> Any:
        """Run the user's code, and turn a fault in it into one line."""
        self.interruptible = True
        try:
            return step()
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            where = f" on the instance {instance.name!r}" if instance else ""
            if isinstance(error, YieloryError):
                raise InputError(f"{error}{where and f' (met{where})'}") from error
            log.info("the task raised", exc_info=True)
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"the task stopped{where} with {describe(error)} "
                f"({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})"
            ) from error
        finally:
            self.interruptible = False
