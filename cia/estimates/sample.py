"""A task's sampled runs as arrays, and instances among them that represent all its episodes."""

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.basis import Indices, standardise
from yielory.cia.estimates.relevance import relevant_features
from yielory.cia.history.history import TaskSnapshot
from yielory.cia.history.pool import NameIndex, ages
from yielory.cia.history.reservoirs import SampledEpisode
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import FEATURE, FIRST, OK, ROW, condition_name
from yielory.protocol.summary import Summary

DRAWS = 120  # from the posterior
# Instances times algorithms, which bounds the time taken.
_CELLS, _MIN_INSTANCES, _MAX_INSTANCES = 9000, 100, 1000
_MAX_CELLS = 24_000
_MAX_RUNS = 6000
_SIMILAR_DISTANCE = 1.0  # squared, where two unrelated instances are about 2 apart


class WeightedSample:
    """The sampled runs, oldest first. `features` has only the relevant columns."""

    def __init__(self, snapshot: TaskSnapshot) -> None:
        self.task = snapshot.info
        found, uniform = _episodes(snapshot)
        lengths = [len(episode.algorithms) for episode in found]
        rows = np.frombuffer(b"".join([episode.rows for episode in found]), ROW).copy()
        ran = [name for episode in found for name in episode.algorithms]
        self.algorithms = tuple(filter(set(ran).__contains__, snapshot.summary.algorithms))
        numbers = {name: number for number, name in enumerate(self.algorithms)}
        rows["algorithm"] = [numbers[name] for name in ran]
        self.rows = rows
        self.episodes = episodes = np.repeat(np.arange(len(found)), lengths)  # each run's
        self.is_uniform = uniform[episodes]  # and not kept only for being among the earliest
        self.positions = np.array([episode.position for episode in found])[episodes]
        self.islands = NameIndex().number([episode.island for episode in found])[episodes]

        names = snapshot.feature_names
        blank = np.full(len(names), np.nan, FEATURE).tobytes()
        packed = b"".join([s.features + blank[len(s.features) :] for s in found])
        self.all_features = np.frombuffer(packed, FEATURE).reshape(len(found), -1)[episodes]
        self._columns = columns = {name: column for column, name in enumerate(names)}
        self.applies = np.array([self.where_applies(name) for name in self.algorithms])
        self.conditions = [columns[n] for n in map(condition_name, self.algorithms) if n in columns]
        self.columns = relevant_features(self.rows, self.all_features)
        self.features = self.all_features[:, self.columns].astype(float)
        self.is_warm_up = self._warm_ups()

        # First runs of episodes, and how many episodes each represents: as drawn, and in each draw.
        self.instances, self.weights, self.drawn_weights = self._weigh(snapshot.summary)
        # What each algorithm's runs cost on average, beyond what its sample can account for.
        self.surplus = np.zeros(len(self.algorithms))
        self._calibrate(snapshot.summary)

    def where_applies(self, algorithm: str) -> NDArray[np.bool_]:
        if (column := self._columns.get(condition_name(algorithm))) is None:
            return np.ones(len(self.rows), np.bool_)
        applies: NDArray[np.bool_] = self.all_features[:, column] != 0
        return applies

    def _warm_ups(self) -> NDArray[np.bool_]:
        """An island's first runs that are far slower than later, like ones, as when compiling."""
        rows, owner = self.rows, self.rows["algorithm"]
        first = np.zeros(len(rows), np.bool_)
        first[np.unique(self.islands << 16 | owner, return_index=True)[1]] = True
        later = ~first & (rows["outcome"] == OK)
        ceiling = np.zeros(len(self.algorithms))
        np.maximum.at(ceiling, owner[later], rows["cost"][later])
        limit = 10 * ceiling[owner]
        much_slower = (limit > 0) & (rows["cost"] > limit) & (ages(owner) >= 5)
        warm_ups: NDArray[np.bool_] = first & (rows["outcome"] == OK) & much_slower
        if warm_ups.any():
            points = standardise(self.features)
            for run in np.flatnonzero(warm_ups):
                others = points[later & (owner == owner[run])]
                warm_ups[run] = ((others - points[run]) ** 2).sum(axis=1).min() < _SIMILAR_DISTANCE
        return warm_ups

    def _weigh(self, summary: Summary) -> tuple[Indices, Floats, Floats]:
        """Draw some of the episodes that each algorithm was given, however few those were."""
        random = np.random.default_rng(0)
        firsts = random.permutation(
            np.flatnonzero(self.is_uniform & (self.rows["flags"] & FIRST > 0))
        )
        owner = self.rows["algorithm"][firsts]
        episodes = np.array([summary.algorithms[name].episodes for name in self.algorithms])
        most = np.clip(_CELLS // len(episodes), _MIN_INSTANCES, _MAX_INSTANCES)
        most = min(most, _MAX_CELLS // len(episodes))
        turns = (ages(owner) + 0.5) / (episodes / summary.episodes + 0.5 / len(episodes))[owner]
        drawn = np.sort(firsts[np.argsort(turns, kind="stable")[:most]])
        owner = self.rows["algorithm"][drawn]
        weights = episodes[owner] / np.bincount(owner)[owner]
        weights *= summary.episodes / max(1.0, weights.sum())
        # A bootstrap, which leaves alone an instance that represents only itself.
        errors = random.standard_exponential((DRAWS, len(drawn))) - 1
        return drawn, weights, weights * (1 + errors * np.sqrt(np.maximum(0, 1 - 1 / weights)))

    def _calibrate(self, summary: Summary) -> None:
        """Correct the weights for unusually easy or hard instances (Deville and Särndal, 1992).

        Each algorithm's true mean cost is known, so its sample's error is too. Beyond three
        standard errors it has another cause: rare slow runs, none of which was sampled.
        """
        rows = self.rows[self.instances]
        for algorithm, name in enumerate(self.algorithms):
            if not (own := rows["algorithm"] == algorithm).any():
                continue
            drawn = self.drawn_weights[:, own]
            drawn *= self.weights[own].sum() / drawn.sum(axis=1, keepdims=True)
            self.drawn_weights[:, own] = drawn
            counts, own = summary.algorithms[name], own & ~self.is_warm_up[self.instances]
            if not counts.solved == counts.runs == counts.episodes > own.sum() > 1:
                continue
            warm_ups = self.rows["cost"][self.is_warm_up & (self.rows["algorithm"] == algorithm)]
            costs = rows["cost"][own]
            error = (counts.cost - warm_ups.sum()) / (counts.runs - len(warm_ups)) - costs.mean()
            scores, shift = np.zeros(len(costs)), 0.0
            if 1e-9 * abs(costs.mean()) < (deviation := costs.std()) < np.inf:
                scores, limit = (costs - costs.mean()) / deviation, 3 / np.sqrt(len(costs))
                shift = np.clip(error / deviation, -limit, limit)
                error -= shift * deviation
            self.surplus[algorithm] = max(0.0, error)
            weight, drawn = self.weights[own].mean(), self.drawn_weights[:, own]
            drawn += (weight * shift - drawn @ scores / len(costs))[:, None] * scores
            self.drawn_weights[:, own] = drawn
            self.weights[own] *= np.maximum(0.01, 1 + shift * scores)
        self.weights *= summary.episodes / max(1.0, self.weights.sum())


def _episodes(snapshot: TaskSnapshot) -> tuple[list[SampledEpisode], NDArray[np.bool_]]:
    """In order, and whether each was drawn uniformly. Long episodes make for fewer."""
    uniform = [episode for kept in snapshot.sampled.values() for episode in kept]
    every = uniform + [episode for kept in snapshot.earliest.values() for episode in kept]
    places = np.unique([episode.position for episode in every], return_index=True)[1]
    lengths = np.array([len(every[place].algorithms) for place in places.tolist()])
    if lengths.sum() > _MAX_RUNS:
        firsts = NameIndex().number([every[place].algorithms[0] for place in places.tolist()])
        order = np.random.default_rng(0).permutation(len(places))
        order = order[np.argsort(ages(firsts[order].astype(np.uint16)), kind="stable")]
        places = places[np.sort(order[lengths[order].cumsum() <= _MAX_RUNS])]
    return [every[place] for place in places.tolist()], places < len(uniform)
