"""Going on in a run's folder after a command was mended, or the timeout was raised.

Totals under the old settings cannot be added to those under the new. So the CIA's store is set
aside, and a new one starts from the runs that still hold.
"""

import itertools
import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from yielory.islands.tasks.task import ALGORITHM_ASPECT, Task
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import SUMMARY, RunFolder
from yielory.protocol.errors import InputError
from yielory.protocol.messages import Lesson, Shared, TaskInfo
from yielory.protocol.system.locks import try_lock
from yielory.scripts.launch.lifeline import GRACE_SECONDS

EARLIER = "earlier"


@dataclass(frozen=True)
class Revision:
    old: TaskInfo
    new: TaskInfo  # the same but for the timeout and the commands
    mended: list[str]

    def __str__(self) -> str:
        changes = [f"the command of {name} has changed" for name in self.mended]
        changes += ["the timeout is longer"] * (self.old.timeout != self.new.timeout)
        return " and ".join(changes)


def find_revision(folder: RunFolder, old: TaskInfo, task: Task) -> Revision | None:
    """None if nothing has changed that results can outlast."""
    given, definition = task.info, dict(old.definition)
    if not task.is_fixed or task.hindsight is not None:
        return None
    mended = []
    for name in task.algorithms:
        aspect = ALGORITHM_ASPECT + name
        if aspect in given.definition and old.difference(
            replace(old, definition={aspect: given.definition[aspect]})
        ):
            mended.append(name)
            definition[aspect] = given.definition[aspect]
    if len(mended) == len(task.algorithms) and _solved_everything(folder):
        return None  # nothing needed mending: it is another job, which would get this one's answers
    new = replace(old, definition=definition)
    if (given.timeout or math.inf) > (old.timeout or math.inf):
        new = replace(new, timeout=given.timeout, penalty=given.penalty)
    return Revision(old, new, mended) if new != old else None


def revise(folder: RunFolder, ledger: Ledger, revision: Revision, seed: int) -> Lesson | None:
    """Returns what was learned. It can be repeated after a crash, as the manifest changes last."""
    from yielory.cia.storage.store import STORE_NAME, Store

    # The processes of a launcher that was killed a moment ago may still be ending.
    if lock := try_lock(folder.path / "cia.lock", GRACE_SECONDS):
        lock.close()
    if not ledger.is_alone:
        raise InputError(f"{revision}, but islands are still using {folder.path}; stop them first")
    lesson = None
    with Store(folder.path) as store:  # closing it leaves one plain file
        if record := store.state().tasks.get(revision.old.name):
            lesson = Lesson(revision.new, _without(record.pool.since(0, -1), revision.mended))
    ledger.forget_unsolved()
    ledger.forget_batches()
    place = _new_folder(folder.path / EARLIER)
    for path in folder.path.glob(f"{STORE_NAME}*"):
        path.rename(place / path.name)
    folder.write_manifest(revision.new, seed)
    return lesson


def _solved_everything(folder: RunFolder) -> bool:
    try:
        summary = json.loads((folder.path / SUMMARY).read_bytes())
        return not (summary["left"] or summary["unsolved_count"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _without(shared: Shared, algorithms: Collection[str]) -> Shared:
    runs = shared.runs
    stays = np.array([name not in algorithms for name in runs.algorithms], bool)
    kept = stays[runs.rows["algorithm"]]
    rows, features = runs.rows[kept].tobytes(), runs.features[kept].tobytes()
    runs = replace(runs, packed_rows=rows, packed_features=features)
    return Shared(runs, shared.islands, shared.origins[kept].tobytes())


def _new_folder(parent: Path) -> Path:
    path = next(path for n in itertools.count(1) for path in [parent / str(n)] if not path.exists())
    path.mkdir(parents=True)
    return path
