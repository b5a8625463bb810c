"""The HTML page of the report, which embeds its data, and of the dashboard, which fetches it."""

import base64
import gzip
import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from string import Template

import msgspec

from yielory.cia.estimates.advice import judge_and_advise
from yielory.cia.serving.dashboard.recent_events import KEPT_EVENTS, RecentEvents
from yielory.cia.serving.dashboard.state_view import StateView
from yielory.cia.serving.dashboard.task_view import TaskView, build_view
from yielory.cia.storage.store import StoreReader

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = (
    "elements.js", "charts.js", "answer.js", "islands.js", "lists.js",
    "failures.js", "events.js", "state.js", "status.js", "app.js",
)  # fmt: skip
_PLOTLY = "plotly/package_data/plotly.min.js"
_MIN_EVENTS_PER_TASK = 100


def build_report(folder: Path, task: str | None = None) -> bytes:
    """A run's folder as one self-contained page."""
    return render(stored_views(folder, task))


def stored_views(folder: Path, task: str | None = None) -> list[TaskView]:
    views = []
    with StoreReader(folder) as store, store.frozen():
        tasks = store.tasks(task)
        events = max(_MIN_EVENTS_PER_TASK, KEPT_EVENTS // max(1, len(tasks)))
        for name, record in tasks.items():
            verdict, advice = judge_and_advise(snapshot := record.snapshot(time.time()))
            snapshot = replace(snapshot, summary=verdict.added_to(snapshot.summary))
            (recent := RecentEvents(name)).update(store)
            views.append(build_view(snapshot, advice, recent.select(events), folder))
    return views


def render(views: Sequence[TaskView] | StateView | None = None) -> bytes:
    """A report of these tasks or this state or, without either, the dashboard."""
    plotly = Path(str(distribution("plotly").locate_file(_PLOTLY))).read_bytes()
    script = "\n".join(_read(name) for name in _SCRIPTS)
    # The browser runs these two scripts and no other, and lets them reach nothing but the CIA.
    policy = (
        f"default-src 'none'; script-src {_digest(plotly)} {_digest(script.encode())}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_read("page.html")).substitute(
        policy=policy if views is not None else f"{policy}; connect-src 'self'",
        style=_read("style.css"),
        # Packed, it takes 2 MB and not 5.
        plotly=base64.b64encode(gzip.compress(plotly, compresslevel=3, mtime=0)).decode(),
        script=script,
        # With no "<" left in it, users' text cannot close the element that holds it.
        data=msgspec.json.encode(views).decode().replace("<", r"\u003c"),
    )
    return page.encode()


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _digest(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"
