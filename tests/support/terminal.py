"""Running `yielory` in a real pseudo-terminal, and reading its screen as a person would."""

import contextlib
import os
import pty
import select
import subprocess
import termios

import pyte
from processes import YIELORY
from strays import wait_until


class Terminal:
    def __init__(self, *arguments, columns=120, lines=30, env=None):
        self.screen = pyte.Screen(columns, lines)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._near, far = pty.openpty()
        termios.tcsetwinsize(far, (lines, columns))
        overrides = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")
        inherited = {name: value for name, value in os.environ.items() if name not in overrides}
        self.process = subprocess.Popen(
            [*YIELORY, *map(str, arguments)],
            stdin=far,
            stdout=far,
            stderr=far,
            env=inherited | {"TERM": "xterm-256color", "PYTHONUTF8": "1"} | (env or {}),
        )
        os.close(far)

    @property
    def text(self):
        with contextlib.suppress(OSError):  # the other end has closed
            while select.select([self._near], [], [], 0)[0] and (data := os.read(self._near, 4096)):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def expect(self, text):
        wait_until(lambda: text in self.text, pause=0.05)

    def finish(self):
        """Wait for it to end well, and return what is on the screen."""
        wait_until(lambda: self.text is not None and self.process.poll() is not None, pause=0.05)
        assert self.process.returncode == 0, self.text
        return self.text

    def colours(self):
        return {char.fg for line in self.screen.buffer.values() for char in line.values()}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._near)
