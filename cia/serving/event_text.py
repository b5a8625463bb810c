"""Events in words, for both the terminal and the dashboard."""

from typing import Literal, NamedTuple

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
    if event.text:
        phrases.append(Phrase("plain", f": {event.text}" if event.algorithm else event.text))
    return phrases
