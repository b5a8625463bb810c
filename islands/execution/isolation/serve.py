"""The inside of a worker process: load functions, call them, and send back what happened."""

import contextlib
import mmap
import os
import socket
import sys
import time
import traceback
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

from yielory.islands.execution.isolation.channel import (
    PROGRESS,
    Packer,
    Parts,
    pack,
    receive,
    send,
    unpack,
)
from yielory.islands.execution.isolation.replica import OWN_SELECTOR, Arguments, Replica
from yielory.protocol.system import forking


class KnownFiles:
    """The last resort of an import: modules that the owner loaded by path, such as a task file."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self.files:
            return spec_from_file_location(name, self.files[name])
        if any(known.startswith(f"{name}.") for known in self.files):
            return ModuleSpec(name, None, is_package=True)
        return None


class Server:
    def __init__(self, progress: mmap.mmap) -> None:
        self._progress = progress
        self._replica = Replica()
        self._folder = ""
        self._known = KnownFiles()
        sys.meta_path.append(self._known)

    def answer(self, request: Parts) -> Parts:
        """The reply is (seconds, value, cause of failure, packed exception)."""
        seconds, stage = 0.0, "the worker could not load the input: "
        try:
            number, folder, args, kwargs, lent = unpack(request, self._replica.objects)
            request.clear()
            if folder != self._folder:
                os.chdir(folder)
                self._folder = folder
            if kwargs is None:
                stage = "the worker could not load the function: "
                sys.path[:], files, packed = args
                self._known.files = files or self._known.files
                self._replica.update(packed)
                return pack((0.0, None, "", None))
            function = OWN_SELECTOR.function = self._replica.objects[number]
            arguments, stage = Arguments(*lent), ""
            PROGRESS.pack_into(self._progress, 0, began := time.monotonic(), 0.0)
            try:
                value = function(*args, **kwargs)
            finally:
                ended = time.monotonic()
                PROGRESS.pack_into(self._progress, 0, began, ended)
                seconds = ended - began
            stage = "its result cannot be sent back from the worker: "
            return self._replica.reply(seconds, value, arguments)
        except BaseException as error:
            cause = "".join(traceback.format_exception_only(error)).strip()
            packed = None if stage else _packed_error(error, self._replica.packer())
            self._replica.undo()
            return pack((seconds, None, stage + cause, packed))


def _packed_error(error: BaseException, packer: Packer) -> Parts | None:
    if not isinstance(error, Exception):
        return None  # SystemExit and the like must not end the owner
    try:
        frames = traceback.format_tb(error.__traceback__)[1:]
        error.add_note("In the worker process:\n" + "".join(frames).rstrip())
        return [bytes(part) for part in packer.pack(error)]
    except Exception:
        return None


def main(link_number: int, progress_number: int) -> None:
    link = socket.socket(fileno=link_number)
    # The owner learns of a crash when this closes, so no descendant may keep it open.
    link.set_inheritable(False)
    forking.in_child(link.close)
    server = Server(mmap.mmap(progress_number, PROGRESS.size))
    os.close(progress_number)
    with contextlib.suppress(EOFError, OSError):
        while True:
            reply = server.answer(receive(link))
            for stream in (sys.stdout, sys.stderr):  # since its end is always a kill
                try:  # noqa: SIM105 (suppress() would show in the time of a call)
                    stream.flush()
                except (AttributeError, OSError, ValueError):
                    pass
            send(link, reply)
            del reply
