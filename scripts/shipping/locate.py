"""Tells a selector's state from a run's folder."""

from pathlib import Path

from yielory.cia.storage.store import STORE_NAME
from yielory.islands.selector.state_file import NAME_IN_FOLDER
from yielory.protocol.errors import InputError


def find_state(path: Path, task: str | None) -> Path | None:
    """The state file that is meant, or None if it is a run's folder."""
    if not path.exists():
        raise InputError(f"{path} holds no run or state: there is no such file or folder")
    if path.is_dir():
        if (path / STORE_NAME).exists() or not (path / NAME_IN_FOLDER).is_file():
            return None
        path /= NAME_IN_FOLDER
    elif path.name == STORE_NAME:
        raise InputError(f"{path} is part of a run; name its folder")
    if task is not None:
        raise InputError(f"--task is for a run's folder, and {path} is a selector's state")
    return path
