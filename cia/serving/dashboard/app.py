"""The dashboard's addresses, as a WSGI application: `/`, `/data`, `/end` and `/metrics`."""

import hmac
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from yielory.cia.estimates.advice import Advice, advise
from yielory.cia.history.history import TaskSnapshot
from yielory.cia.serving.dashboard.final_view import FinalView
from yielory.cia.serving.dashboard.metrics import StateCollector
from yielory.cia.serving.dashboard.page import render, stored_views
from yielory.cia.serving.dashboard.recent_events import RecentEvents
from yielory.cia.serving.dashboard.task_view import build_view
from yielory.cia.state.state import CIAState
from yielory.cia.storage.store import StoreReader

T = TypeVar("T")

# However many pages are open, together they get this share of a core, after a first allowance.
_SHARE_OF_A_CORE = 0.02
_ALLOWANCE_SECONDS = 0.2
# Advice takes longer, so it has a share of its own: old advice is served until that allows new.
_SHARE_FOR_ADVICE = 0.01
_EVENTS = 200
_FIRST_TIMELINES = 8
_MAX_TIMELINES = 32
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


class StateReader(Protocol):
    def __call__(self, read: Callable[[CIAState], T], /) -> tuple[T, float]: ...


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class DashboardApp:
    def __init__(self, read_state: StateReader, folder: Path, token: str) -> None:
        self._read_state, self._folder, self._token = read_state, folder, token.encode()
        self._lock = threading.Lock()
        self._budget_free_at = 0.0
        self._advice: dict[str, Advice | None] = {}
        self._advice_due = 0.0
        self._events: dict[str, RecentEvents] = {}
        self._final = FinalView()

    def finish(self) -> None:
        """Call it once the CIA has closed its store."""
        self._final.publish(lambda: msgspec.json.encode(stored_views(self._folder)))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = self._respond(environ)
        headers = [*_HEADERS, ("Content-Type", response.content_type), ("Allow", "GET, HEAD")]
        start_response(f"{response.status.value} {response.status.phrase}", headers)
        return [b"" if environ["REQUEST_METHOD"] == "HEAD" else response.body]

    def _respond(self, environ: WSGIEnvironment) -> Response:
        query = parse_qs(environ["QUERY_STRING"])
        bearer = environ.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer ")
        if not hmac.compare_digest(query.get("token", [bearer])[0].encode(), self._token):
            message = b"This needs its token. Open the whole address that the CIA printed.\n"
            return Response(message, status=HTTPStatus.FORBIDDEN)
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return Response(b"It is read-only.\n", status=HTTPStatus.METHOD_NOT_ALLOWED)
        match environ["PATH_INFO"]:
            case "/":
                return self._page
            case "/data":
                task, islands = query.get("task", [""])[0], query.get("island", [])
                asked = (task, islands[:_MAX_TIMELINES], query.get("events_of", [""])[0])
                return self._rate_limited(lambda: self._data(*asked))
            case "/end" if "received" in query:
                self._final.confirm()
                return Response(b"")
            case "/end":
                body = self._final.wait(environ["waitress.client_disconnected"])
                return Response(body or b"null", "application/json")
            case "/metrics":
                return self._rate_limited(lambda: self._metrics(environ.get("HTTP_ACCEPT", "")))
        return Response(b"There is no such page.\n", status=HTTPStatus.NOT_FOUND)

    @cached_property
    def _page(self) -> Response:
        return Response(render(), "text/html; charset=utf-8")

    def _rate_limited(self, work: Callable[[], Response]) -> Response:
        """Run one request at a time, delayed so as to keep within the share of a core."""
        with self._lock:
            grace = _ALLOWANCE_SECONDS / _SHARE_OF_A_CORE
            time.sleep(max(0.0, self._budget_free_at - grace - time.monotonic()))
            started = time.thread_time()
            try:
                return work()
            except TimeoutError:
                return Response(b"The CIA is busy.\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
            finally:
                self._charge(time.thread_time() - started)

    def _charge(self, seconds: float) -> None:
        self._budget_free_at = (
            max(self._budget_free_at, time.monotonic()) + seconds / _SHARE_OF_A_CORE
        )

    def _read(self, read: Callable[[CIAState], T]) -> T:
        found, seconds = self._read_state(read)
        self._charge(seconds)
        return found

    def _data(self, task: str, islands: Sequence[str], events_of: str) -> Response:
        def read(state: CIAState) -> tuple[list[str], TaskSnapshot | None]:
            record = state.tasks.get(task) or next(iter(state.tasks.values()), None)
            if record is None:
                return [], None
            # A page that has just opened does not know the islands' names yet.
            shown = islands or list(islice(record.facts.islands, _FIRST_TIMELINES))
            return list(state.tasks), record.snapshot(time.time(), shown)

        tasks, snapshot = self._read(read)
        view = None
        if snapshot:
            recent = self._events.setdefault(snapshot.info.name, RecentEvents(snapshot.info.name))
            with StoreReader(self._folder) as store:
                recent.update(store)
            events = recent.select(_EVENTS, events_of)
            view = build_view(snapshot, self._advise(snapshot), events, self._folder)
        body = msgspec.json.encode({"tasks": tasks, "picture": view})
        return Response(body, "application/json")

    def _advise(self, snapshot: TaskSnapshot) -> Advice | None:
        advice = self._advice.get(snapshot.info.name)
        if advice is None or (
            advice.episodes != snapshot.summary.episodes and time.monotonic() >= self._advice_due
        ):
            started = time.thread_time()
            advice = self._advice[snapshot.info.name] = advise(snapshot)
            seconds = time.thread_time() - started
            self._advice_due = time.monotonic() + seconds / _SHARE_FOR_ADVICE
            self._charge(-seconds)
        return advice

    def _metrics(self, accept: str) -> Response:
        registry = CollectorRegistry()
        registry.register(self._read(lambda state: StateCollector(state, time.time())))
        ProcessCollector(registry=registry)
        encode, content_type = choose_encoder(accept)
        return Response(encode(registry), content_type)
