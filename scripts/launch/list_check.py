"""Checks that another process builds the same list of instances, as the other shards must."""

import pickle
import subprocess
import sys

from yielory.islands.tasks.loader import TaskSource
from yielory.islands.work.instances import UNSTABLE_LIST, FixedSet
from yielory.protocol.errors import InputError

_DIFFERS = 3


def require_stable_list(source: TaskSource, instances: FixedSet) -> None:
    other = subprocess.run(
        [sys.executable, "-P", "-m", __name__, instances.digest],
        input=pickle.dumps(source),
        capture_output=True,
    )
    if other.returncode == _DIFFERS:
        raise InputError(UNSTABLE_LIST)


if __name__ == "__main__":
    task = pickle.load(sys.stdin.buffer).load()
    sys.exit(0 if FixedSet(task).digest == sys.argv[1] else _DIFFERS)
