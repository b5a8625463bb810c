"""Brings the answers that a worker reports into the run's folder."""

import logging
from collections.abc import Callable
from pathlib import Path

from distributed import Client

from yielory.islands.work.fingerprints import confirm, content_digest, fingerprint
from yielory.islands.work.instances import FixedSet
from yielory.islands.work.result import Result
from yielory.protocol.errors import YieloryError
from yielory.scripts.launch.dask.messages import InstanceRef, Report
from yielory.scripts.launch.dask.plugin import read_piece

log = logging.getLogger(__name__)


def fetch_files(
    client: Client, report: Report, folder: Path, is_wanted: Callable[[], bool]
) -> bool:
    """False if the worker is gone, or they are no longer wanted."""

    def next_piece(remote: Path, offset: int) -> bytes | None:
        try:
            pieces = client.run(read_piece, remote, offset, workers=[report.worker])
        except OSError as error:
            log.warning("an answer could not be fetched from %s: %s", report.island, error)
            return None
        return pieces[report.worker] if is_wanted() else None

    for name, content in report.files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
            continue
        with path.open("wb") as file:
            while piece := next_piece(content, file.tell()):
                file.write(piece)
        if piece is None:
            path.unlink()
            return False
    return True


def for_our_copy(result: Result, ref: InstanceRef, instances: FixedSet) -> Result:
    """A worker's copy of a file may have any date, and must have the same content."""
    if result.solved and result.fingerprint and (own := instances[ref.position]).path:
        if result.version == ref.version and own.version != ref.version:
            return result  # ours has changed since, and a resume will solve it again
        # A file on a shared disk is confirmed without being read again.
        if ours := confirm(own.path, result.fingerprint) or fingerprint(own.path):
            if content_digest(ours) != content_digest(result.fingerprint):
                raise YieloryError(
                    f"{result.island}: its copy of {ref.name!r} is not the same as ours"
                )
            result = result._replace(fingerprint=ours)
    return result._replace(version=ref.version)
