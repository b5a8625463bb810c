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
    # Per instance, had it alone run on the recent instances, and the range that is plausible.
    expected_cost: float | None
    expected_low: float | None
    expected_high: float | None
    retired: bool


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
