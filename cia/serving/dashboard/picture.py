"""All that the page shows of one task, ready to be sent as JSON."""

from collections.abc import Sequence

import msgspec

from yielory.cia.estimates.advice import Advice
from yielory.cia.history.history import Cause
from yielory.cia.history.snapshot import Snapshot
from yielory.cia.history.timeline import Mark
from yielory.cia.serving.narration import VERBS, Phrase, narrate
from yielory.protocol.limits import clip
from yielory.protocol.messages import Event
from yielory.protocol.summary import Summary

_LONGEST_EVENT_TEXT = 400


class Point(msgspec.Struct, array_like=True, gc=False):
    """A mark, with the cost per episode and the switches since the one before."""

    episode: int
    cost: float
    switches: int
    algorithm: int  # an index into the series' texts, as is the reason
    reason: int
    yielons: float
    credit: float


class Series(msgspec.Struct):
    texts: list[str]
    points: list[Point]


class Line(msgspec.Struct):
    """An event, in words."""

    number: int
    time: float
    kind: str
    island: str
    verb: str
    phrases: list[Phrase]


class Picture(msgspec.Struct):
    summary: Summary
    began: float
    ended: float
    advice: Advice | None
    timelines: dict[str, Series]
    causes: list[Cause]
    events: list[Line]  # the newest first


def compose(snapshot: Snapshot, advice: Advice | None, events: Sequence[Event]) -> Picture:
    return Picture(
        snapshot.summary,
        snapshot.began,
        snapshot.ended,
        advice,
        {island: _series(marks) for island, marks in snapshot.timelines.items()},
        sorted(snapshot.causes, key=lambda cause: -cause.count),
        [_line(event) for event in events],
    )


def _series(marks: Sequence[Mark]) -> Series:
    texts = {"": 0}
    points = []
    for before, mark in zip([Mark(), *marks], marks, strict=False):
        switches = mark.switches - before.switches
        points.append(
            Point(
                mark.episode,
                float(f"{(mark.cost - before.cost) / (mark.episode - before.episode):.5g}"),
                switches,
                texts.setdefault(mark.algorithm, len(texts)),
                texts.setdefault(mark.reason, len(texts)) if switches else 0,
                round(mark.yielons, 1),
                round(mark.credit, 1),
            )
        )
    return Series(list(texts), points)


def _line(event: Event) -> Line:
    phrases = [Phrase(role, clip(text, _LONGEST_EVENT_TEXT)) for role, text in narrate(event)]
    return Line(event.number, event.time, event.kind, event.island, VERBS[event.kind], phrases)
