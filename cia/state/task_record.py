"""What the CIA knows of one task: its islands, totals, pooled experience and best algorithm."""

import copy
from collections.abc import Collection
from typing import Self

import msgspec

from yielory.cia.estimates.verdict import Verdict, judge
from yielory.cia.history.history import IslandHistory, TaskHistory, TaskSnapshot
from yielory.cia.history.pool import RunPool, SavedPool
from yielory.cia.history.switches import BatchSwitches
from yielory.cia.state.census import Census
from yielory.cia.state.events import batch_events, counted_switches
from yielory.cia.state.island_record import IslandRecord
from yielory.cia.state.totals import AlgorithmTotals, Totals
from yielory.protocol.limits import MAX_ALGORITHMS, MAX_FEATURES
from yielory.protocol.messages import Batch, Event, Shared, TaskInfo, View
from yielory.protocol.runs import Runs, positional_width
from yielory.protocol.summary import AlgorithmSummary, Summary

# Up to this many islands every view is exact; with more, views share a recent census.
_EXACT_CENSUS_ISLANDS = 64
_CENSUS_SECONDS = 0.25
# A new best is announced once it leads by this fraction, so that a tie does not fill the log.
_CLEAR_LEAD = 0.02


class TaskFacts(msgspec.Struct):
    """The part of a task's record that a checkpoint stores as it is."""

    info: TaskInfo
    totals: Totals = msgspec.field(default_factory=Totals)
    islands: dict[str, IslandRecord] = {}
    added: list[str] = []
    retired: list[str] = []
    announced_best: str = ""
    history: TaskHistory = msgspec.field(default_factory=TaskHistory, name="chronicle")


class SavedTask(msgspec.Struct):
    facts: TaskFacts
    pool: SavedPool


class TaskRecord:
    def __init__(self, facts: TaskFacts) -> None:
        self.facts = facts
        self.pool = RunPool()
        self.ranked_at = 0.0
        self.needs_ranking = True
        self._verdict = Verdict()
        self._census: Census | None = None
        self.census_is_stale = False

    def save(self) -> SavedTask:
        return SavedTask(self.facts, self.pool.save())

    @classmethod
    def restore(cls, saved: SavedTask) -> Self:
        record = cls(saved.facts)
        record.pool.restore(saved.pool)
        return record

    def incompatibility(self, runs: Runs) -> str | None:
        """Why these runs cannot be pooled with this task's, or None if they can."""
        known, new = tuple(self.pool.feature_names.names), runs.feature_names
        if known and new and known != new:
            # Named columns pool with any others; only sequences can be misaligned.
            had, has = positional_width(known), positional_width(new)
            if had and has and had != has:
                return f"it has {has} unnamed features, not {had}"
            if len({*known, *new}) > MAX_FEATURES:
                return f"it brings the task to over {MAX_FEATURES:,} features"
        if len({*self.pool.algorithms.names, *runs.algorithms}) > MAX_ALGORITHMS:
            return f"it brings the task to over {MAX_ALGORITHMS:,} algorithms"
        return None

    def add_batch(self, batch: Batch, island: IslandRecord, stream: int, now: float) -> list[Event]:
        for notice in batch.notices:
            held = notice.algorithm in island.repertoire
            if notice.kind in ("added", "imported") and not held:
                if len(island.repertoire) < MAX_ALGORITHMS:
                    island.repertoire.append(notice.algorithm)
            elif notice.kind == "removed" and held:
                island.repertoire.remove(notice.algorithm)
        name, runs, penalty = island.hello.island, batch.runs, self.facts.info.penalty
        history, totals = self.facts.history, self.facts.totals
        history.record_failures(batch, name, now)
        if not runs.size:
            return list(batch_events(island, batch.notices, (), (), now))
        switches = BatchSwitches(runs, island.episodes, island.algorithm or "", now)
        changes = switches.classify(island.preferences, history.fit_budget, len(self.facts.islands))
        totals.count(batch, island, penalty, now)
        self.pool.add_batch(runs, name, stream)
        history.began, history.ended = history.began or now, now
        counts = {
            a: totals.algorithms[a].episodes for a in runs.algorithms if a in totals.algorithms
        }
        history.sample.add(runs, name, counts, self.pool.feature_names)
        island.extend_timeline(runs, switches, penalty, len(self.facts.islands))
        counted = counted_switches(switches)
        island.timeline.note(switch for switch, _ in counted if not switch.is_routine)
        self.needs_ranking = self.census_is_stale = True
        return list(batch_events(island, batch.notices, counted, changes, now))

    def add_shared(self, shared: Shared) -> None:
        self.pool.add_shared(shared)

    def view_for(self, island: str, now: float) -> View:
        exact = len(self.facts.islands) <= _EXACT_CENSUS_ISLANDS
        if self._census is None or (
            self.census_is_stale and (exact or abs(now - self._census.taken_at) > _CENSUS_SECONDS)
        ):
            self._census, self.census_is_stale = Census(self.facts.islands, now), False
        return self._census.view_for(island)

    def update_ranking(self, now: float) -> list[Event]:
        """Rank afresh if there are new runs. The result announces a new best, if there is one."""
        if self.needs_ranking:
            self.ranked_at, self.needs_ranking = now, False
            self._verdict = judge(self.snapshot(now, islands=()))
        best, former = self._verdict.best, self.facts.announced_best
        estimates = self._verdict.estimates
        if best is None or best == former:
            return []
        if former in estimates and former not in (*self.facts.retired, *self._verdict.partial):
            cost = estimates[former].cost
            if cost - estimates[best].cost <= _CLEAR_LEAD * abs(cost):
                return []
        self.facts.announced_best = best
        return [Event(0, now, "best", self.facts.info.name, algorithm=best, previous=former)]

    def summary(self, now: float) -> Summary:
        info, totals = self.facts.info, self.facts.totals
        counted = Summary(
            task=info.name,
            unit=info.unit,
            timeout=info.timeout,
            penalty=info.penalty,
            episodes=totals.episodes,
            unsolved=totals.unsolved,
            switches=totals.switches,
            cost=totals.cost,
            dearest=tuple(totals.highest_costs),
            seconds=totals.seconds,
            algorithms={name: self._algorithm_summary(name) for name in self.algorithm_names},
            islands={name: i.summary(now) for name, i in sorted(self.facts.islands.items())},
            groups={group: dict(wins) for group, wins in sorted(totals.groups.items())},
            baselines=totals.baselines,
        )
        return self._verdict.added_to(counted)

    def snapshot(self, now: float, islands: Collection[str] | None = None) -> TaskSnapshot:
        """With the timelines of `islands`, or of all."""
        facts, history = self.facts, self.facts.history
        shown = facts.islands.keys() if islands is None else facts.islands.keys() & islands
        return TaskSnapshot(
            facts.info,
            self.summary(now),
            history.began,
            history.ended,
            tuple(self.pool.feature_names.names),
            {name: list(kept.uniform) for name, kept in history.sample.reservoirs.items()},
            {name: list(kept.earliest) for name, kept in history.sample.reservoirs.items()},
            {name: facts.islands[name].timeline.points() for name in shown},
            list(history.causes.values()),
            dict(facts.totals.fixed_costs),
            notable_switches={name: list(facts.islands[name].timeline.notable) for name in shown},
            islands={name: IslandHistory(i.last_seen, i.loss) for name, i in facts.islands.items()},
            unsolved=copy.deepcopy(history.unsolved),
            end=history.end,
        )

    @property
    def algorithm_names(self) -> list[str]:
        held = (name for island in self.facts.islands.values() for name in island.repertoire)
        names = [*self.facts.info.algorithms, *held, *self.facts.totals.algorithms]
        return list(dict.fromkeys([*names, *self.facts.added]))

    def _algorithm_summary(self, name: str) -> AlgorithmSummary:
        counts = self.facts.totals.algorithms.get(name, AlgorithmTotals())
        return AlgorithmSummary(
            episodes=counts.episodes,
            runs=counts.runs,
            solved=counts.solved,
            timeouts=counts.timeouts,
            failures=counts.failures,
            cost=counts.cost,
            expected_cost=None,
            expected_low=None,
            expected_high=None,
            retired=name in self.facts.retired,
        )
