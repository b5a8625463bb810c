"""A run's folder as one self-contained page."""

import time
from pathlib import Path

from yielory.cia.estimates.advice import advise
from yielory.cia.history.snapshot import Snapshot
from yielory.cia.serving.dashboard.page import render
from yielory.cia.serving.dashboard.picture import compose
from yielory.cia.storage.store import StoreReader

_EVENTS_IN_ALL = 2_000
_FEWEST_EVENTS = 100


def build_report(folder: Path, task: str | None = None) -> bytes:
    pictures = []
    with StoreReader(folder) as store, store.frozen():
        tasks = store.tasks(task)
        events = max(_FEWEST_EVENTS, _EVENTS_IN_ALL // max(1, len(tasks)))
        for name, record in tasks.items():
            record.update_ranking(time.time())
            snapshot = Snapshot.of(record, time.time())
            pictures.append(compose(snapshot, advise(snapshot), store.recent_events(name, events)))
    return render(pictures)
