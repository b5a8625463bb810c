"""`YIELORY_PIN`, which forces an algorithm. Every choice looks at it, so a test can change it."""

import os
from collections.abc import Collection, Container

from yielory.protocol.errors import InputError

VARIABLE = "YIELORY_PIN"
KEY = os.fsencode(VARIABLE)
# The dictionary behind `os.environ`, whose own lookup would double the time of a settled call.
ENVIRONMENT: Container[bytes] = getattr(os.environ, "_data", os.environb)


def pinned(task: str | None, algorithms: Collection[str]) -> str | None:
    """An entry for the task comes before one that is only a name."""
    text = os.environ.get(VARIABLE, "")
    entries = [text] if text in algorithms else [entry.strip() for entry in text.split(",")]
    for entry in entries:
        if task and entry.startswith(f"{task}="):
            if (name := entry.removeprefix(f"{task}=")) not in algorithms:
                known = ", ".join(algorithms)
                raise InputError(f"{VARIABLE} names {name!r}, which {task} lacks; it has: {known}")
            return name
    return next((entry for entry in entries if entry in algorithms), None)
