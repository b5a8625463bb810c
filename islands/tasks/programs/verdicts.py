"""How solvers say what they found: the conventions of DIMACS, MaxSAT, QDIMACS and SMT-LIB."""

import enum
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from yielory.islands.tasks.programs import compression
from yielory.islands.tasks.programs.parsing import blocks

SAT, UNSAT, OPTIMAL, FEASIBLE = "sat", "unsat", "optimal", "feasible"


class Format(enum.Enum):
    """The value is the extension by which solvers know it."""

    DIMACS = ".cnf"  # and QDIMACS
    MAXSAT = ".wcnf"
    SMTLIB = ".smt2"


class Reading(NamedTuple):
    """What a program's output and exit status say, by the convention of its input's format."""

    verdict: str = ""
    statuses: Collection[int] = (0,)  # those that such a run may end with
    objection: str = ""  # why it has not solved the instance
    is_silent: bool = False  # it gave no verdict, and printed nothing but comments


_EXTENSIONS = {
    **{known.value: known for known in Format},
    **dict.fromkeys((".dimacs", ".qdimacs", ".qcnf"), Format.DIMACS),
}
_FIRST_LINE = re.compile(rb"(?:^|[\r\n])[ \t]*([^c;\s][^\r\n]*)")
_STARTS = {
    Format.DIMACS: re.compile(rb"p\s+cnf\s+\d"),
    # Since 2022 it has no header, and starts with a hard clause or with a weight.
    Format.MAXSAT: re.compile(rb"p\s+wcnf\s+\d|(h|[1-9]\d*)(\s+-?[1-9]\d*)+\s+0\s*$"),
    Format.SMTLIB: re.compile(rb"\(\s*(set-(logic|info|option)|(declare|define)-(fun|const|sort))"),
}

_WORDS = {
    **dict.fromkeys((b"SATISFIABLE", b"SAT", b"cnf 1"), SAT),
    **dict.fromkeys((b"UNSATISFIABLE", b"UNSAT", b"unsat", b"cnf 0"), UNSAT),
    b"OPTIMUM FOUND": OPTIMAL,
    b"sat": SAT,
}
_OBJECTIVE, _ERROR = b"o", b"(error"
# A newline is found many times faster than `^`.
_DIMACS_LINE = re.compile(
    rb"\n(?:s +)?(o(?= +-?\d)|cnf (?:-1|0|1)\b|(?:(?:UN)?SAT(?:ISFIABLE)?|OPTIMUM FOUND|(?:un)?sat"
    rb"|UNKNOWN|UNSUPPORTED|INDET(?:ERMINATE)?|TIMEOUT|unknown|timeout)(?=[ \t]*$))",
    re.MULTILINE,
)
_SMTLIB_LINE = re.compile(
    rb"\n(\(error\b|(?:(?:un)?sat|unknown|timeout|memout)(?=[ \t]*$))", re.MULTILINE
)
_NO_COMMENT = re.compile(rb"^(?!c\b|;|[ \t]*$)", re.MULTILINE)
_BY_STATUS = {10: SAT, 20: UNSAT, 30: OPTIMAL}
# clasp adds 1 if it was interrupted, and 20 if it searched to the end.
_FOUND_STATUSES = (0, 10, 11, 30)


def format_of(path: str) -> Format | None:
    """By its content, or else by its name."""
    named = _EXTENSIONS.get(PurePath(compression.SUFFIX.sub("", path)).suffix.lower())
    content = compression.head(path).removeprefix(b"\xef\xbb\xbf")
    if not (line := _FIRST_LINE.search(content)):
        return named
    found = next((known for known, start in _STARTS.items() if start.match(line[1])), None)
    if line[1][:1].isdigit() and not re.search(rb"\nh\s", content):
        return named  # it could be any table of numbers
    return found or named


def read(known: Format | None, outputs: Sequence[str], status: int) -> Reading:
    """A program that prints something else, as a compressor does, is taken for no solver."""
    if known is None:
        return Reading()
    reading = _smtlib(outputs) if known is Format.SMTLIB else _dimacs(known, outputs, status)
    if reading.verdict or reading.objection:
        return reading
    speaks = any(_NO_COMMENT.search(block) for output in outputs for block in blocks(output))
    return Reading(is_silent=not speaks)


def _dimacs(known: Format, outputs: Sequence[str], status: int) -> Reading:
    last, has_objective = b"", False
    for word in _words(_DIMACS_LINE, outputs):
        if word == _OBJECTIVE:
            has_objective = True
        else:
            last = word
    verdict = _WORDS.get(last, "") if last else _BY_STATUS.get(status, "")
    if last == b"sat" and known is Format.MAXSAT:
        verdict = OPTIMAL  # z3's word for it
    elif (verdict == SAT and known is Format.MAXSAT) or (has_objective and verdict in (SAT, "")):
        verdict = FEASIBLE
    if not verdict:
        return Reading(objection=_gave_up(last) if last else "")
    return Reading(verdict, (0, 20) if verdict == UNSAT else _FOUND_STATUSES)


def _smtlib(outputs: Sequence[str]) -> Reading:
    """A script may ask several questions. All must be answered, and the last is the verdict."""
    verdict, has_error = "", False
    for word in _words(_SMTLIB_LINE, outputs):
        if word == _ERROR:
            has_error = True
        elif word not in _WORDS:
            return Reading(objection=_gave_up(word))
        elif has_error:  # z3 skips a command that it cannot read, and answers without it
            verdict = ""
            break
        else:
            verdict = _WORDS[word]
    if has_error and not verdict:
        return Reading(objection="reported an error")
    # An error after the verdict, as from `get-model` after `unsat`, takes nothing from it.
    return Reading(verdict, (0, 1) if has_error else (0,))


def _gave_up(word: bytes) -> str:
    return f"gave up ({word.decode()})"


def _words(line: re.Pattern[bytes], outputs: Sequence[str]) -> Iterator[bytes]:
    for output in outputs:
        for block in blocks(output):
            yield from line.findall(b"\n" + block)
