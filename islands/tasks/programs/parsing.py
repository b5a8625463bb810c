"""Numbers and messages in what a program printed, read in bounded memory."""

import contextlib
import json
import math
import os
import re
from pathlib import Path

from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_FEATURES, MAX_NAME_LENGTH, clip

BLOCK_BYTES = 1 << 20
MESSAGE_BYTES = 300
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
UNKNOWN = ("?", "na", "nan", "null", "none")


def last_line(file: str) -> str:
    try:
        with Path(file).open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - MESSAGE_BYTES, 0))
            return stream.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
    except OSError:
        return ""


def cost_pattern(text: str) -> re.Pattern[bytes]:
    """Its first group is the number. A pattern with no group is the label before the number."""
    try:
        pattern = re.compile(text.encode(), re.MULTILINE)
        if not pattern.groups:
            pattern = re.compile(rf"{text}[ \t:=]*({NUMBER})".encode(), re.MULTILINE)
    except re.error as error:
        raise InputError(f"the cost pattern {text!r} is no regular expression: {error}") from error
    return pattern


def last_number(pattern: re.Pattern[bytes], file: str) -> float | None:
    """The last match, since an optimiser prints ever better values as it goes."""
    found = None
    with Path(file).open("rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            for match in pattern.finditer(block + stream.readline(BLOCK_BYTES)):
                found = match[1]
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(number := float(found)):  # type: ignore[arg-type]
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
