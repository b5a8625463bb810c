"""A local run's CIA and kernel service, as processes."""

import contextlib
import logging
import tempfile
from pathlib import Path
from typing import Self

from yielory.islands.work.run_folder import SECRET, RunFolder
from yielory.protocol.addresses import Address
from yielory.protocol.client import CIAClient
from yielory.protocol.errors import SecretError, YieloryError
from yielory.protocol.security import SECRET_VARIABLE, Secret, find_secret
from yielory.protocol.system.locks import try_lock
from yielory.scripts.launch.lifeline import GRACE_SECONDS
from yielory.scripts.launch.process import ChildProcess, stop_all

log = logging.getLogger(__name__)

_MAX_RESTARTS = 100
# A Unix socket's path holds about a hundred characters.
_LONGEST_SOCKET_FOLDER = 70


class Services:
    """Starts both at once. `connect` waits for the CIA; nothing waits for the kernel service."""

    def __init__(
        self, folder: RunFolder, bind: str, secret_file: Path | None, dashboard: bool, kernels: bool
    ) -> None:
        self.logs = folder.path / "logs"
        self.logs.mkdir(exist_ok=True)
        self.address = self.bound = bind
        self.dashboard: str | None = None
        self.secret = find_secret(secret_file)
        # A secret of its own making would shut out the other machines that such a bind is for.
        if self.secret is None and Address.parse(bind).is_local:
            secret_file = folder.path / SECRET
            try:
                self.secret = find_secret(secret_file)
            except SecretError:  # absent or damaged; nothing stored depends on it
                self.secret = Secret.generate()
                self.secret.write(secret_file)
        self.secret_file = secret_file
        self._arguments = [f"--out={folder.path}"]
        self._arguments += [f"--secret-file={secret_file}"] if secret_file else []
        self._arguments += [] if dashboard else ["--no-dashboard"]
        self._has_dashboard = dashboard
        self._restarts = 0

        self._stack = contextlib.ExitStack()
        roomy = len(tempfile.gettempdir()) <= _LONGEST_SOCKET_FOLDER
        private = tempfile.TemporaryDirectory(prefix="yielory-", dir=None if roomy else "/tmp")
        self._kernels_address = f"ipc://{self._stack.enter_context(private)}/kernels"
        self.environment = {"YIELORY_KERNELS": self._kernels_address} if kernels else {}
        if self.secret:
            self.environment[SECRET_VARIABLE] = self.secret.reveal()
        # The CIA of a launcher that was killed a moment ago may still be closing its store.
        if lock := try_lock(folder.path / "cia.lock", GRACE_SECONDS):
            lock.close()
        self._cia = self._start_cia(bind)
        self._kernels = self._start_kernels() if kernels else None

    def connect(self) -> CIAClient:
        with contextlib.suppress(YieloryError):
            self._read_cia_addresses()
        if (self._cia.status or 0) > 0:
            raise YieloryError(self._cia.error() or f"the CIA did not start; see {self._cia.log}")
        self._restart_cia()
        client = CIAClient(self.address, self.secret, timeout=10.0, revive=self._restart_cia)
        return self._stack.enter_context(client)

    def restart_dead(self) -> None:
        """Restart a service that has died. The islands work on meanwhile."""
        self._restart_cia()
        if self._kernels and self._kernels.status is not None:
            failure = self._permanent_failure(self._kernels)
            self._kernels = None if failure else self._start_kernels()
            if failure:
                log.warning("%s", failure)  # only a task that uses it will fail

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            stop_all(filter(None, [self._cia, self._kernels]))

    def _restart_cia(self) -> bool:
        has_died = self._cia.status is not None
        while self._cia.status is not None:
            if failure := self._permanent_failure(self._cia):
                raise YieloryError(failure)
            self._cia = self._start_cia(self.bound)
            with contextlib.suppress(YieloryError):  # it has ended again, and the loop asks why
                self._read_cia_addresses()
        return has_died

    def _permanent_failure(self, service: ChildProcess) -> str | None:
        self._restarts += 1
        if (service.status or 0) > 0 or self._restarts > _MAX_RESTARTS:
            return f"{service.name} has stopped: {service.error() or f'see {service.log}'}"
        log.warning("%s ended unexpectedly; starting it again", service.name)
        return None

    def _read_cia_addresses(self) -> None:
        self.bound = self._cia.read_line("listening on ")
        self.address = str(Address.parse(self.bound).from_this_machine())
        if self._has_dashboard:
            self.dashboard = self._cia.read_line("dashboard at ")

    def _start_cia(self, bind: str) -> ChildProcess:
        arguments = ["cia", f"--bind={bind}", *self._arguments]
        return ChildProcess(
            "the CIA", arguments, self.logs / "cia.log", self.environment, pipes_output=True
        )

    def _start_kernels(self) -> ChildProcess:
        arguments = ["kernels", f"--bind={self._kernels_address}"]
        return ChildProcess(
            "the kernel service", arguments, self.logs / "kernels.log", self.environment
        )
