"""What a program writes. Many do not check their writes, so a full disk must be noticed here."""

import contextlib
import fcntl
import os
import shutil
import sys
import termios
import time
from pathlib import Path

from yielory.protocol.errors import StoreError
from yielory.protocol.system.files import cannot_write, require_space

_PIPE_BYTES = 1 << 20
# Longer than the time between any island's checks.
_LINGER_SECONDS = 0.25


class Output:
    """The files of one attempt. They are deleted with it, unless they were stored."""

    def __init__(self, stem: str, empty_logs: list[str]) -> None:
        self.answer = f"{stem}.out"
        self._full_disk: StoreError | None = None
        # Creating a file is a tenth of a short run, so one that stayed empty is used again.
        self._empty_logs = empty_logs
        try:
            self.log = empty_logs.pop()
        except IndexError:
            self.log = f"{stem}.log"

    def check_space(self) -> None:
        try:
            require_space(Path(self.answer).parent)
        except StoreError as error:
            self._full_disk = error

    def require_space(self) -> None:
        """Raises if the disk has been seen full, since what the program wrote may then be cut."""
        self.check_space()
        if self._full_disk:
            time.sleep(_LINGER_SECONDS)  # deleting our files would hide it from other islands
            raise self._full_disk

    def make_regular(self, folder: Path) -> bool:
        """Replace an answer that is a link by a copy. False if there is no answer."""
        answer = source = Path(self.answer)
        if answer.is_symlink():
            # `ln -s {} {answer}` means a name that starts in the program's directory.
            source = answer.resolve() if answer.exists() else folder / answer.readlink()
        if not source.is_file():
            return False
        if source != answer or answer.stat().st_nlink > 1:
            try:
                Path(shutil.copyfile(source, f"{answer}.copy")).replace(answer)
            except OSError as error:
                raise cannot_write(answer, error) from error
        return True

    def store(self, stem: Path) -> Path:
        if Path(self.log).stat().st_size:
            shutil.move(self.log, f"{stem}.log")
        else:
            Path(f"{stem}.log").unlink(missing_ok=True)  # from an attempt that was not stored
        return Path(shutil.move(self.answer, f"{stem}.out"))

    def __del__(self) -> None:
        with contextlib.suppress(OSError):
            Path(self.answer).unlink(missing_ok=True)
            if (log := Path(self.log)).stat().st_size:
                log.unlink()
            else:
                self._empty_logs.append(self.log)


class OutputCopier:
    """A pipe into a file. We do the writing, so no failure of it goes unseen."""

    def __init__(self, path: str) -> None:
        self._file = Path(path).open("wb", buffering=0)  # noqa: SIM115
        self.read_end, self.write_end = os.pipe()
        os.set_blocking(self.read_end, False)
        with contextlib.suppress(AttributeError, OSError):  # only faster, and only on Linux
            fcntl.fcntl(self.read_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def copy(self) -> int:
        """All that is in the pipe now. Returns how many bytes that was."""
        waiting = fcntl.ioctl(self.read_end, termios.FIONREAD, bytes(4))
        data = memoryview(os.read(self.read_end, int.from_bytes(waiting, sys.byteorder)))
        size = len(data)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            time.sleep(_LINGER_SECONDS)
            raise cannot_write(self._file.name, error) from error
        return size

    def close(self) -> None:
        os.close(self.read_end)
        os.close(self.write_end)
        self._file.close()
