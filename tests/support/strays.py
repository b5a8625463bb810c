"""Finding out whether processes that a test caused to exist have ended."""

import time
from pathlib import Path

import psutil


def wait_until(condition, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def recorded_pids(path, count):
    """The first `count` numbers in a file to which processes append their ids."""

    def complete():
        words = Path(path).read_text().split() if Path(path).exists() else []
        return len(words) >= count and [int(word) for word in words]

    return wait_until(complete)


def assert_all_end(pids):
    wait_until(lambda: not any(map(is_alive, pids)), seconds=15)


def descendants(pid):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]
