"""The default features of a file: its size, its kind, and statistics that suit any format."""

# ruff: noqa: PTH100, PTH118, PTH120, PTH202 (pathlib is slow over 100,000 files)

import os
import re
import string
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from yielory.islands.tasks.programs import compression
from yielory.protocol.limits import MAX_NAME_LENGTH, clip

MAX_KINDS = 24  # of folder, and of extension, that become features
_SAMPLED_FILES = 5000
_COMPRESSED_BYTES = 1 << 14
_CLASSES = {
    "digits": string.digits,
    "letters": string.ascii_letters,
    "spaces": " \t",
    "minus signs": "-",
    "newlines": "\n",
}
_MEMBERS = np.array([[chr(byte) in own for byte in range(256)] for own in _CLASSES.values()], int)
_STATISTICS = (*_CLASSES, "line length", "line spread", "compressibility")


class Kinds(NamedTuple):
    """The folders and the extensions that are common in a set, and tell its files apart."""

    folders: tuple[str, ...]
    extensions: tuple[str, ...]

    @classmethod
    def of(cls, files: Sequence[str]) -> Self:
        return cls(*map(_common, zip(*map(_kinds, sample(files)), strict=True)))


class FileFeatures:
    def __init__(self, kinds: Kinds, folder: Path) -> None:
        self._base = os.path.abspath(folder)
        self._labels = [
            {kind: clip(f"{word}={kind}", MAX_NAME_LENGTH) for kind in common}
            for word, common in zip(("folder", "extension"), kinds, strict=True)
        ]

    def features(self, file: str) -> dict[str, float | None]:
        features: dict[str, float | None] = {"size": self._size(file)}
        for kind, labels in zip(_kinds(file), self._labels, strict=True):
            for label, feature in labels.items():
                features[feature] = float(kind == label)
        return features | statistics(compression.head(os.path.join(self._base, file)))

    def group(self, file: str) -> str:
        """Its folder, or its extension if all share one folder."""
        for kind, labels in zip(_kinds(file), self._labels, strict=True):
            if labels:
                return clip(kind, MAX_NAME_LENGTH) if kind in labels else "other"
        return "all"

    def sort_key(self, file: str) -> tuple[str, int]:
        return self.group(file), self._size(file) or 0

    def _size(self, file: str) -> int | None:
        try:
            return os.path.getsize(os.path.join(self._base, file))
        except (OSError, ValueError):
            return None


def statistics(content: bytes) -> dict[str, float | None]:
    if not content:
        return dict.fromkeys(_STATISTICS)
    data = np.frombuffer(content, np.uint8)
    shares = _MEMBERS @ np.bincount(data, minlength=256) / len(data)
    # A last line counts whether or not it ends.
    ends = np.concatenate(([-1], np.flatnonzero(data[:-1] == ord("\n")), [len(data) - 1]))
    lengths, mean = ends[1:] - ends[:-1], len(data) / (len(ends) - 1)
    spread = max(int(lengths @ lengths) / len(lengths) - mean**2, 0.0) ** 0.5
    part = content[-_COMPRESSED_BYTES:]  # furthest from a header of comments
    values = (*shares.tolist(), mean, spread, len(part) / len(zlib.compress(part, 1)))
    return dict(zip(_STATISTICS, values, strict=True))


def sample(files: Sequence[str]) -> Sequence[str]:
    return files[:: len(files) // _SAMPLED_FILES + 1]


def extension(file: str) -> str:
    """Up to two, as in `.cnf.gz`."""
    found = re.search(r"(\.[^\W\d]\w{0,5}){1,2}$", file)
    return found[0].lower() if found else ""


def _kinds(file: str) -> tuple[str, str]:
    return os.path.dirname(file) or ".", extension(file) or "no extension"


def _common(kinds: Sequence[str]) -> tuple[str, ...]:
    counts = Counter(kinds)
    common = (kind for kind, count in counts.most_common(MAX_KINDS) if count > 1)
    return tuple(sorted(common)) if len(counts) > 1 else ()
