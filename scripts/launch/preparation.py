"""Makes a run's folder ready for its islands, whether the run is new or resumed."""

import contextlib
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from yielory.islands.tasks.files import PORTFOLIO
from yielory.islands.tasks.task import Task
from yielory.islands.work.instances import WHOLE, FixedSet
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import (
    DamagedManifestError,
    Manifest,
    RunFolder,
)
from yielory.protocol.errors import InputError
from yielory.protocol.messages import Lesson
from yielory.protocol.system.locks import try_lock
from yielory.scripts.launch.config import LaunchOptions
from yielory.scripts.launch.revision import find_revision, revise


class Prepared(NamedTuple):
    folder: RunFolder
    ledger: Ledger | None  # for a fixed set of instances
    seed: int
    resumed: bool
    lesson: Lesson | None  # for the CIA to start from


def prepare(
    options: LaunchOptions,
    task: Task,
    lesson: Lesson | None,
    stack: contextlib.ExitStack,
    say: Callable[[str], None],
) -> Prepared:
    """The folder stays locked until `stack` closes. Only a new run takes the `lesson`."""
    folder = RunFolder(options.out) if options.out else RunFolder.new(task.info.name)
    manifest, revision = _manifest(folder), None
    if manifest:
        revision = find_revision(folder, manifest.task, task)
        folder.require_same(revision.new if revision else manifest.task, task.info)
    resumed = manifest is not None
    folder.path.mkdir(parents=True, exist_ok=True)
    if not (lock := try_lock(folder.path / "run.lock")):
        raise InputError(f"another run is using {folder.path}; stop it or change --out")
    stack.enter_context(lock)
    lesson = None if resumed else lesson
    if manifest and revision:
        with contextlib.closing(Ledger(folder, FixedSet(task))) as earlier:
            lesson = revise(folder, earlier, revision, manifest.seed)
        say(f"Since {revision}, what is unsolved is tried again.")
    seed = folder.adopt(task.info, options.seed)
    if task.portfolio:
        folder.write(PORTFOLIO, task.portfolio(task.info.name))
    ledger = Ledger(folder, FixedSet(task), options.shard or WHOLE) if task.is_fixed else None
    if ledger:
        stack.callback(ledger.close)
        if options.retry_unsolved:
            ledger.forget_unsolved()
    return Prepared(folder, ledger, seed, resumed, lesson)


def _manifest(folder: RunFolder) -> Manifest | None:
    """A damaged one is made again from the CIA's store."""
    try:
        return folder.manifest()
    except DamagedManifestError:
        from yielory.cia.storage.store import STORE_NAME, StoreReader

        if not (folder.is_adopted and (folder.path / STORE_NAME).exists()):
            raise
        with StoreReader(folder.path) as store:
            if not (records := list(store.tasks().values())):
                raise
    folder.write_manifest(records[0].facts.info, secrets.randbits(48))
    return folder.manifest()


def experience_from(path: Path, task: Task) -> Lesson:
    from yielory.cia.storage.store import StoreReader

    with StoreReader(path) as store:
        records = store.state().tasks
    record = records.get(task.info.name)
    if record is None and len(records) == 1:
        (record,) = records.values()
    if record is None or not set(record.pool.algorithms.names) & set(task.algorithms):
        raise InputError(f"the run in {path} learned nothing about this task's algorithms")
    if record.facts.info.unit != task.info.unit:
        units = f"{record.facts.info.unit!r}, not {task.info.unit!r}"
        raise InputError(f"the run in {path} measured its costs in {units}")
    return Lesson(task.info, record.pool.since(0, stream=-1))
