"""The events that a batch gives rise to. They still lack their numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from yielory.cia.history.preferences import ChangeOfMind
from yielory.cia.history.switches import BatchSwitches, Switch
from yielory.cia.state.island_record import IslandRecord
from yielory.protocol.limits import clip
from yielory.protocol.messages import Event, Notice

# Further switches of a batch become one event. The stored runs keep each one's reason.
SWITCH_EVENTS_PER_BATCH = 8


def counted_switches(switches: BatchSwitches) -> list[tuple[Switch, int]]:
    """Those that become events, and how many each stands for. The routine ones become one."""
    if not switches:
        return []
    routine, notable = np.flatnonzero(switches.is_routine), np.flatnonzero(~switches.is_routine)
    alone = SWITCH_EVENTS_PER_BATCH - 1 - bool(len(routine))
    counts = dict.fromkeys(notable[:alone].tolist(), 1)
    counts |= {int(rest[-1]): len(rest) for rest in (notable[alone:], routine) if len(rest)}
    return [(switches[number], count) for number, count in sorted(counts.items())]


def batch_events(
    island: IslandRecord,
    notices: Sequence[Notice],
    switches: Sequence[tuple[Switch, int]],
    changes: Sequence[ChangeOfMind],
    now: float,
) -> Iterator[Event]:
    """Call it after the batch has been counted."""
    task, name = island.hello.task.name, island.hello.island
    for notice in notices:
        yield Event(
            0, now, notice.kind, task, name, notice.algorithm, "", notice.text,
            island.episodes, notice.count,
        )  # fmt: skip
    for switch, count in switches:
        yield Event(
            0, now, "switch", task, name, switch.algorithm, switch.previous, switch.reason,
            switch.episode, count,
        )  # fmt: skip
    for rule, previous in changes:
        text = clip(f"where {rule}") if rule.when else "on most instances"
        yield Event(0, now, "prefers", task, name, rule.algorithm, previous, text, island.episodes)
