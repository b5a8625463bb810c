"""Ends an owner's children and their descendants, even after the owner is killed with SIGKILL.

Run as a script, it reads lines `+PID` and `-PID` until its input closes, which the system does
when the owner dies. It is started by its path, so it imports nothing from this package.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Collection

# Enough for a process that forks during the search; a killed one may linger for a round.
MAX_ROUNDS = 20


def kill_group(leader: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def kill_all(
    leaders: Collection[int],
    marker: str,
    value: str | None,
    since: float,
    older: Collection[int] = (),
) -> None:
    """Kill the leaders' sessions, and any process that left them but inherited `marker`.

    Only processes created after `since`, and not among the `older`, are looked at. A `value` of
    None matches any.
    """
    for leader in leaders:
        kill_group(leader)
    import psutil

    seen = {os.getpid(), *older}
    for _ in range(MAX_ROUNDS):
        found = False
        for pid in set(psutil.pids()) - seen:
            seen.add(pid)
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() < since:
                    continue
                if os.getsid(pid) in leaders or (
                    (held := process.environ().get(marker)) is not None and value in (None, held)
                ):
                    process.kill()
                    found = True
        if not found:
            return


def main(marker: str, since: float) -> None:
    # A scheduler signals every process of a job, and this one must be the last to go.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    leaders: set[int] = set()
    for line in sys.stdin.buffer:
        if (pid := int(line)) > 0:
            leaders.add(pid)
        else:
            leaders.discard(-pid)
    kill_all(leaders, marker, None, since)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
