"""A command with placeholders, filled in so that a file's name is never read as code."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from yielory.islands.tasks.programs import shell_words
from yielory.protocol.errors import InputError

FILE, ANSWER = "{}", "{answer}"
VARIABLES = {FILE: "yielory_file", ANSWER: "yielory_answer"}
PLACEHOLDER = re.compile(r"\{\}|\{answer\}")

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
OPERATOR = re.compile(r"\|\|?|&&?|;|\d?[<>].*|&>.*")
SHELL_TOKEN = re.compile(r"\\.|\{\}|\{answer\}|.", re.DOTALL)
LOOKS_LIKE_CODE = re.compile(r"""[\s'"();]""")
HARMLESS_NAME = re.compile(r"[\w./+,=:@-]+")


class UnsafeNameError(Exception):
    """A file whose name would become part of a program's source text."""


class CommandLine:
    """`{}` is the instance's file, and `{answer}` a file for the answer.

    With `< {}` the file is the standard input. Without `{}` it is the last argument, unless this
    command `checks_answer`: then it could check the file in place of the answer.
    """

    def __init__(
        self, command: str | Sequence[str], folder: Path, role: str, checks_answer: bool = False
    ) -> None:
        words, self.reads_input = (
            _split(command, role) if isinstance(command, str) else (list(command), False)
        )
        self.text = shlex.join(words + ["<", FILE] * self.reads_input)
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
        plain = " ".join(word for place, word in enumerate(words) if place not in self._code)
        plain += FILE * self.reads_input
        # Where the file is also an argument, braces in code are the code's own: `d = {}`.
        self._in_code = {mark for mark in VARIABLES if mark not in plain}
        self.has_answer = any(ANSWER in word for word in words)
        if checks_answer and self.reads_input and not self.has_answer:
            raise InputError(f"the command of {role} never sees the answer; give it {ANSWER}")
        if not (checks_answer or self.reads_input or any(FILE in word for word in words)):
            words.append(FILE)
        self._words = words

    def fill(self, file: str, answer: str = "") -> list[str]:
        values = {FILE: _as_argument(file), ANSWER: answer}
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


def _split(command: str, role: str) -> tuple[list[str], bool]:
    """The words, and whether they end in `< {}`."""
    try:
        words = shell_words.split(command)
    except ValueError as error:
        raise InputError(f"cannot read the command of {role}: {error}") from error
    reads_input = False
    for ending in (["<", FILE], [f"<{FILE}"]):
        last = words[-len(ending) :]
        if [word.text for word in last] == ending and last[0].bare[0] == "<":
            words, reads_input = words[: -len(ending)], True
    for word in words:
        if OPERATOR.fullmatch(word.bare):
            raise InputError(
                f"the command of {role} has {word.text!r}, but no shell runs it. What it prints is "
                """kept as the answer; for a pipeline, write sh -c "first {} | second\""""
            )
    texts = [os.path.expanduser(text) if bare[:2] == "~/" else text for text, bare in words]  # noqa: PTH111
    sets_variable = words and re.match(r"[A-Za-z_]\w*=", words[0].text)
    return ["env", *texts] if sets_variable else texts, reads_input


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
    parts = [f"{VARIABLES[mark]}={shlex.quote(value)}; " for mark, value in values.items()]
    quote = ""
    for token in SHELL_TOKEN.findall(script):
        if token in values:
            token = f'{quote}"${VARIABLES[token]}"{quote}'
        elif token in ("'", '"') and quote in ("", token):
            quote = "" if quote else token
        parts.append(token)
    return "".join(parts)
