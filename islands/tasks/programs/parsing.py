"""Numbers and messages in what a program printed, read in bounded memory."""

import contextlib
import json
import math
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_FEATURES, MAX_NAME_LENGTH, clip

BLOCK_BYTES = 1 << 20
EXCERPT_BYTES = 200
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
UNKNOWN = ("?", "na", "nan", "null", "none")


def excerpt(file: str) -> str:
    """Its head and tail, on one line. The cause of an error may be at either end."""
    try:
        with Path(file).open("rb") as stream:
            head, size = stream.read(EXCERPT_BYTES), stream.seek(0, os.SEEK_END)
            stream.seek(max(size - EXCERPT_BYTES, len(head)))
            data = head + b" ... " * (size > 2 * EXCERPT_BYTES) + stream.read(EXCERPT_BYTES)
    except OSError:
        return ""
    if b"\0" in data:
        return f"{size:,} bytes that are not text"
    lines = (" ".join(line.split()) for line in data.decode(errors="replace").splitlines())
    return " | ".join(filter(None, lines))


def compile_pattern(text: str, role: str) -> re.Pattern[bytes]:
    try:
        return re.compile(text.encode(), re.MULTILINE)
    except (re.error, UnicodeError) as error:
        problem = f"the {role} pattern {text!r} is no regular expression: {error}"
        raise InputError(problem) from error


def cost_pattern(text: str) -> re.Pattern[bytes]:
    """A group is the number. A pattern with no group is the label before the number."""
    pattern = compile_pattern(text, "cost")
    if pattern.groups:
        return pattern
    # Flags must stay in front, and the number follows every alternative.
    flags, label = re.findall(r"(?s)\A((?:\(\?[a-zA-Z]+\))*)(.*)", text)[0]
    return compile_pattern(rf"{flags}(?:{label})[ \t:=]*({NUMBER})", "cost")


def blocks(file: str, whole_lines: bool = False) -> Iterator[bytes]:
    """They end where lines do. `whole_lines` drops a last one that a kill may have cut short."""
    with Path(file).open("rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            block = (block + stream.readline(BLOCK_BYTES)).replace(b"\r\n", b"\n")
            yield block[: block.rfind(b"\n") + 1] if whole_lines else block


def last_match(pattern: re.Pattern[bytes], file: str, whole_lines: bool = False) -> str | None:
    """Its first group that took part, or all of it. An optimiser's last value is its best."""
    last = deque((m for block in blocks(file, whole_lines) for m in pattern.finditer(block)), 1)
    if not last:
        return None
    text: bytes = next((group for group in last[0].groups() if group is not None), last[0][0])
    return text.decode(errors="replace").strip()


def last_number(pattern: re.Pattern[bytes], file: str, whole_lines: bool = False) -> float | None:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(last_match(pattern, file, whole_lines) or "")):
            return number
    return None


def read_features(file: str, instance: str) -> dict[str, float]:
    """JSON; or numbers, each after its name, or under a line of names, or with no names."""
    with Path(file).open("rb") as stream:
        text = stream.read(BLOCK_BYTES).decode(errors="replace")
    pairs: list[tuple[str | None, float]] = []
    try:
        pairs = [(name, _number(str(value))) for name, value in json.loads(text).items()]
    except (AttributeError, ValueError, RecursionError):
        # Tools such as wc repeat the file's name, which must not become a feature's.
        text = re.sub(rf"(?<![^\s'\"])(\./)?{re.escape(instance)}(?![^\s:,'\"])", " ", text)
        words = re.findall(r"""[^\s,;:=\[\]()'"]+""", text)
        names = [word for word in words if not _is_value(word)]
        if words[: len(names)] == names and len(words) == 2 * len(names):
            pairs = list(zip(names, map(_number, words[len(names) :]), strict=True))
        else:
            pairs = [
                (None if _is_value(before) else before, _number(word))
                for before, word in zip(["0", *words], words, strict=False)
                if _is_value(word)
            ]
    features: dict[str, float] = {}
    for place, (name, value) in enumerate(pairs[:MAX_FEATURES]):
        features[clip(name, MAX_NAME_LENGTH) if name and name not in features else f"#{place}"] = (
            value
        )
    return features


def _is_value(word: str) -> bool:
    return bool(re.fullmatch(NUMBER, word)) or word.lower() in UNKNOWN


def _number(word: str) -> float:
    if re.fullmatch(NUMBER, word):
        return float(word)
    return {"True": 1.0, "False": 0.0}.get(word, math.nan)
