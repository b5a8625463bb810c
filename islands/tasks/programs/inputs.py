"""The files that are a task's instances."""

# os.path, since pathlib takes five times as long over 100,000 files.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH114, PTH116, PTH118, PTH120, PTH207

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from yielory.islands.tasks.files import MANIFEST, MANIFEST_LOCK
from yielory.protocol.errors import InputError

MAX_FILES = 10_000_000


def find_files(places: Iterable[str], folder: Path, leave_out: Path | None = None) -> list[str]:
    """Each file once, named as it was given. Relative names start from `folder`.

    A place is a file, a folder or a pattern. Folders are searched to any depth, without their
    hidden files and without the folders of runs.
    """
    base = os.path.realpath(folder) + "/"
    excluded = os.path.realpath(leave_out) + "/" if leave_out else "\0"
    real_folders: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
    files = []
    for place in places:
        for name in _expand(place, base):
            head, slash, tail = name.rpartition("/")
            if (real := real_folders.get(head + slash)) is None:
                real = os.path.realpath(os.path.join(base, head + slash)) + "/"
                real_folders[head + slash] = real
            if not real.startswith(excluded) and (real, tail) not in seen:
                seen.add((real, tail))
                files.append(name)
            if len(files) > MAX_FILES:
                raise InputError(f"a task may have at most {MAX_FILES:,} files")
    return files


def names_in(listing: bytes) -> list[str]:
    """One to a line, or separated by zero bytes as `find -print0` writes them."""
    text = os.fsdecode(listing).removeprefix("\ufeff")
    return list(filter(None, text.split("\0") if "\0" in text else re.split(r"\r?\n", text)))


def _expand(place: str, base: str) -> Iterator[str]:
    if "./" in place or "//" in place or place.endswith("/"):
        place = str(Path(place))
    if place.startswith("~/") and not os.path.lexists(base + place):
        place = os.path.expanduser(place)
    try:
        mode = os.stat(os.path.join(base, place) if place else "").st_mode
    except (OSError, ValueError) as error:
        if not glob.has_magic(place):
            reason = getattr(error, "strerror", error)
            raise InputError(f"cannot use the input {place!r}: {reason}") from None
        if not (matches := sorted(glob.glob(place, root_dir=base, recursive=True))):
            raise InputError(f"no file matches {place!r}") from None
        for match in matches:
            if os.path.isfile(path := os.path.join(base, match)) or _is_broken_link(path):
                if not _is_in_run(match, base):
                    yield match
            elif "**" not in place and os.path.isdir(path):
                yield from _walk(match, base, set())
        return
    if stat.S_ISDIR(mode):
        yield from _walk(place, base, set())
    elif stat.S_ISREG(mode):
        yield place
    else:
        raise InputError(f"the input {place!r} is not a regular file, so it cannot be read twice")


def _is_broken_link(path: str) -> bool:
    """It is an instance, so that it is listed as unsolved and not dropped in silence."""
    return os.path.islink(path) and not os.path.exists(path)


def _is_run(path: str) -> bool:
    return os.path.exists(f"{path}/{MANIFEST}") and os.path.exists(f"{path}/{MANIFEST_LOCK}")


def _is_in_run(name: str, base: str) -> bool:
    while (name := os.path.dirname(name)).strip("/"):
        if _is_run(os.path.join(base, name)):
            return True
    return False


def _walk(name: str, base: str, visited: set[str]) -> Iterator[str]:
    path = os.path.realpath(os.path.join(base, name))
    if path in visited or _is_run(path):  # a link can lead back to a folder above
        return
    visited.add(path)
    files, folders = [], []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name[0] != ".":
                    if (entry.is_symlink() and _is_broken_link(entry.path)) or entry.is_file():
                        files.append(entry.name)
                    elif entry.is_dir():
                        folders.append(entry.name)
    except OSError as error:
        raise InputError(f"cannot list the folder {name!r}: {error.strerror}") from error
    prefix = "" if name == "." else name.rstrip("/") + "/"
    yield from (prefix + file for file in sorted(files))
    for folder in sorted(folders):
        yield from _walk(prefix + folder, base, visited)
