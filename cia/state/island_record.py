"""What the CIA knows of one island."""

import math

import msgspec

from yielory.cia.history.history import Loss
from yielory.cia.history.preferences import Preferences
from yielory.cia.history.switches import BatchSwitches, Switch
from yielory.cia.history.timeline import Timeline, TimelinePoint
from yielory.protocol.messages import Hello
from yielory.protocol.runs import Runs
from yielory.protocol.summary import IslandSummary, Presence

# How far back "recent" reaches.
_RECENT_EPISODES = 200
_RECENT_SECONDS = 2.0


class IslandRecord(msgspec.Struct):
    hello: Hello
    repertoire: list[str]
    presence: Presence
    last_seen: float
    episodes: int = 0
    switches: int = 0
    cost: float = 0.0
    algorithm: str | None = None
    switch: Switch | None = None  # its latest
    yielons: float = math.nan
    credit: float = math.nan
    solved_by: dict[str, int] = {}
    recent_cost: float | None = None
    # An exponentially decaying count of episodes, as of the last batch's arrival.
    decayed_episodes: float = msgspec.field(default=0.0, name="fading_episodes")
    counted_at: float = 0.0
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    first_seen: float = 0.0
    preferences: Preferences = msgspec.field(default_factory=Preferences)
    loss: Loss | None = None

    @property
    def is_dead(self) -> bool:
        """Its process is known to have ended, though its last messages may be on their way."""
        return self.presence == "lost" and self.loss is not None and self.loss.pid == self.hello.pid

    def count(self, episodes: int, cost: float, now: float) -> None:
        self.episodes += episodes
        self.cost += cost
        weight = max(episodes / self.episodes, 1 - math.exp(-episodes / _RECENT_EPISODES))
        self.recent_cost = (1 - weight) * (self.recent_cost or 0.0) + weight * cost / episodes
        self.decayed_episodes = self._decayed(now) + episodes
        self.counted_at = now

    def extend_timeline(
        self, runs: Runs, switches: BatchSwitches, penalty: float | None, islands: int
    ) -> None:
        """Call it after `runs` have been counted. The task has `islands` islands."""
        if switches:
            self.switch = switches[len(switches) - 1]
        counts = (self.episodes, self.cost, self.switches)
        end = TimelinePoint(*counts, self.algorithm or "", self.switch, self.yielons, self.credit)
        self.timeline.extend(runs, switches, end, penalty, islands)

    def summary(self, now: float) -> IslandSummary:
        return IslandSummary(
            episodes=self.episodes,
            switches=self.switches,
            algorithm=self.algorithm,
            reason=self.switch.reason if self.switch else "",
            pid=self.hello.pid,
            host=self.hello.host,
            state=self.presence,
            policy=self.hello.policy,
            g_island=self.hello.g_island,
            repertoire=tuple(self.repertoire),
            cost=self.cost,
            recent_cost=self.recent_cost,
            rate=self._decayed(now) / _RECENT_SECONDS if self.presence == "running" else 0.0,
            yielons=self.yielons if math.isfinite(self.yielons) else None,
            credit=self.credit if math.isfinite(self.credit) else None,
            solved_by=dict(self.solved_by),
        )

    def _decayed(self, now: float) -> float:
        return self.decayed_episodes * math.exp(-max(0.0, now - self.counted_at) / _RECENT_SECONDS)
