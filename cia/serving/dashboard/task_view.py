"""All that the page shows of one task, ready to be sent as JSON."""

from collections.abc import Sequence

import msgspec

from yielory.cia.estimates.advice import Advice
from yielory.cia.history.history import FailureCause, TaskSnapshot
from yielory.cia.history.timeline import TimelinePoint
from yielory.cia.serving.event_text import VERBS, Phrase, event_phrases
from yielory.protocol.limits import clip
from yielory.protocol.messages import Event
from yielory.protocol.summary import Summary

_MAX_EVENT_TEXT = 400


class ChartPoint(msgspec.Struct, array_like=True, gc=False):
    """A timeline point, with the mean cost and the switches since the one before."""

    episode: int
    cost: float
    switches: int
    algorithm: int  # an index into the series' texts, as is the reason
    reason: int
    yielons: float
    credit: float


class Series(msgspec.Struct):
    texts: list[str]
    points: list[ChartPoint]


class EventLine(msgspec.Struct):
    """An event, in words."""

    number: int
    time: float
    kind: str
    island: str
    verb: str
    phrases: list[Phrase]


class TaskView(msgspec.Struct):
    summary: Summary
    began: float
    ended: float
    advice: Advice | None
    timelines: dict[str, Series]
    causes: list[FailureCause]
    events: list[EventLine]  # the newest first


def build_view(snapshot: TaskSnapshot, advice: Advice | None, events: Sequence[Event]) -> TaskView:
    return TaskView(
        snapshot.summary,
        snapshot.began,
        snapshot.ended,
        advice,
        {island: _series(timeline) for island, timeline in snapshot.timelines.items()},
        sorted(snapshot.causes, key=lambda cause: -cause.count),
        [_line(event) for event in events],
    )


def _series(timeline: Sequence[TimelinePoint]) -> Series:
    texts = {"": 0}
    points = []
    for before, point in zip([TimelinePoint(), *timeline], timeline, strict=False):
        switches = point.switches - before.switches
        points.append(
            ChartPoint(
                point.episode,
                float(f"{(point.cost - before.cost) / (point.episode - before.episode):.5g}"),
                switches,
                texts.setdefault(point.algorithm, len(texts)),
                texts.setdefault(point.reason, len(texts)) if switches else 0,
                round(point.yielons, 1),
                round(point.credit, 1),
            )
        )
    return Series(list(texts), points)


def _line(event: Event) -> EventLine:
    phrases = [Phrase(role, clip(text, _MAX_EVENT_TEXT)) for role, text in event_phrases(event)]
    return EventLine(event.number, event.time, event.kind, event.island, VERBS[event.kind], phrases)
