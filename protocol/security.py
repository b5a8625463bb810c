"""The one shared secret, and the CURVE keys derived from it."""

import hashlib
import os
import secrets
from pathlib import Path
from typing import Literal, NoReturn

from yielory.protocol.errors import SecretError
from yielory.protocol.system.files import atomic_write

SECRET_VARIABLE = "YIELORY_SECRET"
MIN_SECRET_LENGTH = 16


class Secret:
    """Keeps the secret out of logs, tracebacks and pickles."""

    def __init__(self, text: str, origin: str = "the secret") -> None:
        self._text = text.strip()
        if len(self._text) < MIN_SECRET_LENGTH:
            raise SecretError(
                f"{origin} has fewer than {MIN_SECRET_LENGTH} characters; "
                "make one with `yielory secret`"
            )

    @classmethod
    def generate(cls) -> "Secret":
        return cls(secrets.token_hex(32))

    def reveal(self) -> str:
        return self._text

    def derive(self, purpose: Literal["server", "client", "dashboard"]) -> bytes:
        key = hashlib.blake2b(os.fsencode(self._text)).digest()
        return hashlib.blake2b(f"yielory {purpose}".encode(), key=key, digest_size=32).digest()

    def write(self, path: Path) -> None:
        """Store it where only this user can read it."""
        with atomic_write(path, "w", permissions=0o600) as file:
            file.write(self._text + "\n")

    def __repr__(self) -> str:
        return "Secret(...)"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a secret never travels; set {SECRET_VARIABLE} on the other side")


def find_secret(path: str | os.PathLike[str] | None = None) -> Secret | None:
    """The secret in `path` if one is given, otherwise the one in the environment, if any."""
    if path is None:
        text = os.environ.get(SECRET_VARIABLE)
        return Secret(text, SECRET_VARIABLE) if text else None
    try:
        return Secret(Path(path).read_text(encoding="utf-8-sig"), f"the secret in {path}")
    except OSError as error:
        raise SecretError(f"cannot read the secret file {path}: {error.strerror}") from None
    except UnicodeError:
        raise SecretError(f"the secret file {path} is not UTF-8 text") from None
