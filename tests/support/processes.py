"""Starting `yielory` commands as real processes."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from strays import wait_until

YIELORY = [sys.executable, "-P", "-m", "yielory.scripts.cli"]


class Running:
    """A command in the background. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, command, folder, stem, env):
        self._out, self._err = folder / f".{stem}.out", folder / f".{stem}.err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    def expect(self, pattern, seconds=90):
        """Wait until its output matches, and return the match."""

        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, output := self.stdout + self.stderr)
            assert match or not ended, f"it ended without {pattern!r}:\n{output}"
            return match

        return wait_until(found, seconds)

    def wait(self, seconds=180):
        return self.process.wait(seconds)


class Commands:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._running = []
        self._numbers = itertools.count()

    def start(self, *arguments, env=None, prefix=(), setup=None):
        """`setup` is Python that runs first, to shorten a wait that has no option."""
        program = YIELORY
        if setup:
            program = [*YIELORY[:2], "-c", f"{setup}; from {YIELORY[-1]} import main; main()"]
        command = [*prefix, *program, *map(str, arguments)]
        environment = os.environ | {"COLUMNS": "200"} | (env or {})
        running = Running(command, self.folder, next(self._numbers), environment)
        self._running.append(running)
        return running

    def run(self, *arguments, status=0, env=None):
        running = self.start(*arguments, env=env)
        assert running.wait() == status, running.stdout + running.stderr
        return running

    def json(self, *arguments, status=0, env=None):
        return json.loads(self.run(*arguments, "--json", status=status, env=env).stdout)

    def cia(self, *arguments, bind="127.0.0.1:0", out="cia", env=None):
        """A CIA that is listening; its address is `.address`."""
        running = self.start("cia", "--bind", bind, "--out", out, *arguments, env=env)
        running.address = running.expect(r"listening on (\S+)\n")[1]
        return running

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self._running:
            running.process.kill()
            running.process.wait()
