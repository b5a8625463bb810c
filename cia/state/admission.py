"""Which tasks, islands and algorithms the CIA takes in, within its limits."""

from collections.abc import Collection

from msgspec.structs import replace

from yielory.cia.state.island_record import IslandRecord
from yielory.cia.state.streams import StreamTable
from yielory.cia.state.task_record import TaskFacts, TaskRecord
from yielory.protocol.limits import MAX_ALGORITHMS, MAX_ISLANDS, MAX_TASKS, clip
from yielory.protocol.messages import Hello, Refusal, RefusalCode, TaskInfo


class RefusedError(Exception):
    def __init__(self, code: RefusalCode, text: str) -> None:
        self.refusal = Refusal(code, clip(text))


def check_same(name: str, difference: str | None) -> None:
    if difference:
        raise RefusedError(
            "task_differs",
            f"the CIA knows a different task under the name {name!r}; compared with that one, "
            f"{difference}. Give this task another name, or use a new folder for the CIA",
        )


class Admission:
    def __init__(self, tasks: dict[str, TaskRecord]) -> None:
        self._tasks = tasks
        self._names: dict[str, set[str]] = {}  # of each task's algorithms
        self._contested: dict[tuple[str, str], tuple[str, float]] = {}  # by whom, since when

    def check_name(self, hello: Hello, holder: IslandRecord, now: float) -> None:
        key = (hello.task.name, hello.island)
        if holder.presence != "running" or holder.hello.owner == hello.owner:
            self._contested.pop(key, None)
            return
        # The holder may have just been killed: it keeps its name only by sending another message.
        rival, since = self._contested.setdefault(key, (hello.stream, now))
        code: RefusalCode = "name_contested"
        if holder.last_seen > since and rival == hello.stream:
            code = "name_taken"
            del self._contested[key]
        elif holder.last_seen > since:
            self._contested[key] = (hello.stream, now)
        raise RefusedError(
            code,
            f"an island called {hello.island!r} is already running this task (pid "
            f"{holder.hello.pid} on {holder.hello.host}); choose another name with --name",
        )

    def task_for(self, info: TaskInfo) -> TaskRecord:
        """The task's record, or a new one that is not yet listed."""
        task = self._tasks.get(info.name)
        if task is None:
            if len(self._tasks) >= MAX_TASKS:
                raise RefusedError("limit", f"this CIA already serves {MAX_TASKS} tasks, its limit")
            return TaskRecord(TaskFacts(info))
        check_same(info.name, task.facts.info.difference(info))
        return task

    def register_task(self, task: TaskRecord, info: TaskInfo) -> None:
        known = task.facts.info
        definition = known.definition | info.definition
        task.facts.info = replace(
            known,
            definition=definition if len(definition) <= MAX_ALGORITHMS else info.definition,
            algorithms=info.algorithms or known.algorithms,
            parameters=known.parameters if info.parameters is None else info.parameters,
        )
        self._tasks[info.name] = task

    def reserve_names(self, task: TaskRecord, names: Collection[str]) -> None:
        name = task.facts.info.name
        known = self._names.get(name) or {*task.algorithm_names, *task.facts.totals.fixed_costs}
        if len(known) + len(set(names) - known) > MAX_ALGORITHMS:
            raise RefusedError("limit", f"a task has at most {MAX_ALGORITHMS:,} algorithms")
        known.update(names)
        self._names[name] = known

    def make_room(self, task: TaskRecord, streams: StreamTable) -> None:
        islands = task.facts.islands
        if len(islands) < MAX_ISLANDS:
            return
        idle = [name for name, island in islands.items() if island.presence != "running"]
        if not idle:
            raise RefusedError("limit", f"this task already has {MAX_ISLANDS:,} islands, the limit")
        # A hundred at a time, since this goes through every island and stream.
        gone = set(idle[: len(islands) - MAX_ISLANDS + 1 + MAX_ISLANDS // 100])
        for name in gone:
            del islands[name]
            self._contested.pop((task.facts.info.name, name), None)
        streams.end_for_islands(task.facts.info.name, gone)
