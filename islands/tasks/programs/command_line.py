"""A command with placeholders, filled in so that a file's name is never read as code."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from yielory.islands.tasks.programs import shell_words
from yielory.protocol.errors import InputError

FILE, PLAIN, ANSWER, LIMIT = "{}", "{plain}", "{answer}", "{limit}"
INPUTS = (FILE, PLAIN)
VARIABLES = {FILE: "yielory_file", PLAIN: "yielory_plain", ANSWER: "yielory_answer"}
# `${limit}` is a shell's own variable.
PLACEHOLDER = re.compile(r"\{\}|\{answer\}|(?<!\$)\{(?:plain|limit)\}")

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
OPERATOR = re.compile(r"\|\|?|&&?|;|\d?[<>].*|&>.*")
SHELL_TOKEN = re.compile(rf"\\.|{PLACEHOLDER.pattern}|.", re.DOTALL)
LOOKS_LIKE_CODE = re.compile(r"""[\s'"();]""")
HARMLESS_NAME = re.compile(r"[\w./+,=:@-]+")


class UnsafeNameError(Exception):
    """A file whose name would become part of a program's source text."""


class CommandLine:
    """`{}` is the instance's file, `{plain}` the same decompressed, `{answer}` a file for the
    answer, and `{limit}` the attempt's whole seconds.

    With `< {}` the file is the standard input. Without `{}` it is the last argument, unless this
    command `checks_answer`: then it could check the file in place of the answer.
    """

    def __init__(
        self, command: str | Sequence[str], folder: Path, role: str, checks_answer: bool = False
    ) -> None:
        # `stdin` is the placeholder that is the standard input, if one is.
        words, self.stdin = (
            _split(command, role) if isinstance(command, str) else (list(command), "")
        )
        self.text = shlex.join([*words, "<", self.stdin] if self.stdin else words)
        if not words or any("\0" in word for word in words):
            raise InputError(f"the command of {role} is empty or holds a zero byte")
        self.program = None if PLACEHOLDER.search(words[0]) else _find(words[0], folder, role)
        self._scripts = {
            place
            for place in range(2, len(words))
            if re.fullmatch(r"-[a-z]*c", words[place - 1])
            and any(Path(word).name in SHELLS for word in words[:place])
        }
        self._code = self._scripts | {
            place for place, word in enumerate(words) if LOOKS_LIKE_CODE.search(word)
        }
        arguments = [word for place, word in enumerate(words) if place not in self._code]
        as_arguments = set(PLACEHOLDER.findall(" ".join([*arguments, self.stdin])))
        if PLAIN in as_arguments:
            as_arguments.add(FILE)
        # Where the file is also an argument, braces in code are the code's own: `d = {}`.
        self._in_code = {LIMIT, *VARIABLES.keys() - as_arguments}
        marks = set(PLACEHOLDER.findall(" ".join([*words, self.stdin])))
        self.has_answer, self.has_plain = ANSWER in marks, PLAIN in marks
        self.has_limit = LIMIT in marks
        if checks_answer and self.stdin and not self.has_answer:
            raise InputError(f"the command of {role} never sees the answer; give it {ANSWER}")
        if not checks_answer and marks.isdisjoint(INPUTS):
            words.append(FILE)
        self._words = words

    def fill(self, file: str, answer: str = "", plain: str = "", limit: int = 0) -> list[str]:
        values = {
            FILE: _as_argument(file),
            PLAIN: _as_argument(plain or file),
            ANSWER: answer,
            LIMIT: str(limit),
        }
        return [
            self._fill_word(place, word, values) if "{" in word else word
            for place, word in enumerate(self._words)
        ]

    def _fill_word(self, place: int, word: str, values: Mapping[str, str]) -> str:
        if place not in self._code:
            return PLACEHOLDER.sub(lambda match: values[match[0]], word)
        used = {mark: values[mark] for mark in sorted(self._in_code) if mark in word}
        if place in self._scripts:
            return _with_variables(word, used)
        if not all(map(HARMLESS_NAME.fullmatch, used.values())):
            raise UnsafeNameError(
                "this file's name cannot safely be put inside code; give {} as its own argument"
            )
        return PLACEHOLDER.sub(lambda match: used.get(match[0], match[0]), word)


def _split(command: str, role: str) -> tuple[list[str], str]:
    """The words, and the placeholder of a last `< {}` or `< {plain}`."""
    try:
        words = shell_words.split(command)
    except ValueError as error:
        raise InputError(f"cannot read the command of {role}: {error}") from error
    stdin = ""
    for mark in INPUTS:
        for ending in (["<", mark], [f"<{mark}"]):
            last = words[-len(ending) :]
            if [word.text for word in last] == ending and last[0].bare[0] == "<":
                words, stdin = words[: -len(ending)], mark
    for word in words:
        if OPERATOR.fullmatch(word.bare):
            raise InputError(
                f"the command of {role} has {word.text!r}, but no shell runs it. What it prints is "
                """kept as the answer; for a pipeline, write sh -c "first {} | second\""""
            )
    texts = [os.path.expanduser(text) if bare[:2] == "~/" else text for text, bare in words]  # noqa: PTH111
    sets_variable = words and re.match(r"[A-Za-z_]\w*=", words[0].text)
    return ["env", *texts] if sets_variable else texts, stdin


def _find(program: str, folder: Path, role: str) -> str:
    if found := shutil.which(str(folder / program) if "/" in program else program):
        return str(Path(found).absolute())
    if not (folder / program).is_file():
        problem = "was not found"
    elif "/" in program:
        problem = "is not executable; run chmod +x on it"
    else:
        problem = f"is not on the PATH; write ./{program}"
    raise InputError(f"the program {program!r} of {role} {problem}")


def _as_argument(file: str) -> str:
    """Programs would take -x for an option, @x for a list, a=b for a setting and a:b for a host."""
    is_plain = file[0] in "/." or (file[0].isalnum() and "=" not in file and ":" not in file)
    return file if is_plain else f"./{file}"


def _with_variables(script: str, values: Mapping[str, str]) -> str:
    """A shell never runs the contents of a variable, so the names reach the script in variables."""
    names = [mark for mark in values if mark in VARIABLES]
    parts = [f"{VARIABLES[mark]}={shlex.quote(values[mark])}; " for mark in names]
    quote = ""
    for token in SHELL_TOKEN.findall(script):
        if token in names:
            token = f'{quote}"${VARIABLES[token]}"{quote}'
        elif token in values:
            token = values[token]
        elif token in ("'", '"') and quote in ("", token):
            quote = "" if quote else token
        parts.append(token)
    return "".join(parts)
