"""The CIA's logic: from a request and the time to a reply and events. It does no I/O."""

import sys
from dataclasses import dataclass, field
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from yielory.cia.history.history import Loss
from yielory.cia.history.preferences import Preferences
from yielory.cia.state.admission import Admission, RefusedError, check_same
from yielory.cia.state.island_record import IslandRecord
from yielory.cia.state.streams import StreamState, StreamTable
from yielory.cia.state.task_record import SavedTask, TaskRecord
from yielory.protocol.limits import (
    LOST_AFTER_SECONDS,
    MAX_ALGORITHMS,
)
from yielory.protocol.messages import (
    Ack,
    Amend,
    Batch,
    Event,
    EventKind,
    Goodbye,
    Hello,
    Lesson,
    Lost,
    Poll,
    Reply,
    RunEnd,
    Status,
    StatusQuery,
    TaskInfo,
)
from yielory.protocol.summary import Presence

StateRequest = Hello | Batch | Poll | Goodbye | Lost | RunEnd | Lesson | Amend | StatusQuery

_RANKING_SECONDS = 1.0


class SavedState(msgspec.Struct):
    tasks: list[SavedTask]
    streams: StreamTable
    layout: Literal[2]  # a checkpoint with another is made again from the log


@dataclass
class HandleResult:
    reply: Reply
    events: list[Event] = field(default_factory=list)  # not yet numbered
    stream: StreamState | None = None  # that the request belongs to
    # The request changed what is known. Replaying all such requests rebuilds the state.
    changed: bool = False


class CIAState:
    def __init__(self, store: str) -> None:
        self.store = store
        self.tasks: dict[str, TaskRecord] = {}
        self._streams = StreamTable()
        self._admission = Admission(self.tasks)
        self._ticked_at = 0.0

    def save(self) -> SavedState:
        return SavedState([task.save() for task in self.tasks.values()], self._streams, 2)

    @classmethod
    def restore(cls, store: str, saved: SavedState) -> Self:
        state = cls(store)
        state.tasks |= {task.facts.info.name: TaskRecord.restore(task) for task in saved.tasks}
        state._streams = saved.streams
        return state

    def handle(self, request: StateRequest, now: float, replaying: bool = False) -> HandleResult:
        """A refused request changes nothing."""
        try:
            match request:
                case Batch():
                    return self._batch(request, now, replaying)
                case Poll():
                    return self._poll(request, now)
                case Hello():
                    return self._hello(request, now, replaying)
                case Goodbye():
                    return self._goodbye(request, now)
                case Lost():
                    return self._lost(request, now)
                case RunEnd():
                    return self._run_end(request)
                case Lesson():
                    return self._lesson(request)
                case Amend():
                    return self._amend(request, now)
                case StatusQuery():
                    return self._status(request, now)
        except RefusedError as refused:
            return HandleResult(refused.refusal)

    def tick(self, now: float) -> list[Event]:
        """Notice silent islands and a new best. Call it a few times a second."""
        # Silence while the CIA itself was away says nothing about the islands.
        was_away = abs(now - self._ticked_at) > LOST_AFTER_SECONDS / 2
        self._ticked_at = now
        events = []
        for task in self.tasks.values():
            for island in task.facts.islands.values():
                if was_away:
                    island.last_seen = now
                elif island.presence == "running" and now - island.last_seen > LOST_AFTER_SECONDS:
                    silence = Loss(now, f"silent for {LOST_AFTER_SECONDS:g} s", None)
                    events.append(self._lose(island, silence))
        # One task per tick, so that many tasks cannot stall the replies.
        due = [task for task in self.tasks.values() if task.needs_ranking]
        oldest = min(due, key=lambda task: task.ranked_at, default=None)
        if oldest and abs(now - oldest.ranked_at) > _RANKING_SECONDS:
            events += oldest.update_ranking(now)
        return events

    def _hello(self, hello: Hello, now: float, replaying: bool) -> HandleResult:
        if stream := self._streams.open.get(hello.stream):
            # A store restored from an old copy lacks batches that the island no longer has.
            changed = stream.cursor < hello.delivered or stream.leftover != hello.leftover
            stream.cursor = max(stream.cursor, hello.delivered)
            stream.leftover = hello.leftover
            ack, events = Ack(hello.stream, stream.cursor), self._record_contact(stream, now)
            return HandleResult(ack, events, stream, changed or bool(events))
        task = self._admission.task_for(hello.task)
        islands = task.facts.islands
        island = islands.get(hello.island)
        # Polls are not in the log, so a replay cannot tell who was running.
        if not replaying:
            if island and not hello.leftover:
                self._admission.check_name(hello, island, now)
            self._admission.reserve_names(task, hello.repertoire)
            if island is None:
                self._admission.make_room(task, self._streams)
            self._streams.make_room()
        self._admission.register_task(task, hello.task)

        # The task's definition is kept once, not once per island.
        brief = replace(hello, task=TaskInfo(hello.task.name), repertoire=())
        if island is None:
            island = IslandRecord(brief, [], "finished", now, first_seen=now)
            islands[hello.island] = island
        events = []
        if not hello.leftover:
            island.hello, island.last_seen, task.facts.history.end = brief, now, None
            island.repertoire = list(map(sys.intern, hello.repertoire))
            role = ", G-Island" if hello.g_island else ""
            text = f"{hello.policy} policy{role}, pid {hello.pid} on {hello.host}"
            events.append(self._set_presence(island, "running", "joined", text, now))
        stream = self._streams.begin(hello)
        return HandleResult(Ack(hello.stream, stream.cursor), events, stream, changed=True)

    def _batch(self, batch: Batch, now: float, replaying: bool) -> HandleResult:
        stream = self._stream(batch.stream)
        task = self.tasks[stream.task]
        if batch.number != stream.cursor + 1:
            return HandleResult(Ack(batch.stream, stream.cursor), self._record_contact(stream, now))
        check_same(stream.task, task.incompatibility(batch.runs))
        if not replaying:
            added = [n.algorithm for n in batch.notices if n.kind in ("added", "imported")]
            self._admission.reserve_names(
                task, [*added, *(batch.hindsight.fixed if batch.hindsight else ())]
            )
        island = task.facts.islands[stream.island]
        events = self._record_contact(stream, now)
        events += task.add_batch(batch, island, stream.serial, now)
        stream.cursor = batch.number
        return HandleResult(Ack(batch.stream, stream.cursor), events, stream, changed=True)

    def _poll(self, poll: Poll, now: float) -> HandleResult:
        stream = self._stream(poll.stream)
        task = self.tasks[stream.task]
        events = self._record_contact(stream, now)
        view = replace(
            task.view_for(stream.island, now),
            ticket=poll.ticket,
            store=self.store,
            cursor=task.pool.serial,
            added=tuple(task.facts.added),
            retired=tuple(task.facts.retired),
        )
        if poll.cursor is not None:
            cursor = poll.cursor if poll.store == self.store else 0
            view = replace(view, shared=task.pool.since(cursor, stream.serial))
        return HandleResult(view, events, stream, changed=bool(events))

    def _goodbye(self, goodbye: Goodbye, now: float) -> HandleResult:
        stream = self._streams.open.get(goodbye.stream)
        if stream is None:
            return HandleResult(Ack(goodbye.stream, 0, closed=True))
        self._streams.end(goodbye.stream)
        island = self.tasks[stream.task].facts.islands[stream.island]
        events = []
        current = island.hello.stream == goodbye.stream
        if current and stream.leftover and island.presence == "running":
            events.append(self._lose(island, Loss(now, "its process ended abruptly", None)))
        elif current and not (stream.leftover or island.is_dead):
            island.last_seen, island.preferences = now, Preferences()
            text = f"after {island.episodes:,} episodes"
            events.append(self._set_presence(island, "finished", "left", text, now))
        ack = Ack(goodbye.stream, stream.cursor, closed=True)
        return HandleResult(ack, events, stream, changed=True)

    def _lost(self, lost: Lost, now: float) -> HandleResult:
        task = self.tasks.get(lost.task)
        if not (island := task and task.facts.islands.get(lost.island)):
            return HandleResult(Status(()))  # it ended before it had joined
        event = self._lose(island, Loss(now, lost.cause, lost.pid))
        return HandleResult(Status(()), [event], changed=True)

    def _lose(self, island: IslandRecord, loss: Loss) -> Event:
        island.loss = loss
        # Another process may have taken its place already.
        presence = "lost" if loss.pid in (None, island.hello.pid) else island.presence
        return self._set_presence(island, presence, "lost", loss.cause, loss.time)

    def _run_end(self, end: RunEnd) -> HandleResult:
        self._select(end.task)[0].facts.history.end = end
        return HandleResult(Status(()), changed=True)

    def _lesson(self, lesson: Lesson) -> HandleResult:
        task = self._admission.task_for(lesson.task)
        check_same(lesson.task.name, task.incompatibility(lesson.shared.runs))
        self._admission.register_task(task, lesson.task)
        task.add_shared(lesson.shared)
        return HandleResult(Status(()), changed=True)

    def _amend(self, amend: Amend, now: float) -> HandleResult:
        tasks = self._select(amend.task)
        if len(tasks) != 1:
            raise RefusedError("unknown_task", f"pick a task with --task; {self._known_tasks()}")
        facts, name = tasks[0].facts, amend.algorithm
        active = [known for known in tasks[0].algorithm_names if known not in facts.retired]
        if not amend.active and name not in (*active, *facts.retired):
            raise RefusedError(
                "limit", f"there is no algorithm {name!r}; there are: {', '.join(active)}"
            )
        if not amend.active and active == [name]:
            raise RefusedError("limit", f"cannot retire {name!r}: it is the only algorithm left")
        if len({*facts.added, *facts.retired, name}) > MAX_ALGORITHMS:
            raise RefusedError("limit", f"a task has at most {MAX_ALGORITHMS:,} algorithms")
        facts.added = [known for known in facts.added if known != name]
        facts.retired = [known for known in facts.retired if known != name]
        (facts.added if amend.active else facts.retired).append(name)
        tasks[0].needs_ranking = True
        kind: EventKind = "added" if amend.active else "retired"
        event = Event(0, now, kind, facts.info.name, algorithm=name, text="on request")
        return HandleResult(Status(()), [event], changed=True)

    def _status(self, query: StatusQuery, now: float) -> HandleResult:
        tasks = self._select(query.task)
        events = [event for task in tasks if query.fresh for event in task.update_ranking(now)]
        return HandleResult(Status(tuple(task.summary(now) for task in tasks)), events)

    def _select(self, name: str | None) -> list[TaskRecord]:
        if name is None:
            return list(self.tasks.values())
        if name not in self.tasks:
            raise RefusedError("unknown_task", f"there is no task {name!r}; {self._known_tasks()}")
        return [self.tasks[name]]

    def _known_tasks(self) -> str:
        return f"the CIA knows: {', '.join(self.tasks)}" if self.tasks else "no island has joined"

    def _stream(self, name: str) -> StreamState:
        if name not in self._streams.open:
            raise RefusedError("unknown_stream", "this stream has not said hello")
        return self._streams.open[name]

    def _record_contact(self, stream: StreamState, now: float) -> list[Event]:
        island = self.tasks[stream.task].facts.islands[stream.island]
        if stream.leftover or self._streams.open.get(island.hello.stream) is not stream:
            return []
        island.last_seen = now
        if island.presence == "running" or island.is_dead:
            return []
        if island.loss and island.loss.pid is None:
            island.loss = None
        return [self._set_presence(island, "running", "joined", "back after a silence", now)]

    def _set_presence(
        self, island: IslandRecord, presence: Presence, kind: EventKind, text: str, now: float
    ) -> Event:
        island.presence = presence
        task, name = island.hello.task.name, island.hello.island
        self.tasks[task].census_is_stale = True
        return Event(0, now, kind, task, name, text=text, episode=island.episodes)
