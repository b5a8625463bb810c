"""A program as an algorithm: one attempt, and whether what came of it is an answer."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yielory.islands.execution.measurement import Measurement
from yielory.islands.execution.processes import describe_exit
from yielory.islands.execution.run import Run, Runner
from yielory.islands.tasks.programs import verdicts
from yielory.islands.tasks.programs.command_line import CommandLine
from yielory.islands.tasks.programs.monitor import Limits
from yielory.islands.tasks.programs.output import Output
from yielory.islands.tasks.programs.parsing import last_match, last_number
from yielory.islands.tasks.programs.runner import ProgramRunner, whole_seconds, with_excerpts
from yielory.protocol.limits import MAX_NAME_LENGTH, clip
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

# A program that ends with no answer after this share of its `{limit}` has run out of time.
_SPENT_SHARE = 0.9


class _NoAnswerError(Exception):
    pass


@dataclass(frozen=True)
class Criteria:
    """What makes a program's answer acceptable, and what it costs."""

    success: Collection[int] | None = None  # None: as the input's format has it
    solved: re.Pattern[bytes] | None = None
    value: re.Pattern[bytes] | None = None  # finds the objective
    formula: Callable[[Mapping[str, float]], float] | None = None
    maximise: bool = False
    verify: CommandLine | None = None
    verify_limit: float | None = None


@dataclass(frozen=True)
class Program(Runner):
    """The value of its runs is an `Output`. With an objective, it is an anytime optimiser."""

    runner: ProgramRunner
    command: CommandLine
    limits: Limits  # but for the seconds
    criteria: Criteria

    def run(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], limit: float | None
    ) -> Run:
        file, told = args[0], whole_seconds(limit)
        if limit is not None and self.command.has_limit and self.criteria.value:
            # An optimiser writes its answer once the time that it was told is up.
            limit = max(limit, told + self.limits.grace)
        try:
            size = (self.runner.folder / file).stat().st_size
        except OSError as error:
            return Run(name, args, None, 0.0, FAILED, f"the file cannot be read: {error.strerror}")
        known = verdicts.format_of(f"{self.runner.folder / file}")
        output = self.runner.new_output()
        outcome, measured, cause = self.runner.execute(
            self.command, file, output, replace(self.limits, seconds=limit), told
        )
        seconds = measured.cpu_seconds if self.limits.is_cpu else measured.seconds
        was_stopped = outcome == TIMED_OUT
        if outcome == OK or (was_stopped and self.criteria.value):
            try:
                self._read_verdict(known, output, measured, was_stopped)
                self._price(known, size, output, measured)
            except _NoAnswerError as error:
                if not was_stopped:
                    is_spent = self.command.has_limit and seconds >= _SPENT_SHARE * told
                    outcome = TIMED_OUT if is_spent else FAILED
                    cause = with_excerpts(str(error), output)
            else:
                cause = self._rejection(file, output)
                outcome = FAILED if cause else OK
        if outcome == OK:
            if was_stopped and not measured.verdict:
                measured.verdict = verdicts.FEASIBLE
            return Run(name, args, output, seconds, measured=measured)
        output.require_space()  # or that may be why
        if was_stopped and limit is not None:
            seconds = limit
        return Run(name, args, None, seconds, outcome, cause, measured=measured)

    def close(self) -> None:
        self.runner.close()

    def _read_verdict(
        self, known: verdicts.Format | None, output: Output, measured: Measurement, stopped: bool
    ) -> None:
        criteria, status = self.criteria, measured.exit_status or 0
        has_answer = not self.command.has_answer or output.make_regular(self.runner.folder)
        written = [output.answer] * has_answer
        # With `{answer}`, what it prints is in the log.
        reading = verdicts.read(known, [output.log] * self.command.has_answer + written, status)
        if not stopped and status not in (criteria.success or reading.statuses):
            raise _NoAnswerError(describe_exit(status))
        measured.verdict = reading.verdict
        if criteria.solved is not None:
            measured.verdict = _matched(criteria.solved, [*written, output.log])
        else:
            self._require_verdict(reading)
        if not has_answer:
            raise _NoAnswerError("it wrote no file at {answer}")

    def _require_verdict(self, reading: verdicts.Reading) -> None:
        if reading.objection:
            raise _NoAnswerError(reading.objection)
        if self.criteria.success is not None:
            return
        if reading.is_silent:
            raise _NoAnswerError("gave no verdict (if it is no solver, give --success 0)")
        if reading.verdict == verdicts.FEASIBLE and self.criteria.value is None:
            raise _NoAnswerError("proved no optimum (to keep such answers, give --cost '^o')")

    def _price(
        self, known: verdicts.Format | None, size: int, output: Output, measured: Measurement
    ) -> None:
        criteria, cost = self.criteria, None
        if (pattern := criteria.value) is not None:
            cost = last_number(pattern, output.answer, measured.was_killed)
            if cost is None:
                output.require_space()
                cost = last_number(pattern, output.log, measured.was_killed)
            is_unsat = measured.verdict == verdicts.UNSAT
            if cost is None and is_unsat and known is verdicts.Format.MAXSAT:
                cost = 0.0  # it has shown that no assignment has a cost
            if cost is None:
                text = pattern.pattern.decode()
                raise _NoAnswerError(f"its output has no number that matches {text!r}")
        if criteria.formula is not None:
            values = {
                "seconds": measured.seconds,
                "cpu_seconds": measured.cpu_seconds,
                "input_bytes": float(size),
                "output_bytes": float(Path(output.answer).stat().st_size),
            }
            values |= {} if cost is None else {"value": cost}
            if not math.isfinite(cost := criteria.formula(values)):
                given = ", ".join(f"{name} = {value:g}" for name, value in values.items())
                raise _NoAnswerError(f"the cost formula has no value where {given}")
        measured.cost = -cost if cost and criteria.maximise else cost

    def _rejection(self, file: str, output: Output) -> str:
        if (verify := self.criteria.verify) is None:
            return ""
        _, cause = self.runner.run_helper(verify, file, self.criteria.verify_limit, output)
        return cause and f"its answer was rejected: the verify command {cause}"


def _matched(pattern: re.Pattern[bytes], outputs: list[str]) -> str:
    for output in outputs:
        if (found := last_match(pattern, output)) is not None:
            return clip(found, MAX_NAME_LENGTH)
    raise _NoAnswerError(f"its output does not match {pattern.pattern.decode()!r}")
