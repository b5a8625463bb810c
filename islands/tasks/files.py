"""The files that describe a task, and those that mark the folder of a run."""

from pathlib import Path

from yielory.protocol.errors import InputError

MAX_FILE_BYTES = 1 << 30
# A folder with both holds a run, and its files are never a task's inputs.
MANIFEST, MANIFEST_LOCK = "run.json", "islands/manifest.lock"
PORTFOLIO = "portfolio.json"


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 text (line {line}); save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it holds zero bytes); save it as UTF-8")
    return text
