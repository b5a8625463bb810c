"""Events in words, for both the terminal and the dashboard."""

from typing import Literal, NamedTuple

from yielory.cia.history.preferences import ROUTINE_REASONS, TRIAL_REASONS
from yielory.protocol.messages import Event, EventKind

Role = Literal["plain", "algorithm", "detail"]


class Phrase(NamedTuple):
    role: Role
    text: str


VERBS: dict[EventKind, str] = {
    "joined": "joined",
    "left": "left",
    "lost": "lost",
    "switch": "switched",
    "prefers": "prefers",
    "best": "new best",
    "failure": "failure",
    "added": "added",
    "removed": "removed",
    "imported": "imported",
    "benched": "benched",
    "readmitted": "readmitted",
    "retired": "retired",
    "refused": "refused",
    "warning": "warning",
}


def is_routine(event: Event) -> bool:
    """Whether it is a switch that the instance called for, and no change of mind."""
    return event.kind == "switch" and event.text.startswith(ROUTINE_REASONS)


def recurring_reason(event: Event) -> str:
    """For a routine switch or a trial, which come all the time, its sort. Otherwise empty."""
    reasons = (*ROUTINE_REASONS, *TRIAL_REASONS) if event.kind == "switch" else ()
    return next((reason for reason in reasons if event.text.startswith(reason)), "")


def event_phrases(event: Event) -> list[Phrase]:
    """What follows an event's verb. The phrases hold users' text, which is not yet escaped."""
    phrases = []
    if event.count > 1:
        lead = ", last " if event.kind == "switch" else ", " if event.algorithm else " "
        phrases.append(Phrase("plain", f"{event.count:,} times{lead}"))
    if event.kind == "switch" and event.previous:
        phrases += [Phrase("algorithm", event.previous), Phrase("plain", " → ")]
    if event.algorithm:
        phrases.append(Phrase("algorithm", event.algorithm))
    if event.kind == "best" and event.previous:
        phrases += [Phrase("plain", ", ahead of "), Phrase("algorithm", event.previous)]
    if event.kind == "switch":
        phrases.append(Phrase("detail", f" at episode {event.episode:,}"))
    if event.kind == "prefers":
        if event.previous:
            phrases += [Phrase("plain", " to "), Phrase("algorithm", event.previous)]
        since = Phrase("detail", f", by episode {event.episode:,}")
        phrases += [Phrase("plain", f" {event.text}"), since]
    elif event.text:
        phrases.append(Phrase("plain", f": {event.text}" if event.algorithm else event.text))
    return phrases
