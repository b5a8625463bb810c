"""Splitting a command into words as a POSIX shell does. `shlex` keeps the backslash of "\\$"."""

import re
from typing import NamedTuple

_PIECE = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^ \t\r\n\\'"]+""", re.DOTALL)
_WORD = re.compile(rf"""((?:{_PIECE.pattern})+)|[\\'"]""", re.DOTALL)
_CONTINUATION = "\\\n"


class Word(NamedTuple):
    text: str
    bare: str  # with an x for each quoted part, which means nothing to a shell


def split(command: str) -> list[Word]:
    words = []
    for match in _WORD.finditer(command):
        if match[1] is None:
            raise ValueError("no escaped character" if match[0] == "\\" else "no closing quotation")
        if pieces := [piece for piece in _PIECE.findall(match[1]) if piece != _CONTINUATION]:
            bare = "".join("x" if piece[0] in "\\'\"" else piece for piece in pieces)
            words.append(Word("".join(map(_unquote, pieces)), bare))
    return words


def _unquote(piece: str) -> str:
    if piece[0] == '"':
        return re.sub(r'\\(?:([$`"\\])|\n)', r"\1", piece[1:-1])
    return piece[1:-1] if piece[0] == "'" else piece.removeprefix("\\")
