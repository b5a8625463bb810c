"""What islands, watchers and the CIA say to each other. Every request gets one reply."""

import math
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from yielory.protocol.codec import Codec, Message, Record
from yielory.protocol.limits import (
    MAX_ALGORITHMS,
    MAX_NOTICES,
    Count,
    Name,
    Text,
    Timestamp,
)
from yielory.protocol.runs import MAX_COST, Runs, episode_starts, holds_whole_episodes
from yielory.protocol.summary import Summary

Algorithms = Annotated[tuple[Name, ...], Meta(max_length=MAX_ALGORITHMS)]
Cost = Annotated[float, Meta(ge=-MAX_COST, le=MAX_COST)]

NoticeKind = Literal["failure", "added", "removed", "imported", "benched", "readmitted"]
EventKind: TypeAlias = (
    Literal["joined", "left", "lost", "switch", "prefers", "best", "retired", "refused", "warning"]
    | NoticeKind
)


class TaskInfo(Record, frozen=True):
    name: Name
    # Aspects that two islands must agree on, where both state them, to be doing the same task.
    definition: Annotated[dict[Text, Text], Meta(max_length=MAX_ALGORITHMS + 32)] = {}
    timeout: Annotated[float, Meta(gt=0, le=MAX_COST)] | None = None
    penalty: Cost | None = None  # the cost of an unsolved instance; None: what was spent on it
    unit: Text = ""
    algorithms: Algorithms = ()  # all that the task defines; empty if the island cannot know
    parameters: tuple[Text, ...] | None = None  # positional, if features are read from arguments

    def difference(self, other: "TaskInfo") -> str | None:
        """Why `other` is not this task, or None if it is."""
        if self.timeout != other.timeout:
            return f"its timeout is {other.timeout}, not {self.timeout}"
        for aspect, value in other.definition.items():
            # A last `{}` may be written out: earlier runs implied it in `verify` too.
            if self.definition.get(aspect, value).removesuffix(" '{}'") != value.removesuffix(
                " '{}'"
            ):
                return f"its {aspect} is {value!r}, not {self.definition[aspect]!r}"
        if (
            self.algorithms
            and other.algorithms
            and not set(self.algorithms) & set(other.algorithms)
        ):
            return "they have no algorithm in common"
        return None


class Hello(Message, frozen=True):
    """Opens a stream: the numbered batches of one island process."""

    stream: Name
    island: Name
    owner: Name  # the same for every start on one spool, so that a restart may take its name back
    task: TaskInfo
    repertoire: Algorithms
    host: Text = ""
    pid: Count = 0
    policy: Text = ""
    g_island: bool = False
    delivered: Count = 0  # batches up to this number have left the spool
    leftover: bool = False  # sent by another process, so it does not show the island is alive
    twin: Text = ""  # the stream on which the same island polls, and must not get these runs back


class Notice(Record, frozen=True):
    """Something that happened on an island and belongs in the log."""

    kind: NoticeKind
    algorithm: Name
    text: Text = ""
    count: Count = 1


class Hindsight(Record, frozen=True):
    """For a replayed trace: what the batch's instances would have cost in total."""

    fixed: Annotated[dict[Name, Cost], Meta(min_length=1, max_length=MAX_ALGORITHMS)]
    oracle: Cost


class Batch(Message, frozen=True):
    stream: Name
    number: Count
    time: Timestamp
    runs: Runs
    notices: Annotated[tuple[Notice, ...], Meta(max_length=MAX_NOTICES + MAX_ALGORITHMS)] = ()
    instances: tuple[Name, ...] = ()  # one name per episode, for a fixed set of instances
    hindsight: Hindsight | None = None

    def __post_init__(self) -> None:
        rows = self.runs.rows
        if not holds_whole_episodes(rows):
            raise ValueError("an episode is cut short")
        if self.instances and len(self.instances) != len(episode_starts(rows)):
            raise ValueError("the instance names do not match the episodes")


class Ack(Message, frozen=True):
    """Answers `Hello`, `Batch` and `Goodbye`: the stream is stored up to this number."""

    stream: Name
    number: Count
    closed: bool = False  # in answer to `Goodbye`


class Poll(Message, frozen=True):
    """Asks for a `View`, and shows that the island is alive."""

    stream: Name
    ticket: Count = 0
    cursor: Count | None = None  # from the last view; None if no experience is wanted
    store: Text = ""  # from the last view; a cursor means nothing to another store


class Leader(Record, frozen=True):
    """The running island with the highest latest credit: the paper's A_best and its yielons."""

    island: Name
    algorithm: Name
    yielons: float
    credit: float


class Shared(Record, frozen=True):
    """Pooled runs, oldest first. When many, they are sampled, so episodes may be partial."""

    runs: Runs = Runs()
    islands: tuple[Name, ...] = ()
    packed_origins: bytes = b""

    def __post_init__(self) -> None:
        if len(self.packed_origins) != 2 * self.runs.size or (
            self.runs.size and self.origins.max() >= len(self.islands)
        ):
            raise ValueError("the origins do not match the runs")

    @property
    def origins(self) -> NDArray[np.uint16]:
        """For each run, an index into `islands`."""
        return np.frombuffer(self.packed_origins, "<u2")


class View(Message, frozen=True):
    """The archipelago as one island sees it. Its size does not grow with the number of islands."""

    ticket: Count = 0
    store: Text = ""
    cursor: Count = 0
    islands: Count = 1  # running now, this one included
    position: Count = 0  # this island's place among them, from 0
    g_islands: Count = 0
    running: dict[Name, int] = {}  # algorithm -> how many other islands are on it
    leader: Leader | None = None  # may be this island
    mean_yielons: float = math.nan
    added: Algorithms = ()  # what the operator asked every island to take up
    retired: Algorithms = ()
    shared: Shared = Shared()  # other streams' recent runs since the cursor


class Lesson(Message, frozen=True):
    """Experience from another run: pooled, but counted in no total. Answered by `Status`."""

    task: TaskInfo
    shared: Shared


class Goodbye(Message, frozen=True):
    stream: Name


class Lost(Message, frozen=True):
    """An island is gone, as its launcher saw or its silence shows. Answered by `Status`."""

    task: Name
    island: Name
    cause: Text
    pid: Count | None = None  # of the process that ended; None if it may only be cut off


class RunEnd(Message, frozen=True):
    """From a launcher whose islands have all ended. Answered by `Status`."""

    task: Name
    outcome: Literal["finished", "stopped", "failed"]
    error: Text = ""


class Amend(Message, frozen=True):
    """Adds an algorithm to every island's repertoire, or retires it. Answered by `Status`."""

    algorithm: Name
    active: bool
    task: Name | None = None


class StatusQuery(Message, frozen=True):
    task: Name | None = None
    fresh: bool = True  # False accepts a ranking up to a second old, which costs the CIA less


class Status(Message, frozen=True):
    tasks: tuple[Summary, ...]


class Event(Record, frozen=True):
    number: Count  # consecutive from 1 within a store
    time: Timestamp
    kind: EventKind
    task: str = ""
    island: str = ""
    algorithm: str = ""
    previous: str = ""  # the algorithm before a switch, or the former best
    text: str = ""  # a switch's reason, a failure's cause
    episode: Count = 0  # the island's episode count at that point
    count: Count = 1  # above 1, this stands for a burst, of which it describes the last


class Follow(Message, frozen=True):
    """Asks for the events after a number. With none yet, the reply waits up to `wait` seconds."""

    after: Count | None = None  # None: start with the last `history` events
    store: Text = ""  # from the last feed; another store starts again from its first event
    history: Count = 0
    wait: Annotated[float, Meta(ge=0, le=10)] = 0.0


class Feed(Message, frozen=True):
    store: Text
    events: tuple[Event, ...]
    cursor: Count  # the next `after`
    latest: Count  # the newest event's number


RefusalCode = Literal[
    "malformed",
    "version",
    "unknown_stream",  # say Hello again
    "name_contested",  # try again: the name's holder may be dead
    "name_taken",
    "task_differs",
    "unknown_task",
    "limit",
    "unavailable",  # try again: the store cannot be written
]


class Refusal(Message, frozen=True):
    code: RefusalCode
    text: Text


Request: TypeAlias = (
    Hello | Batch | Poll | Goodbye | Lost | RunEnd | Lesson | Amend | StatusQuery | Follow
)
Reply: TypeAlias = Ack | View | Status | Feed | Refusal

REQUESTS: Codec[Request] = Codec(Request)
REPLIES: Codec[Reply] = Codec(Reply)
