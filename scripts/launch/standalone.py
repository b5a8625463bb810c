"""`yielory island`: with no launcher, it picks its own folder and name, and writes the index."""

import contextlib
import itertools
import secrets
import socket
from pathlib import Path

from yielory.islands.work import index
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RunFolder, file_name
from yielory.protocol.addresses import Address
from yielory.protocol.errors import InputError, OtherHostError
from yielory.protocol.limits import check_name
from yielory.protocol.security import find_secret
from yielory.scripts.launch.island import IslandProcess


class StandaloneIsland(IslandProcess):
    _unsolved_in_set: int | None = None

    @property
    def unsolved(self) -> int:
        if self.task.hindsight or not self.agent:
            return 0  # in a replay that is a finding, not work left undone
        return self.agent.unsolved if self._unsolved_in_set is None else self._unsolved_in_set

    def _open_folder(self, stack: contextlib.ExitStack) -> None:
        if self.config.out:
            return self._open(self.config.out, stack)
        place = file_name(str(Address.parse(self.config.cia)).removeprefix("tcp://"))
        usual = Path("runs", f"{file_name(self.task.info.name)}-at-{place}")
        # For a host on a shared disk, if another host came first.
        own = Path(f"{usual}-on-{file_name(socket.gethostname())}")
        if not own.exists():
            with contextlib.suppress(OtherHostError), contextlib.ExitStack() as attempt:
                self._open(usual, attempt)
                stack.push(attempt.pop_all())
                return
        self._open(own, stack)

    def _open(self, path: Path, stack: contextlib.ExitStack) -> None:
        self.folder, seed = RunFolder(path), self.config.seed
        if self.task.is_fixed:
            self.seed = self.folder.adopt(self.task.info, seed)
        else:  # nothing but a spool is kept, and the CIA checks whose that is
            (path / "islands").mkdir(parents=True, exist_ok=True)
            self.seed = secrets.randbits(48) if seed is None else seed
        if self.config.name is not None:
            self._take_name(check_name(self.config.name, "an island's name"), 0.3, stack)
        else:
            for number in itertools.count(1):
                with contextlib.suppress(InputError):
                    self._take_name(socket.gethostname() + f"-{number}" * (number > 1), 0.02, stack)
                    break
        self._open_spool(stack)
        if isinstance(self.spool, Ledger):
            stack.callback(self._write_index, self.spool)
            stack.enter_context(index.kept_current(self.folder, self.spool))

    def _write_index(self, ledger: Ledger) -> None:
        index.write(self.folder, ledger)
        self._unsolved_in_set = sum(solved is False for _, solved in ledger.outcomes())

    def _await_start(self) -> None:
        if self._first_sync():  # islands that shared this folder may never be started again
            self.folder.deliver_leftovers(self.config.cia, find_secret(self.config.secret_file))
