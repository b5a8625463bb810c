"""The unsolved instances of a fixed set, from the islands' ledger in a run's folder.

Unlike the batches it has each attempt's cause, and unlike `results.csv` nobody edits it.
"""

import contextlib
import logging
from pathlib import Path

from yielory.cia.history.history import Unsolved
from yielory.protocol.errors import StoreError
from yielory.protocol.limits import clip
from yielory.protocol.system.database import open_database, translated

_LEDGER_FORMAT = 3
_QUERY = "SELECT instance, failures FROM results WHERE NOT solved ORDER BY position"


def read_unsolved(folder: Path) -> Unsolved | None:
    """None if the folder has no ledger that can be read."""
    if not (path := folder / "islands" / "ledger.sqlite").exists():
        return None
    unsolved = Unsolved()
    try:
        with translated(path), contextlib.closing(open_database(path, _LEDGER_FORMAT, None)) as db:
            for instance, failures in db.execute(_QUERY):
                unsolved.add(clip(instance), clip(failures))
    except StoreError as error:
        logging.getLogger("yielory").warning("the causes of failure are left out: %s", error)
        return None
    return unsolved
