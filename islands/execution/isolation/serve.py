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
    Frames,
    Pickler,
    dumps,
    loads,
    receive,
    send,
)
from yielory.islands.execution.isolation.shared_memory import SharedBuffers
from yielory.islands.execution.isolation.worker_state import Arguments, OwnSelector, WorkerState
from yielory.protocol.system import forking


class FileFinder:
    """The last resort of an import: modules that the caller loaded by path, such as a task file."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self.files:
            return spec_from_file_location(name, self.files[name])
        if any(known.startswith(f"{name}.") for known in self.files):
            return ModuleSpec(name, None, is_package=True)
        return None


class Server:
    def __init__(self, progress: mmap.mmap, shared: SharedBuffers) -> None:
        self._progress, self._shared = progress, shared
        self._state = WorkerState()
        self._folder = ""
        self._finder = FileFinder()
        sys.meta_path.append(self._finder)

    def answer(self, request: Frames) -> Frames:
        """The reply is (seconds, value, cause of failure, pickled exception)."""
        seconds, stage = 0.0, "the worker could not load the input: "
        try:
            originals: dict[int, memoryview] = {}
            message = loads(request, self._state.objects)
            if isinstance(message, list):  # the sizes of the buffers in shared memory
                buffers, originals = self._shared.read(message)
                message = loads([request[1], *buffers], self._state.objects)
            key, folder, args, kwargs, tracked = message
            request.clear()
            if folder != self._folder:
                os.chdir(folder)
                self._folder = folder
            if kwargs is None:
                stage = "the worker could not load the function: "
                sys.path[:], files, pickled = args
                self._finder.files = files or self._finder.files
                self._state.sync(pickled)
                return dumps((0.0, None, "", None))
            function = OwnSelector.function = self._state.objects[key]
            arguments, stage = Arguments(tracked, originals), ""
            PROGRESS.pack_into(self._progress, 0, began := time.monotonic(), 0.0)
            try:
                value = function(*args, **kwargs)
            finally:
                ended = time.monotonic()
                PROGRESS.pack_into(self._progress, 0, began, ended)
                seconds = ended - began
            stage = "its result cannot be sent back from the worker: "
            return self._state.reply(seconds, value, arguments)
        except BaseException as error:
            cause = "".join(traceback.format_exception_only(error)).strip()
            pickled = None if stage else _pickled_error(error, Pickler(self._state.keys))
            self._state.roll_back()
            return dumps((seconds, None, stage + cause, pickled))


def _pickled_error(error: BaseException, pickler: Pickler) -> Frames | None:
    if not isinstance(error, Exception):
        return None  # SystemExit and the like must not end the caller
    try:
        frames = traceback.format_tb(error.__traceback__)[1:]
        error.add_note("In the worker process:\n" + "".join(frames).rstrip())
        return [bytes(frame) for frame in pickler.dumps(error)]
    except Exception:
        return None


def main(link_fd: int, progress_fd: int, buffers_fd: int) -> None:
    link = socket.socket(fileno=link_fd)
    # The caller learns of a crash when this closes, so no descendant may keep it open.
    link.set_inheritable(False)
    forking.in_child(link.close)
    os.set_inheritable(buffers_fd, False)
    server = Server(mmap.mmap(progress_fd, PROGRESS.size), SharedBuffers(buffers_fd))
    os.close(progress_fd)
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
