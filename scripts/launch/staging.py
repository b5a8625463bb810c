"""Turns the options of `yielory run` into a task file that each island can load."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import tomli_w

from yielory.islands.tasks.loader import TaskSource
from yielory.islands.tasks.programs.inputs import find_files
from yielory.islands.tasks.programs.settings import AlgorithmSettings, Settings
from yielory.islands.tasks.programs.task import command_task
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.errors import InputError


def as_toml(settings: Settings) -> bytes:
    # In the long form, an algorithm may have the name of a setting.
    algorithms = {
        name: AlgorithmSettings(given)
        if name.lower() in Settings.__struct_fields__ and isinstance(given, str)
        else given
        for name, given in settings.algorithms.items()
    }
    fields = msgspec.to_builtins(msgspec.structs.replace(settings, algorithms=algorithms))
    try:
        return tomli_w.dumps(fields).encode()
    except UnicodeEncodeError as error:
        raise InputError("a command or a name holds bytes that are not UTF-8 text") from error


@dataclass(frozen=True, kw_only=True)
class StagedSource(TaskSource):
    """A task file with its content, so that it can be written again on another machine."""

    settings: Settings
    listing: bytes

    def copy_to(self, folder: Path) -> "StagedSource":
        listing, task_file = folder / "files", folder / "task.toml"
        listing.write_bytes(self.listing)
        settings = msgspec.structs.replace(self.settings, files=[], files_from=str(listing))
        task_file.write_bytes(as_toml(settings))
        return replace(self, spec=str(task_file), settings=settings)


@contextlib.contextmanager
def staged(settings: Settings, out: Path | None) -> Iterator[TaskSource]:
    """Outside the run's folder, which may yet turn out to be another task's or in use.

    The files are listed once, so that all islands agree even if the programs write beside them.
    """
    here, places = Path.cwd(), list(settings.files)
    files = find_files(places, here, leave_out=out)
    is_users_own = out and out.exists() and not RunFolder(out).is_adopted
    if is_users_own and len(find_files(places, here)) > len(files):
        raise InputError(f"some of the files are in {out}; choose an --out that holds none")
    if not files:
        raise InputError(f"there are no files to solve in {', '.join(places[:3]) or 'the list'}")
    with tempfile.TemporaryDirectory(prefix="yielory-") as private:
        listing = os.fsencode("\0".join(files) + "\0")
        del files
        settings = msgspec.structs.replace(settings, directory=str(here))
        source = StagedSource("", settings=settings, listing=listing).copy_to(Path(private))
        command_task(source.settings, here)  # a mistake is reported without the name of our file
        yield source
