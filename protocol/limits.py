"""The stated limits of size and time, and the string types that carry them."""

from typing import Annotated

from msgspec import Meta

from yielory.protocol.errors import InputError

MAX_FRAME_BYTES = 8 << 20
# Packed runs in one batch or view. The rest of the frame is for names and notices.
MAX_RUNS_BYTES = 2 << 20
MAX_CONTAINERS = 200_000
MAX_ALGORITHMS = 1_000
MAX_FEATURES = 4_096
MAX_GROUPS = 256
MAX_ISLANDS = 10_000
MAX_TASKS = 256
MAX_NOTICES = 200
MAX_NAME_LENGTH = 200
MAX_TEXT_LENGTH = 2_000
MAX_UNACKNOWLEDGED = 64

HEARTBEAT_SECONDS = 1.0
LOST_AFTER_SECONDS = 4.0

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Timestamp = Annotated[float, Meta(ge=0, le=1e11)]


def clip(text: str, length: int = MAX_TEXT_LENGTH) -> str:
    """Make any string valid for the wire. The middle is cut, as the end often matters most."""
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= length:
        return text
    head = length // 2
    return f"{text[:head]}…{text[head - length + 1 :]}"


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name or clip(name, MAX_NAME_LENGTH) != name:
        raise InputError(
            f"{what} must be text of 1 to {MAX_NAME_LENGTH} characters, not {clip(repr(name), 80)}"
        )
    return str(name)
