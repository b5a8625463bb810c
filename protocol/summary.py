"""The state of one task, as `status --json` and `up --json` print it."""

from typing import Literal

from yielory.protocol.codec import Record

Presence = Literal["running", "finished", "lost"]


class AlgorithmSummary(Record, frozen=True):
    episodes: int  # in which it was the first choice
    runs: int
    solved: int
    timeouts: int
    failures: int
    cost: float  # spent on all its runs
    # Per instance, had it alone run on all the instances, and the range that is plausible.
    expected_cost: float | None
    expected_low: float | None
    expected_high: float | None
    retired: bool
    known: bool = False  # if not, it has hardly run on some of them: only the range holds
    always_applies: bool = True  # if not, its cost is over the instances where it does


class IslandSummary(Record, frozen=True):
    episodes: int
    switches: int
    algorithm: str | None
    reason: str  # for its latest switch
    pid: int
    host: str
    state: Presence
    policy: str
    g_island: bool
    repertoire: tuple[str, ...]
    cost: float
    recent_cost: float | None  # per episode
    rate: float  # episodes a second, lately
    yielons: float | None
    credit: float | None
    solved_by: dict[str, int]


class Baselines(Record, frozen=True):
    """Exact totals over the same instances, known when a recorded trace is replayed."""

    best_single: str
    best_single_cost: float
    oracle_cost: float


class Excess(Record, frozen=True):
    """Something on which selection spent more than the best fixed algorithm would have."""

    cause: str  # words that the algorithm's name, if there is one, completes
    algorithm: str | None
    cost: float


class Saving(Record, frozen=True):
    """Selection against the best fixed algorithm, as totals over the same episodes."""

    algorithm: str
    episodes: int
    cost: float  # selection's
    fixed_cost: float
    low: float
    high: float
    exact: bool
    oracle_cost: float | None
    unsolved_cost: float  # what an unsolved instance counts as, on both sides
    excesses: tuple[Excess, ...]  # if selection cost more: the main causes, the largest first


class Summary(Record, frozen=True):
    task: str = ""
    unit: str = ""
    timeout: float | None = None
    penalty: float | None = None
    episodes: int = 0
    unsolved: int = 0
    switches: int = 0
    cost: float = 0.0
    dearest: tuple[float, ...] = ()  # the highest costs of single episodes, highest first
    seconds: float = 0.0  # spent inside algorithms
    best: str | None = None
    algorithms: dict[str, AlgorithmSummary] = {}
    islands: dict[str, IslandSummary] = {}
    groups: dict[str, dict[str, int]] = {}  # kind of instance -> algorithm -> instances solved
    baselines: Baselines | None = None
    undecided: bool = False  # `best` is only the likeliest
    rivals: tuple[str, ...] = ()  # those that may be better than it
    too_soon: bool = False  # there are too few episodes to compare anything
    saving: Saving | None = None
