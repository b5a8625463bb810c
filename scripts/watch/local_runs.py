"""Lets `watch` and `status` find a CIA on this machine, and its secret, without being told."""

import contextlib
import hashlib
import logging
import os
import time
from pathlib import Path

import msgspec
import platformdirs

from yielory.protocol.addresses import Address
from yielory.protocol.errors import UnreachableError
from yielory.protocol.security import Secret, find_secret
from yielory.protocol.system.files import atomic_write
from yielory.protocol.system.locks import is_locked

log = logging.getLogger(__name__)

_KEPT_RUNS = 50


class LocalRun(msgspec.Struct, frozen=True):
    address: str
    folder: str
    secret_file: str | None
    started: float
    version: int = 1

    @property
    def is_live(self) -> bool:
        return is_locked(Path(self.folder, "cia.lock"))


def _registry() -> Path:
    return platformdirs.user_state_path("yielory") / "runs"


def announce(address: str, folder: Path, secret_file: Path | None) -> None:
    run = LocalRun(
        str(Address.parse(address).from_this_machine()),
        str(folder.resolve()),
        str(secret_file.resolve()) if secret_file else None,
        time.time(),
    )
    try:
        _registry().mkdir(mode=0o700, parents=True, exist_ok=True)
        name = hashlib.sha256(os.fsencode(run.folder)).hexdigest()[:16]
        with atomic_write(_registry() / f"{name}.json") as file:
            file.write(msgspec.json.encode(run))
        for path, old in _known_runs()[_KEPT_RUNS:]:
            if not old.is_live:
                path.unlink(missing_ok=True)
    except (OSError, UnicodeError) as error:
        log.info("`yielory watch` will need --cia, since this run cannot be listed: %s", error)


def _known_runs() -> list[tuple[Path, LocalRun]]:
    """The latest first."""
    runs = []
    for path in _registry().glob("*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            runs.append((path, msgspec.json.decode(path.read_bytes(), type=LocalRun)))
    return sorted(runs, key=lambda entry: -entry[1].started)


def latest_run() -> LocalRun | None:
    """The latest that is still running, or else the latest whose folder is still there."""
    runs = [run for _, run in _known_runs() if Path(run.folder).is_dir()]
    return next((run for run in runs if run.is_live), runs[0] if runs else None)


def live_run(address: str | None = None, folder: Path | None = None) -> LocalRun | None:
    """The latest that is running, at this address and in this folder if they are given."""
    wanted = address and Address.parse(address.replace("localhost", "127.0.0.1"))
    for _, run in _known_runs():
        elsewhere = folder and folder.resolve() != Path(run.folder)
        if (not wanted or wanted == Address.parse(run.address)) and not elsewhere and run.is_live:
            return run
    return None


def find_cia(address: str | None, secret_file: Path | None) -> tuple[str, Secret | None]:
    """The address and secret to use: those given, with a running local CIA's for what is not."""
    if run := live_run(address):
        return run.address, find_secret(secret_file or run.secret_file)
    if address is None:
        last = latest_run()
        hint = f" The last run is in {last.folder}." if last else ""
        raise UnreachableError(
            "no CIA is running on this machine; start one with `yielory up` or `yielory cia`, "
            f"or name one with --cia.{hint}"
        )
    return address, find_secret(secret_file)
