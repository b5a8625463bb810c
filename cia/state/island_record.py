"""What the CIA knows of one island."""

import math

import msgspec

from yielory.cia.history.timeline import Timeline
from yielory.protocol.messages import Hello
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
    reason: str = ""
    yielons: float = math.nan
    credit: float = math.nan
    solved_by: dict[str, int] = {}
    recent_cost: float | None = None
    # A count of episodes that fades with time, as of the last batch's arrival.
    fading_episodes: float = 0.0
    counted_at: float = 0.0
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    first_seen: float = 0.0

    def count(self, episodes: int, cost: float, now: float) -> None:
        self.episodes += episodes
        self.cost += cost
        weight = max(episodes / self.episodes, 1 - math.exp(-episodes / _RECENT_EPISODES))
        self.recent_cost = (1 - weight) * (self.recent_cost or 0.0) + weight * cost / episodes
        self.fading_episodes = self._faded(now) + episodes
        self.counted_at = now

    def summary(self, now: float) -> IslandSummary:
        return IslandSummary(
            episodes=self.episodes,
            switches=self.switches,
            algorithm=self.algorithm,
            reason=self.reason,
            pid=self.hello.pid,
            host=self.hello.host,
            state=self.presence,
            policy=self.hello.policy,
            g_island=self.hello.g_island,
            repertoire=tuple(self.repertoire),
            cost=self.cost,
            recent_cost=self.recent_cost,
            rate=self._faded(now) / _RECENT_SECONDS if self.presence == "running" else 0.0,
            yielons=self.yielons if math.isfinite(self.yielons) else None,
            credit=self.credit if math.isfinite(self.credit) else None,
            solved_by=dict(self.solved_by),
        )

    def _faded(self, now: float) -> float:
        return self.fading_episodes * math.exp(-max(0.0, now - self.counted_at) / _RECENT_SECONDS)
