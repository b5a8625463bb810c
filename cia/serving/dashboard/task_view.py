"""All that the page shows of one task, ready to be sent as JSON."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from yielory.cia.estimates.advice import Advice
from yielory.cia.history.history import FailureCause, IslandHistory, TaskSnapshot
from yielory.cia.history.switches import Switch
from yielory.cia.history.timeline import TimelinePoint
from yielory.cia.serving.event_text import VERBS, Phrase, event_phrases, is_routine
from yielory.cia.storage.results import read_unsolved
from yielory.protocol.limits import clip
from yielory.protocol.messages import Event, RunEnd
from yielory.protocol.summary import Summary
from yielory.protocol.system.locks import is_locked

_MAX_EVENT_TEXT = 400


class ChartPoint(msgspec.Struct, array_like=True, gc=False):
    """A timeline point, with the mean cost and the switches since the one before."""

    episode: int
    cost: float
    switches: int
    algorithm: int  # an index into the series' texts
    switch: int  # its latest, as an index into the series' switches, or -1
    yielons: float
    credit: float


class ChartSwitch(msgspec.Struct, array_like=True, gc=False):
    episode: int
    time: int
    previous: int  # an index into the series' texts, as are the next two
    algorithm: int
    reason: int
    is_routine: bool


class Series(msgspec.Struct):
    texts: list[str]
    points: list[ChartPoint]
    switches: list[ChartSwitch]  # in order


class EventLine(msgspec.Struct):
    """An event, in words."""

    number: int
    time: float
    kind: str
    island: str
    verb: str
    phrases: list[Phrase]
    is_routine: bool


class TaskView(msgspec.Struct):
    summary: Summary
    began: float
    ended: float
    advice: Advice | None
    timelines: dict[str, Series]
    causes: list[FailureCause]
    events: list[EventLine]  # the newest first
    islands: dict[str, IslandHistory]
    unsolved: int  # now: an instance of a fixed set may have been solved at a later try
    unsolved_causes: list[tuple[str, str]]  # by name, of the first few
    end: RunEnd | None
    folder: str
    has_cia: bool  # false if nothing serves the folder, so that no island is known to be running


def build_view(
    snapshot: TaskSnapshot, advice: Advice | None, events: Sequence[Event], folder: Path
) -> TaskView:
    unsolved = snapshot.unsolved
    if unsolved and snapshot.summary.unsolved:
        unsolved = read_unsolved(folder) or unsolved
    return TaskView(
        snapshot.summary,
        snapshot.began,
        snapshot.ended,
        advice,
        {
            island: _series(timeline, snapshot.notable_switches[island])
            for island, timeline in snapshot.timelines.items()
        },
        sorted(snapshot.causes, key=lambda cause: -cause.count),
        [_line(event) for event in events],
        snapshot.islands,
        len(unsolved.causes) + unsolved.unlisted if unsolved else snapshot.summary.unsolved,
        list(unsolved.causes.items()) if unsolved else [],
        snapshot.end,
        clip(str(folder.absolute())),
        is_locked(folder / "cia.lock"),
    )


def _series(timeline: Sequence[TimelinePoint], notable: Sequence[Switch]) -> Series:
    texts: dict[str, int] = {}

    def number(text: str) -> int:
        return texts.setdefault(text, len(texts))

    known = {s.episode: s for s in [*(point.switch for point in timeline), *notable] if s}
    places = {episode: place for place, episode in enumerate(sorted(known))}
    switches = [
        ChartSwitch(
            s.episode,
            int(s.time),
            number(s.previous),
            number(s.algorithm),
            number(s.reason),
            s.is_routine,
        )
        for s in map(known.__getitem__, places)
    ]
    points = [
        ChartPoint(
            point.episode,
            float(f"{(point.cost - before.cost) / (point.episode - before.episode):.5g}"),
            point.switches - before.switches,
            number(point.algorithm),
            places[point.switch.episode] if point.switch else -1,
            round(point.yielons, 1),
            round(point.credit, 1),
        )
        for before, point in zip([TimelinePoint(), *timeline], timeline, strict=False)
    ]
    return Series(list(texts), points, switches)


def _line(event: Event) -> EventLine:
    phrases = [Phrase(role, clip(text, _MAX_EVENT_TEXT)) for role, text in event_phrases(event)]
    about = (event.number, event.time, event.kind, event.island)
    return EventLine(*about, VERBS[event.kind], phrases, is_routine(event))
