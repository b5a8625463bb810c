"""Running totals of one task."""

import msgspec
import numpy as np

from yielory.cia.state.island_record import IslandRecord
from yielory.protocol.limits import MAX_GROUPS
from yielory.protocol.messages import Batch
from yielory.protocol.runs import SWITCH, Runs, episode_costs, episode_starts, winners
from yielory.protocol.summary import Baselines

_HIGHEST_COSTS_KEPT = 10


class AlgorithmTotals(msgspec.Struct):
    episodes: int = 0
    solved: int = 0
    timeouts: int = 0
    failures: int = 0
    cost: float = 0.0

    @property
    def runs(self) -> int:
        return self.solved + self.timeouts + self.failures


class Totals(msgspec.Struct):
    episodes: int = 0
    unsolved: int = 0
    switches: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    algorithms: dict[str, AlgorithmTotals] = {}
    groups: dict[str, dict[str, int]] = {}
    fixed_costs: dict[str, float] = {}
    oracle_cost: float = 0.0
    # Of single episodes, highest first.
    highest_costs: list[float] = msgspec.field(default_factory=list, name="dearest")

    def count(self, batch: Batch, island: IslandRecord, penalty: float | None, now: float) -> None:
        runs, rows = batch.runs, batch.runs.rows
        width = len(runs.algorithms)
        algorithm, outcome = rows["algorithm"].astype(np.intp), rows["outcome"]
        firsts = episode_starts(rows)
        switches = np.flatnonzero(rows["flags"] & SWITCH)
        chosen = np.bincount(algorithm[firsts], minlength=width).tolist()
        outcomes = np.bincount(3 * algorithm + outcome, minlength=3 * width).reshape(width, 3)
        spent = np.bincount(algorithm, np.where(np.isnan(rows["cost"]), 0, rows["cost"]), width)
        for index in np.flatnonzero(outcomes.any(axis=1)).tolist():
            name, (solved, timeouts, failures) = runs.algorithms[index], outcomes[index].tolist()
            counts = self.algorithms.setdefault(name, AlgorithmTotals())
            counts.episodes += chosen[index]
            counts.solved += solved
            counts.timeouts += timeouts
            counts.failures += failures
            counts.cost += float(spent[index])
            if solved:
                island.solved_by[name] = island.solved_by.get(name, 0) + solved

        costs = episode_costs(rows, penalty)
        cost = float(costs.sum())
        self.episodes += len(firsts)
        self.unsolved += max(0, len(firsts) - int(winners(rows).sum()))
        self.switches += len(switches)
        self.cost += cost
        highest = [*self.highest_costs, *np.sort(costs)[-_HIGHEST_COSTS_KEPT:].tolist()]
        self.highest_costs = sorted(highest, reverse=True)[:_HIGHEST_COSTS_KEPT]
        self.seconds += float(rows["seconds"].sum(dtype=float, where=np.isfinite(rows["seconds"])))
        self._count_groups(runs)
        if batch.hindsight:
            self.oracle_cost += batch.hindsight.oracle
            for name, total in batch.hindsight.fixed.items():
                self.fixed_costs[name] = self.fixed_costs.get(name, 0.0) + total

        island.count(len(firsts), cost, now)
        island.switches += len(switches)
        island.algorithm = runs.algorithms[algorithm[firsts[-1]]]
        island.yielons, island.credit = float(rows["yielons"][-1]), float(rows["credit"][-1])

    @property
    def baselines(self) -> Baselines | None:
        if not self.fixed_costs:
            return None
        name = min(self.fixed_costs, key=self.fixed_costs.__getitem__)
        return Baselines(name, self.fixed_costs[name], self.oracle_cost)

    def _count_groups(self, runs: Runs) -> None:
        if not runs.groups:
            return
        rows, width = runs.rows, len(runs.algorithms)
        won = rows[winners(rows) & (rows["group"] > 0)]
        counts = np.bincount((won["group"].astype(np.intp) - 1) * width + won["algorithm"])
        for cell in np.flatnonzero(counts).tolist():
            group, name = runs.groups[cell // width], runs.algorithms[cell % width]
            if group in self.groups or len(self.groups) < MAX_GROUPS:
                wins = self.groups.setdefault(group, {})
                wins[name] = wins.get(name, 0) + int(counts[cell])
